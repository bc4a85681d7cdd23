import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { saltTools } from './fleet.js';
import { writeTree } from './folders.js';
import { sh } from './throwaway-host.js';

export const SALT_HOME = '/opt/saltstack/salt';
/** The machine's own database takes a booted host long to read. */
const DATABASE = '/tmp/packaged-salt-dpkg';
const COMMANDS = ['salt', 'salt-api', 'salt-call', 'salt-cp', 'salt-key', 'salt-master', 'salt-minion', 'salt-run'];

/** Of the settings that Salt's minion has had, `mixed` is the harder one: it ends all that is left of the unit. */
function unit(daemon: string) {
  const killMode = daemon === 'salt-minion' ? 'KillMode=mixed\n' : '';
  return `[Service]\n${killMode}Type=notify\nNotifyAccess=all\nExecStart=/usr/bin/${daemon}\n`;
}

/**
 * Installs a release of `scripts/install-salt` as a package with the layout of Salt's own: a Python and the programs in
 * one folder, links in /usr/bin, and units. A higher revision upgrades it.
 */
export function installPackagedSalt(series: string, revision: number) {
  const [venv, tree] = [dirname(saltTools(series)), `/tmp/packaged-salt-${revision}`];
  const script = (name: string) =>
    `#!${SALT_HOME}/bin/python3\nimport salt.scripts\nsalt.scripts.${name === 'salt' ? 'salt_main' : name.replace('-', '_')}()\n`;
  const daemons = ['salt-master', 'salt-minion', 'salt-api'];
  writeTree(tree, {
    'DEBIAN/control': `Package: salt-common\nVersion: ${series}-${revision}\nArchitecture: all\nMaintainer: Tests\nDescription: Salt\n`,
    ...Object.fromEntries(COMMANDS.map((name) => [`.${SALT_HOME}/${name}`, script(name)])),
    ...Object.fromEntries(daemons.map((name) => [`usr/lib/systemd/system/${name}.service`, unit(name)])),
  });
  const links = [
    ...['bin/python3', 'lib', 'pyvenv.cfg'].map((name) => [join(venv, name), join(SALT_HOME, name)]),
    ...COMMANDS.map((name) => [join(SALT_HOME, name), `/usr/bin/${name}`]),
  ];
  for (const [target, path] of links) {
    mkdirSync(dirname(join(tree, path)), { recursive: true });
    symlinkSync(target, join(tree, path));
  }
  sh(`chmod 755 ${tree}/DEBIAN ${tree}${SALT_HOME}/salt*
    dpkg-deb -Znone --build ${tree} ${tree}.deb
    mkdir -p ${DATABASE}
    dpkg --admindir=${DATABASE} --install ${tree}.deb
    systemctl daemon-reload`);
}

/** dpkg would also try to remove the folders that, by that database, no other package has. */
export function removePackagedSalt() {
  sh(`rm -rf /opt/saltstack ${COMMANDS.map((name) => `/usr/bin/${name}`).join(' ')} /usr/lib/systemd/system/salt-*
    rm -rf ${DATABASE}
    systemctl daemon-reload`);
}
