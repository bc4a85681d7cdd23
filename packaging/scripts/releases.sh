# A daemon reads more of its files for as long as it runs, so an upgrade must not change them. The package manager owns
# lib, and nothing runs from there. Each installation links those files into a new folder of releases, and points
# current at it. Compiled code is saved in that folder too, and goes with it.
home=/opt/saltpan

activate() {
  mkdir -p "$home/releases"
  chmod 755 "$home/releases"
  release=$(mktemp -d "$home/releases/$(sed -n 's/^  "version": "\(.*\)",$/\1/p' "$home/lib/package.json").XXXX")
  cp -al "$home/lib/." "$release"
  ln -sfn "releases/${release##*/}" "$home/current.new"
  mv -T "$home/current.new" "$home/current"
}

# A daemon is known by its program, since Salt's own unit may be running it.
restart_daemons() {
  has_systemd || return 0
  reload_units
  for unit in $(systemctl list-units --state=running --plain --no-legend 'salt-*.service' | cut -d ' ' -f 1); do
    case $(readlink "/proc/$(systemctl show --property=MainPID --value "$unit")/exe") in
      */saltpan/releases/*/node) restart_unit "${unit%.service}" ;;
    esac
  done
}

remove_unused() {
  used=$(readlink /proc/[0-9]*/exe || true)
  for release in "$home"/releases/*; do
    case "$home/$(readlink "$home/current")/node $used" in
      *"/releases/${release##*/}/node"*) ;;
      *) rm -rf "$release" ;;
    esac
  done
}

refuse_if_switched() {
  grep -ls "^ExecStart=.*$home/" /etc/systemd/system/salt-*.service.d/*.conf >&2 || return 0
  echo "That file makes Salt's service run Saltpan. Run 'saltpan switch master --back' or 'saltpan switch minion --back' first." >&2
  return 1
}

remove_all() {
  rm -rf "$home/current" "$home/releases"
}
