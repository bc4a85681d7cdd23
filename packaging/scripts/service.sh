# Our packages do not hold the config or the keys, so they never change or remove them.
prepare() {
  umask 022
  mkdir -p "/etc/salt/$1.d" /etc/salt/pki /var/log/salt
  [ -e "/etc/salt/pki/$1" ] || mkdir -m 700 "/etc/salt/pki/$1"
  [ -e "/etc/salt/$1" ] || [ -L "/etc/salt/$1" ] || install -m 640 "/opt/saltpan/lib/conf/$1" "/etc/salt/$1"
}

# A first installation starts the role's own daemon, and each other that was enabled under Salt. They are noted
# beforehand, as removing Salt's package may disable them.
choose_units() {
  role=$1
  shift
  for unit; do
    if [ "$unit" = "salt-$role" ] || [ -L "/etc/systemd/system/multi-user.target.wants/$unit.service" ]; then
      echo "$unit"
    fi
  done >"/var/lib/saltpan-$role.start"
}

start_chosen() {
  reload_units
  [ -e "/var/lib/saltpan-$1.start" ] || return 0
  for unit in $(cat "/var/lib/saltpan-$1.start"); do
    # Debian masks the unit of a package that it removes. This leaves an operator's own mask.
    deb-systemd-helper unmask "$unit.service" 2>/dev/null || true
    ! command -v systemctl >/dev/null || systemctl --quiet enable "$unit.service" || true
    if has_systemd && may_restart "$unit"; then restart_unit "$unit"; fi
  done
  forget_chosen "$1"
}

forget_chosen() {
  rm -f "/var/lib/saltpan-$1.start"
}

stop_units() {
  ! has_systemd || systemctl stop "$@" || true
  ! command -v systemctl >/dev/null || systemctl --quiet --no-reload disable "$@" || true
}

# rpm installs the package that replaces ours before it removes ours. The units are then Salt's, and must go on.
stop_or_hand_over() {
  if grep -qs /opt/saltpan/ "/usr/lib/systemd/system/$1.service"; then
    stop_units "$@"
  elif has_systemd; then
    reload_units
    systemctl try-restart "$@" || true
  fi
}
