// What each of the three packages holds. The .deb and the .rpm differ only in how they say it.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { readSource, run, writeFiles } from './project.js';
import { COMMANDS } from './release.js';

const HOME = '/opt/saltpan';

export const BASE = {
  name: 'saltpan',
  summary: "Salt's master, minion and commands, with their own Node",
  description: `Installs in ${HOME}, beside Salt, and starts nothing.`,
};

/** `daemons` are also the names of Salt's packages that each stands in for. */
export const ROLES = [
  { role: 'minion', daemons: ['salt-minion'], commands: ['salt-call'] },
  { role: 'master', daemons: ['salt-master', 'salt-api'], commands: ['salt', 'salt-cp', 'salt-key', 'salt-run'] },
].map((entry) => ({
  ...entry,
  name: `saltpan-${entry.role}`,
  summary: `Saltpan's ${entry.role} as a service, in place of Salt's`,
  description: `Adds ${[...entry.daemons, ...entry.commands].join(', ')} to /usr/bin.`,
}));

const filesFor = (names, entry) => Object.fromEntries(names.flatMap((name) => Object.entries(entry(name))));

/** Fills the folder that stands for `/`. packaging/scripts/releases.sh explains `lib` and `current`. */
export function stageBase(root, release) {
  mkdirSync(join(root, HOME), { recursive: true });
  run('cp', ['-al', release, join(root, HOME, 'lib')]);
  writeFiles(root, {
    [`${HOME}/lib/bin/package.json`]: readSource('bin/package.json'),
    ...filesFor(COMMANDS, (name) => ({
      [`${HOME}/lib/bin/${name}`]: { script: readSource(`bin/${name}`).replace(/^#!.*/, `#!${HOME}/current/node`) },
      [`${HOME}/bin/${name}`]: { link: `../current/bin/${name}` },
    })),
    '/usr/bin/saltpan': { link: `${HOME}/bin/saltpan` },
  });
}

export function stageRole(root, { daemons, commands }, unitFolder) {
  writeFiles(root, {
    ...filesFor([...daemons, ...commands], (command) => ({
      [`/usr/bin/${command}`]: { link: `${HOME}/bin/${command}` },
    })),
    ...filesFor(daemons, (daemon) => ({
      [`${unitFolder}/${daemon}.service`]: readSource(`conf/${daemon}.service`)
        .replace(/^# systemd's PATH.*\n/m, '')
        .replaceAll('/usr/bin/env ', `${HOME}/bin/`),
    })),
  });
}

/** Returns a script for the package manager to run: the functions of a file in packaging/scripts, and then the lines. */
export function installScript(functions, ...lines) {
  return ['#!/bin/sh', 'set -e', readSource(`packaging/scripts/${functions}.sh`), ...lines, ''].join('\n');
}
