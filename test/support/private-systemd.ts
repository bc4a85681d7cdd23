import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { until } from './fleet.js';
import { writeTree } from './folders.js';
import { installPackages, sh } from './throwaway-host.js';

const HOME = '/run/private-systemd';

/**
 * systemd gets namespaces of its own, no capabilities, and none of the machine's units or generators.
 * Plain files stand in for control groups, so a unit needs `KillMode=process`.
 */
function bootScript(units: string[]) {
  const groups = ['.', 'init.scope', 'system.slice', ...units.map((unit) => `system.slice/${unit}`)];
  return `set -e
for folder in /sys/fs/cgroup /dev/shm /run/lock /etc/systemd/system /lib/systemd/system-generators; do
  mount -t tmpfs -o mode=755 none $folder
done
mkdir /sys/fs/cgroup/systemd /sys/fs/cgroup/unified
mount -t tmpfs none /sys/fs/cgroup/systemd
for group in ${groups.join(' ')}; do install -D -m 644 /dev/null /sys/fs/cgroup/systemd/$group/cgroup.procs; done
mount --bind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
exec setpriv --bounding-set -all env -i container=test \\
  SYSTEMD_UNIT_PATH=/etc/systemd/system:/run/systemd/system:/run/systemd/transient:${HOME}/units \\
  /lib/systemd/systemd --system --unit=multi-user.target --log-target=null
`;
}

/** Boots a real systemd that can run these units. A command that starts with `enter` runs beside it. */
export async function bootSystemd(...units: string[]) {
  installPackages('systemd');
  const targets = ['sysinit', 'basic', 'shutdown', 'multi-user'].map((name) => [
    `units/${name}.target`,
    '[Unit]\nDefaultDependencies=no\n',
  ]);
  writeTree(HOME, { boot: bootScript(units), ...Object.fromEntries(targets) });
  const parent = spawn('unshare', ['--pid', '--fork', '--kill-child', '--mount-proc', 'bash', `${HOME}/boot`], {
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  await until(() => existsSync('/run/systemd/private'));
  const enter = `nsenter --mount=/proc/${parent.pid}/ns/mnt --pid=/proc/${parent.pid}/ns/pid_for_children`;
  sh(`${enter} systemctl is-system-running --wait`);
  async function halt() {
    parent.kill('SIGKILL');
    await once(parent, 'exit');
    sh('rm -rf /run/systemd');
  }
  return { enter, halt };
}
