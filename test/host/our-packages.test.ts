import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { SALT_VERSION, SALTPAN_VERSION } from '../../src/core/version.js';
import { indexDebs } from '../support/deb-repository.js';
import { writeTree } from '../support/folders.js';
import { pathWithoutNode, testDeb } from '../support/packages.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const OUT = '/tmp/our-packages';
const [FIRST, SECOND] = [`${SALTPAN_VERSION}-1`, `${SALTPAN_VERSION}-2`];
const env = { PATH: pathWithoutNode() };
const run = (script: string) => sh(script, ['env', `PATH=${env.PATH}`]);
const json = (command: string) => JSON.parse(run(`${command} --out=json`));
const rpmOf = (name: string) => `${OUT}/${name}-${FIRST}.x86_64.rpm`;
const UNIT = '/usr/lib/systemd/system/salt-minion.service';
const RPM = `rpm --dbpath ${OUT}/database`;

beforeAll(() => {
  installPackages('logrotate', 'rpm');
  sh(`${process.execPath} packaging/build.js --format rpm,tar --arch x64 --quick --out ${OUT}`);
});
afterEach(() => void sh('rm -rf /etc/salt /var/cache/salt /var/log/salt /run/salt'));

/** Starts a master and the minion `web1`, and returns the function that stops them. */
async function startDaemons(bin: string) {
  writeTree('/etc/salt', {
    'master.d/test.conf': 'auto_accept: true\n',
    'minion.d/test.conf': 'id: web1\nmaster: 127.0.0.1\nacceptance_wait_time: 1\n',
  });
  const daemons = ['master', 'minion'].map((role) => spawn(`${bin}/salt-${role}`, { env, stdio: 'ignore' }));
  const ended = Promise.all(daemons.map((daemon) => once(daemon, 'exit')));
  const stop = async () => {
    for (const daemon of daemons) daemon.kill();
    await ended;
  };
  onTestFinished(stop);
  await expect.poll(() => json(`${bin}/salt web1 test.ping`), { interval: 300 }).toEqual({ web1: true });
  expect(readFileSync(`/proc/${daemons[0].pid}/cmdline`, 'utf8')).toContain('--expose-gc');
  return stop;
}

test('each package has its checksum beside it', () => {
  expect(sh(`cd ${OUT}; sha256sum --check *.sha256`).match(/: OK$/gm)).toHaveLength(4);
});

test('the tarball runs from any folder and through a link', async () => {
  sh(
    `mkdir -p '${OUT}/any bin/bin'; cd '${OUT}/any bin/bin'; tar -xf ${OUT}/*.tar; ln -s "$PWD"/saltpan-*/bin ${OUT}/linked`,
  );
  await startDaemons(`${OUT}/linked`);
  expect(json(`${OUT}/linked/salt web1 grains.get saltpanversion`)).toEqual({ web1: FIRST });
});

test('a package refuses to install over the tarball', () => {
  sh(`mkdir ${OUT}/tarball; tar -xf ${OUT}/*.tar -C ${OUT}/tarball; ln -sT ${OUT}/tarball/* /opt/saltpan`);
  onTestFinished(() => void sh('rm /opt/saltpan; dpkg --purge saltpan'));
  for (const install of [`dpkg -i ${testDeb('saltpan', 1)}`, `${RPM} -i --nodeps ${rpmOf('saltpan')}`])
    expect(() => run(install)).toThrow("/opt/saltpan holds Saltpan's tarball");
  expect(readdirSync('/opt/saltpan')).toEqual(['bin', 'lib']);
});

test("the .rpm takes the place of Salt's, answers a ping, gives way to Salt's, and leaves only the config", async () => {
  // This stands in for what a Red Hat system has, and for the files that Salt's own minion package owns.
  writeTree(OUT, {
    'system.spec': `Name: system\nVersion: 1\nRelease: 1\nSummary: -\nLicense: -\nBuildArch: noarch
Provides: /bin/sh coreutils grep sed libc.so.6(GLIBC_2.28)(64bit) libstdc++.so.6(GLIBCXX_3.4.22)(64bit) libgcc_s.so.1()(64bit)
%description\n%files
%package -n salt-minion\nSummary: -\n%description -n salt-minion
%files -n salt-minion\n/usr/bin/salt-call\n${UNIT}\n%config(noreplace) /etc/salt/minion
%install\ncd %{buildroot}; mkdir -p usr/bin usr/lib/systemd/system etc/salt; touch usr/bin/salt-call etc/salt/minion
echo '[Install]' >.${UNIT}\n`,
  });
  sh(`rpmbuild --quiet -bb --define '_rpmdir ${OUT}' ${OUT}/system.spec`);
  run(`${RPM} -i ${OUT}/noarch/*.rpm ${rpmOf('saltpan')}; echo '# mine' >/etc/salt/minion`);
  expect(() => run(`${RPM} -i ${rpmOf('saltpan-minion')}`)).toThrow(/salt-minion conflicts with saltpan-minion/);
  // dnf does these two in one transaction, in this order.
  run(`${RPM} -i --nodeps --replacefiles ${rpmOf('saltpan-minion')}; ${RPM} -e salt-minion`);
  run(`${RPM} -i ${rpmOf('saltpan-master')}; echo '# mine' >/etc/salt/master`);
  expect(run(`${RPM} -q --whatprovides salt-minion salt-api`)).toMatch(/^saltpan-minion-.*\nsaltpan-master-/);
  await (await startDaemons('/usr/bin'))();
  run(`${RPM} --verify saltpan saltpan-minion saltpan-master`);
  run(`${RPM} -i --nodeps --replacefiles ${OUT}/noarch/salt-minion*; ${RPM} -e saltpan saltpan-minion saltpan-master`);
  expect(run('cd /etc/systemd/system/multi-user.target.wants; echo salt*; rm salt*')).toBe('salt-minion.service');
  expect(run('cat /etc/salt/{master,minion}')).toBe('# mine\n# mine');
  run(`${RPM} -e salt-minion`);
  expect(['/opt/saltpan', '/usr/bin/salt-call', '/usr/bin/salt'].filter((path) => existsSync(path))).toEqual([]);
  expect(readdirSync('/etc/salt/pki/minion')).toContain('minion.pem');
});

/** Builds packages that own the paths which Salt's own do, and offers them through apt. */
function offerSalt() {
  const control = (name: string, more = '') =>
    `Package: ${name}\nVersion: 3007.1\nArchitecture: all\nMaintainer: Tests\nDescription: For tests\n${more}`;
  writeTree(`${OUT}/salt-common`, {
    'DEBIAN/control': control('salt-common'),
    'usr/bin/salt-call': "Salt's",
    'usr/share/man/man1/salt-call.1.gz': '',
    'usr/share/bash-completion/completions/salt-call': '',
    'etc/logrotate.d/salt-common': '/var/log/salt/minion {\nweekly\nmissingok\nrotate 7\nnotifempty\n}\n',
  });
  writeTree(`${OUT}/salt-minion`, {
    'DEBIAN/control': control('salt-minion', 'Depends: salt-common\n'),
    'DEBIAN/conffiles': '/etc/salt/minion\n',
    'usr/bin/salt-minion': '',
    'lib/systemd/system/salt-minion.service': '',
    'etc/salt/minion': '',
  });
  sh(
    `cd ${OUT}; mkdir debs; for name in salt-common salt-minion; do chmod 755 $name/DEBIAN; dpkg-deb -b $name debs; done`,
  );
  indexDebs(`${OUT}/debs`);
  sh(`echo 'deb [trusted=yes] file:${OUT}/debs ./' >/etc/apt/sources.list.d/salt.list; apt-get -qq update`);
  onTestFinished(() => {
    sh('dpkg --purge saltpan-minion saltpan salt-minion salt-common');
    sh('rm /etc/apt/sources.list.d/salt.list; apt-get -qq update');
  });
}

test("the .deb replaces Salt's minion, stays under a tree that names Salt's, and is upgraded under a running daemon", async () => {
  offerSalt();
  run(`apt-get -qq install salt-minion; echo '# mine' >/etc/salt/minion`);
  run(`apt-get -qq install ${testDeb('saltpan', 1)} ${testDeb('saltpan-minion', 1)}; dpkg --purge salt-minion`);
  expect(readFileSync('/etc/salt/minion', 'utf8')).toBe('# mine\n');
  // This is apt's default, which container images turn off.
  expect(run('apt-get --just-print -o APT::AutoRemove::SuggestsImportant=true autoremove')).not.toContain(
    'salt-common',
  );
  expect(run('salt-call --version')).toBe(`salt-call ${SALT_VERSION} (Saltpan ${FIRST})`);
  expect(run('zcat /usr/share/man/man1/salt-call.1.gz')).toContain('\\-\\-local');
  const completing = 'COMP_LINE="salt-call --loc" COMP_POINT=15; _saltpan_complete salt-call --loc; echo $COMPREPLY';
  expect(run(`. /usr/share/bash-completion/completions/salt-call; ${completing}`)).toBe('--local');
  run(
    'echo entry >/var/log/salt/minion; logrotate --force --state /dev/null /etc/logrotate.d/salt{-common,pan-minion}',
  );
  expect(readdirSync('/var/log/salt')).toEqual(['minion.1']);

  const stop = await startDaemons('/opt/saltpan/bin');
  const apply = (words: string) => Object.values(json(`salt-call --local state.single ${words}`).local)[0];
  expect(apply('pkg.installed salt-minion')).toMatchObject({ result: true, changes: {} });
  expect(apply('pkg.latest salt-minion')).toMatchObject({ comment: 'Package saltpan-minion is already up-to-date' });
  expect(apply('pkg.installed salt-minion version=3007.1')).toMatchObject({
    comment: 'All specified packages are already installed',
    warnings: ['saltpan-minion has replaced salt-minion, so the version 3007.1 is ignored.'],
  });

  // With no systemd nothing restarts the daemons, which must go on with their own files.
  run(`dpkg -i ${testDeb('saltpan', 2)}`);
  expect(run('saltpan --version')).toContain(SECOND);
  const versions = { 'Running Saltpan': { web1: FIRST }, "Master's Saltpan": SECOND };
  expect(json('/opt/saltpan/bin/salt-run manage.versions')).toMatchObject(versions);
  expect(json('/opt/saltpan/bin/salt web1 state.single test.nop x').web1).toMatchObject({
    'test_|-x_|-x_|-nop': { result: true },
  });
  expect(run('ls /opt/saltpan/current/dist/lib')).toMatch(/^salt\.bundle\.js\..*\.cache$/m);
  await stop();
  await expect
    .poll(() => run('/var/lib/dpkg/info/saltpan.postinst configure; ls /opt/saltpan/releases'))
    .toMatch(new RegExp(`^${SECOND}\\.\\w+$`));

  run('dpkg --verify saltpan saltpan-minion; dpkg --remove saltpan-minion saltpan');
  expect(readFileSync('/usr/bin/salt-call', 'utf8')).toBe("Salt's");
  expect([existsSync('/opt/saltpan'), run('dpkg-divert --list "saltpan*"')]).toEqual([false, '']);
});
