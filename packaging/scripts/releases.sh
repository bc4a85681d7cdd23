# A daemon reads more of its files for as long as it runs, so an upgrade must not change them. The package manager owns
# lib, and nothing runs from there. Each installation links those files into a new folder of releases, and points
# current at it. Compiled code is saved in that folder too, and goes with it.
home=/opt/saltpan

# Only the tarball has files there, and not links. Its daemons run from lib, which the package would write over.
refuse_over_tarball() {
  [ -f "$home/bin/saltpan" ] && [ ! -L "$home/bin/saltpan" ] || return 0
  echo "$home holds Saltpan's tarball. Move it away, install again, and then restart the daemons." >&2
  return 1
}

activate() {
  mkdir -p "$home/releases"
  chmod 755 "$home/releases"
  release=$(mktemp -d "$home/releases/$(sed -n 's/^  "version": "\(.*\)",$/\1/p' "$home/lib/package.json").XXXX")
  cp -al "$home/lib/." "$release"
  ln -sfn "releases/${release##*/}" "$home/current.new"
  mv -T "$home/current.new" "$home/current"
}

# A minion that stopped on bad config could not be reached to mend it. A reload has the new release check the config.
would_start() {
  [ "$(systemctl show --property=CanReload --value "$1.service")" = no ] || systemctl reload "$1.service" && return 0
  echo "$1 goes on with the old release, as its config failed the check. See 'journalctl -u $1', and then restart it." >&2
  return 1
}

# A daemon is known by its program, since Salt's own unit may be running it.
restart_daemons() {
  has_systemd || return 0
  reload_units
  for unit in $(systemctl list-units --state=running --plain --no-legend 'salt-*.service' | cut -d ' ' -f 1); do
    case $(readlink "/proc/$(systemctl show --property=MainPID --value "$unit")/exe") in
      "$(readlink -f "$home")"/releases/*/node)
        name=${unit%.service}
        if may_restart "$name" && would_start "$name"; then restart_unit "$name"; fi
        ;;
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
