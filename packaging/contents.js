// What each of the three packages holds. The .deb and the .rpm differ only in how they say it.
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { filesOf, readSource, run, writeFiles } from './project.js';
import { COMMANDS, HOME } from './release.js';

/** The version at which our packages provide Salt's names. */
export const SALT_VERSION = /SALT_VERSION_INFO.* = \[(\d+), (\d+)\]/
  .exec(readSource('src/core/version.ts'))
  .slice(1)
  .join('.');

export const BASE = {
  name: 'saltpan',
  summary: "Salt's master, minion and commands, with their own Node",
  description: `Installs in ${HOME}, beside Salt, and starts nothing.`,
};

/** `daemons` are also the names of Salt's packages that each replaces. */
export const ROLES = [
  { role: 'minion', daemons: ['salt-minion'], commands: ['salt-call'] },
  { role: 'master', daemons: ['salt-master', 'salt-api'], commands: ['salt', 'salt-cp', 'salt-key', 'salt-run'] },
].map((entry) => ({
  ...entry,
  name: `saltpan-${entry.role}`,
  summary: `Saltpan's ${entry.role} as a service, in place of Salt's`,
  description: `Adds ${[...entry.daemons, ...entry.commands].join(', ')} to /usr/bin.`,
}));

function commandFiles(name, commands, release, folders) {
  const [bash, zsh] = ['salt.bash', '_salt'].map((file) => readSource(`conf/completion/${file}`));
  return {
    [`${folders.zsh}/_${name}`]: zsh.replace(/^#compdef .*/, `#compdef ${commands.join(' ')}`),
    ...filesOf(commands, (command) => ({
      [`/usr/bin/${command}`]: { link: `${HOME}/bin/${command}` },
      [`/usr/share/man/man1/${command}.1.gz`]: readFileSync(join(release, `man/man1/${command}.1.gz`)),
      [`/usr/share/bash-completion/completions/${command}`]: bash.replace(/(-F _saltpan_complete) .*/, `$1 ${command}`),
    })),
  };
}

/** Fills the folder that stands for `/`, and returns the paths outside HOME. scripts/releases.sh explains `current`. */
export function stageBase(root, release, folders) {
  mkdirSync(join(root, HOME), { recursive: true });
  run('cp', ['-al', release, join(root, HOME, 'lib')]);
  const outside = commandFiles(BASE.name, ['saltpan'], release, folders);
  writeFiles(root, {
    ...filesOf(COMMANDS, (command) => ({ [`${HOME}/bin/${command}`]: { link: `../current/bin/${command}` } })),
    ...outside,
  });
  return Object.keys(outside);
}

/** Fills the folder that stands for `/`, and returns the paths. */
export function stageRole(root, release, folders, { role, name, daemons, commands }) {
  const files = {
    ...commandFiles(name, [...daemons, ...commands], release, folders),
    ...filesOf(daemons, (daemon) => ({
      [`${folders.units}/${daemon}.service`]: readSource(`conf/${daemon}.service`)
        .replace(/^# systemd's PATH.*\n/m, '')
        .replaceAll('/usr/bin/env ', `${HOME}/bin/`),
    })),
    [`/etc/logrotate.d/${name}`]: readSource(`conf/logrotate/${role}`),
  };
  writeFiles(root, files);
  return Object.keys(files);
}

/** Returns a script for the package manager to run: the functions of a file in packaging/scripts, and then the lines. */
export function installScript(functions, ...lines) {
  const sources = ['systemd', functions].map((name) => readSource(`packaging/scripts/${name}.sh`));
  return ['#!/bin/sh', 'set -e', ...sources, ...lines, ''].join('\n');
}
