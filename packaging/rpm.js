import { join } from 'node:path';
import { BASE, installScript, ROLES, SALT_VERSION, stageBase, stageRole } from './contents.js';
import { run, writeFiles } from './project.js';
import { HOME } from './release.js';

const FOLDERS = { units: '/usr/lib/systemd/system', zsh: '/usr/share/zsh/site-functions' };

/** rpm tells a script how many versions of the package there will be. */
const whenCount = (count, ...lines) => [`if [ "$1" = ${count} ]; then`, ...lines.map((line) => `  ${line}`), 'fi'];

const section = (name, { name: packageName }, text) => `%${name} -n ${packageName}\n${text}\n`;

const scripts = (entry, functions, table) =>
  Object.entries(table).map(([name, lines]) =>
    section(name, entry, installScript(functions, ...lines).replaceAll('%', '%%')),
  );

function base(root, { release, version, build }) {
  const paths = stageBase(root, release, FOLDERS);
  return [
    `Name: ${BASE.name}`,
    `Version: ${version}`,
    `Release: ${build}`,
    `Summary: ${BASE.summary}`,
    `License: See ${HOME}/lib`,
    'AutoReqProv: no',
    'Requires: libc.so.6(GLIBC_2.28)(64bit), libstdc++.so.6(GLIBCXX_3.4.22)(64bit), libgcc_s.so.1()(64bit)',
    'Requires(post,preun,posttrans): coreutils, grep, sed',
    section('description', BASE, BASE.description),
    section('files', BASE, [HOME, ...paths].join('\n')),
    ...scripts(BASE, 'releases', {
      pre: ['refuse_over_tarball'],
      post: ['activate'],
      // By then the other packages' new units are in place.
      posttrans: ['restart_daemons', 'remove_unused'],
      preun: whenCount(0, 'refuse_if_switched', 'remove_all'),
    }),
  ];
}

function role(root, { release, version, build }, entry) {
  const paths = stageRole(root, release, FOLDERS, entry);
  const units = entry.daemons.join(' ');
  const files = [
    ...paths.map((path) => (path.startsWith('/etc/') ? `%config(noreplace) ${path}` : path)),
    // Without this, rpm would rename the config when it removes Salt's package. It never removes such a file.
    `%ghost %config(noreplace) %verify(not mode user group) /etc/salt/${entry.role}`,
  ];
  return [
    `%package -n ${entry.name}`,
    `Summary: ${entry.summary}`,
    'AutoReqProv: no',
    `Requires: saltpan >= ${version}-${build}`,
    `Requires(post): saltpan >= ${version}-${build}`,
    'Requires(preun): grep',
    // With Obsoletes, any upgrade of the system would replace Salt unasked.
    ...entry.daemons.flatMap((daemon) => [`Provides: ${daemon} = ${SALT_VERSION}`, `Conflicts: ${daemon}`]),
    section('description', entry, entry.description),
    section('files', entry, files.join('\n')),
    ...scripts(entry, 'service', {
      pre: whenCount(1, `choose_units ${entry.role} ${units}`),
      post: [`prepare ${entry.role}`],
      // By then Salt's package, which stops the unit as it goes, has gone.
      posttrans: [`start_chosen ${entry.role}`],
      preun: whenCount(0, `stop_or_hand_over ${units}`),
      postun: ['reload_units'],
    }),
  ];
}

function make(job) {
  const [top, root] = [join(job.work, 'rpm'), join(job.work, 'rpm/root')];
  const lines = [...base(root, job), ...ROLES.flatMap((entry) => role(root, job, entry))];
  writeFiles(root, Object.fromEntries(ROLES.map((entry) => [`/etc/salt/${entry.role}`, ''])));
  writeFiles(top, {
    'saltpan.spec': [...lines, '%install', 'cp -al "%{_topdir}/root/." "%{buildroot}"', ''].join('\n'),
  });
  const macros = {
    _topdir: top,
    _rpmdir: job.out,
    _rpmfilename: '%%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm',
    _binary_payload: job.quick ? 'w0.gzdio' : 'w6T.xzdio',
    _binary_filedigest_algorithm: 8,
    // The files go in as they are: not stripped, compiled or given other first lines.
    __os_install_post: '%{nil}',
    __arch_install_post: '%{nil}',
    debug_package: '%{nil}',
    _build_id_links: 'none',
  };
  const defines = Object.entries(macros).flatMap(([name, value]) => ['--define', `${name} ${value}`]);
  run('rpmbuild', ['-bb', '--quiet', '--target', `${job.arch.rpm}-linux`, ...defines, join(top, 'saltpan.spec')]);
  return [BASE, ...ROLES].map(({ name }) => join(job.out, `${name}-${job.version}-${job.build}.${job.arch.rpm}.rpm`));
}

export const rpm = { needs: [{ program: 'rpmbuild', debian: 'rpm', redHat: 'rpm-build' }], make };
