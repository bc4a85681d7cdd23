# No package of ours owns the config or the keys, so none changes or removes them.
prepare() {
  umask 022
  mkdir -p "/etc/salt/$1.d" /etc/salt/pki /var/log/salt
  [ -e "/etc/salt/pki/$1" ] || mkdir -m 700 "/etc/salt/pki/$1"
  [ -e "/etc/salt/$1" ] || [ -L "/etc/salt/$1" ] || install -m 640 "/opt/saltpan/lib/conf/$1" "/etc/salt/$1"
}

start() {
  deb-systemd-helper enable "$1.service" >/dev/null || true
  [ -d /run/systemd/system ] || return 0
  systemctl daemon-reload || true
  deb-systemd-invoke start "$1.service" || true
}

stop() {
  [ -d /run/systemd/system ] || return 0
  systemctl stop "$@" || true
}
