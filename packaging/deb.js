import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { BASE, installScript, ROLES, SALT_VERSION, stageBase, stageRole } from './contents.js';
import { run, writeFiles } from './project.js';

const FOLDERS = { units: '/lib/systemd/system', zsh: '/usr/share/zsh/vendor-completions' };

/** dpkg tells a script what it is doing in the first argument. */
const when = (actions, ...lines) => [`case $1 in ${actions})`, ...lines.map((line) => `  ${line}`), 'esac'];

function base(root, job) {
  stageBase(root, job.release, FOLDERS);
  return {
    fields: { Depends: 'libc6 (>= 2.28), libstdc++6 (>= 6), libgcc-s1 | libgcc1' },
    files: {
      preinst: { script: installScript('releases', ...when('install', 'refuse_over_tarball')) },
      postinst: {
        script: installScript('releases', ...when('configure', 'activate', 'restart_daemons', 'remove_unused')),
      },
      prerm: { script: installScript('releases', ...when('remove', 'refuse_if_switched', 'remove_all')) },
    },
  };
}

function role(root, job, entry) {
  const { name, daemons } = entry;
  const paths = stageRole(root, job.release, FOLDERS, entry);
  const divert = (action) => [
    // salt-common has these too, and must be able to stay: it holds the Python that runs Salt's own modules.
    ...paths
      .filter((path) => path.includes('/salt-call'))
      .map((path) => `dpkg-divert --quiet --package ${name} --rename ${action} ${path}`),
    // Without this, purging what is left of Salt's package would delete the config that we now run on.
    `dpkg-divert --quiet --package ${name} --no-rename ${action} /etc/salt/${entry.role}`,
  ];
  const script = (...lines) => ({ script: installScript('service', ...lines) });
  const units = daemons.join(' ');
  return {
    fields: {
      // With `=`, apt would remove this package to upgrade the other alone.
      Depends: `saltpan (>= ${job.version}-${job.build})`,
      // This keeps it from `apt autoremove`.
      Suggests: 'salt-common',
      Provides: daemons.map((daemon) => `${daemon} (= ${SALT_VERSION})`).join(', '),
      Conflicts: daemons.join(', '),
      Replaces: daemons.join(', '),
    },
    files: {
      conffiles: `/etc/logrotate.d/${name}\n`,
      preinst: script(...when('install', ...divert('--add'), `choose_units ${entry.role} ${units}`)),
      postinst: script(...when('configure', `prepare ${entry.role}`, `start_chosen ${entry.role}`)),
      prerm: script(...when('remove', `stop_units ${units}`)),
      postrm: script(
        ...when('remove | abort-install', ...divert('--remove'), `forget_chosen ${entry.role}`, 'reload_units'),
      ),
    },
  };
}

/** Returns the list that `dpkg --verify` reads. */
function md5sums(root) {
  return readdirSync(root, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .map((path) => `${createHash('md5').update(readFileSync(path)).digest('hex')}  ${relative(root, path)}\n`)
    .join('');
}

function pack(job, entry, stage) {
  const root = join(job.work, 'deb', entry.name);
  const { fields, files } = stage(root, job, entry);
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
    md5sums: md5sums(root),
    ...files,
  });
  const path = join(job.out, `${entry.name}_${version}_${job.arch.deb}.deb`);
  run('dpkg-deb', ['--root-owner-group', job.quick ? '-Znone' : '-Zxz', '--build', root, path]);
  return path;
}

export const deb = {
  needs: [{ program: 'dpkg-deb', debian: 'dpkg', redHat: 'dpkg' }],
  make: (job) => [pack(job, BASE, base), ...ROLES.map((entry) => pack(job, entry, role))],
};
