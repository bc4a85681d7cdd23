import { join } from 'node:path';
import { BASE, installScript, ROLES, stageBase, stageRole } from './contents.js';
import { readSource, run, writeFiles } from './project.js';

const SALT_VERSION = /SALT_VERSION_INFO.* = \[(\d+), (\d+)\]/
  .exec(readSource('src/core/version.ts'))
  .slice(1)
  .join('.');

const when = (action, ...lines) => [`if [ "$1" = ${action} ]; then`, ...lines.map((line) => `  ${line}`), 'fi'];

function base(root, job) {
  stageBase(root, job.release);
  return {
    fields: { Depends: 'libc6 (>= 2.28), libstdc++6 (>= 6), libgcc-s1 | libgcc1' },
    scripts: {
      postinst: installScript('releases', ...when('configure', 'activate', 'restart_daemons', 'remove_unused')),
      prerm: installScript('releases', ...when('remove', 'refuse_if_switched', 'remove_all')),
    },
  };
}

function role(root, job, entry) {
  const { daemons } = entry;
  stageRole(root, entry, '/lib/systemd/system');
  return {
    fields: {
      Depends: `saltpan (= ${job.version}-${job.build})`,
      Provides: daemons.map((daemon) => `${daemon} (= ${SALT_VERSION})`).join(', '),
      Conflicts: daemons.join(', '),
      Replaces: daemons.join(', '),
    },
    scripts: {
      postinst: installScript('service', ...when('configure', `prepare ${entry.role}`, `start ${daemons[0]}`)),
      prerm: installScript('service', ...when('remove', `stop ${daemons.join(' ')}`)),
    },
  };
}

function pack(job, entry, stage) {
  const root = join(job.work, 'deb', entry.name);
  const { fields, scripts } = stage(root, job, entry);
  const version = `${job.version}-${job.build}`;
  const control = {
    Package: entry.name,
    Version: version,
    Architecture: job.arch.deb,
    Maintainer: 'The Saltpan maintainers',
    Section: 'admin',
    Priority: 'optional',
    'Installed-Size': Number.parseInt(run('du', ['-sk', '--apparent-size', root]), 10),
    ...fields,
    Description: `${entry.summary}\n ${entry.description}`,
  };
  writeFiles(join(root, 'DEBIAN'), {
    control: Object.entries(control)
      .map(([field, value]) => `${field}: ${value}\n`)
      .join(''),
    ...Object.fromEntries(Object.entries(scripts).map(([name, script]) => [name, { script }])),
  });
  const path = join(job.out, `${entry.name}_${version}_${job.arch.deb}.deb`);
  run('dpkg-deb', ['--root-owner-group', job.quick ? '-Znone' : '-Zxz', '--build', root, path]);
  return path;
}

export const deb = {
  needs: [{ program: 'dpkg-deb', debian: 'dpkg', redHat: 'dpkg' }],
  make: (job) => [pack(job, BASE, base), ...ROLES.map((entry) => pack(job, entry, role))],
};
