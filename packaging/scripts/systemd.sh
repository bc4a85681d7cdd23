has_systemd() {
  [ -d /run/systemd/system ]
}

reload_units() {
  ! has_systemd || systemctl daemon-reload || true
}

may_restart() {
  [ ! -x /usr/sbin/policy-rc.d ] || /usr/sbin/policy-rc.d "$1" restart && return 0
  echo "policy-rc.d forbids starting $1 now. Run 'systemctl restart $1' when it may." >&2
  return 1
}

# A daemon that does not start must not leave the package half installed.
restart_unit() {
  systemctl restart "$1.service" || echo "$1 did not start. See 'journalctl -u $1'." >&2
}
