import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { writeTree } from '../support/folders.js';
import { hostMinion } from '../support/host-states.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const REPO = '/srv/rpms';
const config = { grains: { os_family: 'RedHat', os: 'Rocky', osarch: sh('uname -m') } };

function buildRpm(name: string, version: string, more = '') {
  const spec = `Name: ${name}\nVersion: ${version}\nRelease: 1\nSummary: For tests\nLicense: MIT\nBuildArch: noarch\n${more}`;
  writeTree('/tmp/specs', { 'test.spec': `${spec}\n%description\nFor tests\n%files\n` });
  sh(`rpmbuild --quiet -bb --define '_rpmdir ${REPO}' /tmp/specs/test.spec`);
}

beforeAll(() => {
  installPackages('dnf', 'dnf-plugins-core', 'rpm', 'createrepo-c');
  // Debian's rpm keeps its database in the user's home, and has no release for dnf to find.
  writeTree('/etc', {
    'rpm/macros': '%_dbpath /var/lib/rpm\n',
    'dnf/plugins/local.conf': '[main]\nenabled=0\n',
    'dnf/vars/releasever': '9\n',
    'dnf/plugins/versionlock.conf': '[main]\nenabled=1\nlocklist=/etc/dnf/plugins/versionlock.list\n',
    'dnf/plugins/versionlock.list': '',
  });
  for (const version of ['1.0', '1.5']) buildRpm('sp-a', version);
  buildRpm('sp-a', '2.0', 'Epoch: 1');
  buildRpm('sp-mta', '1.0', 'Provides: sp-virtual');
  buildRpm('sp-file', '3.0');
  for (const name of ['sp-must', 'sp-usual', 'sp-skipped', 'sp-spare']) buildRpm(name, '1.0');
  const members = {
    mandatory: ['sp-must'],
    default: ['sp-usual', 'sp-skipped', 'sp-elsewhere'],
    optional: ['sp-spare'],
  };
  const list = Object.entries(members).flatMap(([type, names]) =>
    names.map((name) => `<packagereq type="${type}">${name}</packagereq>`),
  );
  const group = `<group><id>tools</id><name>Test Tools</name><packagelist>${list.join('')}</packagelist></group>`;
  writeTree(REPO, { 'comps.xml': `<?xml version="1.0"?>\n<comps>${group}</comps>\n` });
  sh(
    `mkdir -p /etc/yum.repos.d; rpm --initdb; mv ${REPO}/noarch/sp-file* /srv/sp-file; createrepo_c --quiet -g comps.xml ${REPO}`,
  );
});

test('dnf installs, holds, upgrades and removes packages from a managed repository', async () => {
  const { apply } = hostMinion({ config });
  const repo = `local: {pkgrepo.managed: [humanname: Local, baseurl: 'file://${REPO}', gpgcheck: false]}`;
  const sls = `${repo}
sp-a: {pkg.installed: [version: '1.0', hold: true]}
sp-virtual: pkg.installed
sp-file: {pkg.installed: [sources: [sp-file: /srv/sp-file]]}
`;
  const first = await apply(sls);
  expect(first, JSON.stringify(first)).toMatchObject({
    local: { result: true, changes: { repo: 'local' } },
    'sp-a': { result: true, changes: { 'sp-a': { old: '', new: '1.0-1\nhold' } } },
    'sp-virtual': { result: true, changes: { 'sp-mta': { old: '', new: '1.0-1' } } },
    'sp-file': { result: true, changes: { 'sp-file': { old: '', new: '3.0-1' } } },
  });
  expect(readFileSync('/etc/yum.repos.d/local.repo', 'utf8')).toBe(
    `[local]\nname=Local\nbaseurl=file://${REPO}\ngpgcheck=0\nenabled=1\n`,
  );
  expect(Object.values(await apply(sls)).map(({ changes }) => changes)).toEqual([{}, {}, {}, {}]);

  const results = await apply(`
held: {pkg.installed: [name: sp-a, version: 1.5-1, refresh: false]}
lifted: {pkg.installed: [name: sp-a, version: 1.5-1, update_holds: true, refresh: false]}
released: {pkg.unheld: [name: sp-a]}
upgraded: pkg.uptodate
older: {pkg.installed: [name: sp-a, version: '<1.5', refresh: false]}
rpm --erase sp-file: cmd.run
gone: {pkg.removed: [name: sp-file]}
removed: {pkg.purged: [name: sp-a]}
local: pkgrepo.absent
`);
  expect(results, JSON.stringify(results)).toMatchObject({
    held: { result: false },
    lifted: { result: true, changes: { 'sp-a': { old: '1.0-1', new: '1.5-1' } } },
    released: { result: true, changes: { 'sp-a': { changes: { old: 'hold', new: '' } } } },
    upgraded: { result: true, changes: { 'sp-a': { old: '1.5-1', new: '1:2.0-1' } } },
    older: { result: true, changes: { 'sp-a': { old: '1:2.0-1', new: '1.0-1' } } },
    gone: { comment: 'All specified packages are already absent' },
    removed: { result: true, changes: { 'sp-a': { old: '1.0-1', new: '' } } },
    local: { result: true, comment: 'Removed repo local' },
  });
  expect(sh('rpm --query --all; ls /etc/yum.repos.d')).toBe('sp-mta-1.0-1.noarch');
});

test('dnf installs the mandatory and default packages of a group', async () => {
  const { apply } = hostMinion({ config });
  const sls = `local: {pkgrepo.managed: [baseurl: 'file://${REPO}', gpgcheck: false]}
Test Tools: {pkg.group_installed: [skip: [sp-skipped]]}
nothing: pkg.group_installed
`;
  const first = await apply(sls);
  expect(Object.keys(first['Test Tools'].changes).sort(), JSON.stringify(first)).toEqual(['sp-must', 'sp-usual']);
  expect(first.nothing).toMatchObject({ result: false, comment: expect.stringContaining("Group 'nothing' not found") });
  expect((await apply(sls))['Test Tools'].comment).toBe("Group 'Test Tools' is already installed");
});
