has_systemd() {
  [ -d /run/systemd/system ]
}

reload_units() {
  ! has_systemd || systemctl daemon-reload || true
}

# A daemon that does not start must not leave the package half installed.
restart_unit() {
  if [ -x /usr/sbin/policy-rc.d ] && ! /usr/sbin/policy-rc.d "$1" restart; then
    echo "policy-rc.d forbids starting $1 now. Run 'systemctl restart $1' when it may." >&2
  else
    systemctl restart "$1.service" || echo "$1 did not start. See 'journalctl -u $1'." >&2
  fi
}
