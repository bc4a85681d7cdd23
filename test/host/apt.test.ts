import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { buildDeb, indexDebs } from '../support/deb-repository.js';
import { writeTree } from '../support/folders.js';
import { hostMinion } from '../support/host-states.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const REPO = '/srv/apt-test';

beforeAll(() => {
  installPackages('debconf-utils');
  // With a database of one package, each of the many installations takes a fraction of the time. That one owns /etc,
  // which dpkg would otherwise try to remove.
  sh('cp /var/lib/dpkg/status /var/lib/dpkg/status.kept; : >/var/lib/dpkg/status');
  buildDeb('/srv/apt-files', 'etc-owner', '1.0');
  sh('dpkg --install /srv/apt-files/etc-owner_1.0.deb');
  for (const version of ['1.0-1', '1.5-1', '1:2.0-1']) buildDeb(REPO, 'sp-a', version);
  for (const name of ['sp-b', 'sp-c', 'sp-d', 'sp-extra']) buildDeb(REPO, name, '1.0');
  buildDeb(REPO, 'sp-b', '2.0');
  buildDeb(REPO, 'sp-mta', '1.0', { control: 'Provides: sp-virtual, sp-d\nRecommends: sp-extra\n' });
  buildDeb(REPO, 'sp-broken', '1.0', { control: 'Depends: sp-c\n', postinst: 'echo no licence key >&2; exit 1' });
  indexDebs(REPO);
  buildDeb('/srv/apt-files', 'sp-file', '3.0');
  buildDeb('/srv/apt-files', 'sp-file', '3.1');
  sh(`echo 'deb [trusted=yes] file:${REPO} ./' >/etc/apt/sources.list.d/apt-test.list; apt-get -qq update`);
});

afterAll(() => void sh('rm /etc/apt/sources.list.d/apt-test.list; mv /var/lib/dpkg/status.kept /var/lib/dpkg/status'));

function purgeAfterwards() {
  onTestFinished(() => void sh(`dpkg-query -W -f '\${Package}\\n' 'sp-*' | xargs -r dpkg --force-hold --purge`));
}

test("pkg states give Salt's results", async () => {
  purgeAfterwards();
  await hostMinion().expectAsSalt(
    'apt',
    `
pinned: {pkg.installed: [name: sp-a, version: 1.0-1, hold: true]}
several: {pkg.installed: [pkgs: [sp-c, {sp-b: '1.*'}]]}
from-file: {pkg.installed: [sources: [sp-file: /srv/apt-files/sp-file_3.0.deb]]}
nothing: {pkg.installed: [pkgs: []]}
absent: {pkg.removed: [name: sp-d]}
never-there: {pkg.purged: [name: sp-d]}
`,
    `
same: {pkg.installed: [name: sp-a, version: 1.0-1, hold: true]}
any: {pkg.installed: [name: sp-b]}
or-newer: {pkg.installed: [name: sp-b, version: '0.5', allow_updates: true]}
same-file: {pkg.installed: [sources: [sp-file: /srv/apt-files/sp-file_3.0.deb]]}
other-version: {pkg.removed: [name: sp-b, version: '9']}
newer-file: {pkg.installed: [sources: [sp-file: /srv/apt-files/sp-file_3.1.deb]]}
range: {pkg.installed: [pkgs: [{sp-a: '>=1.2'}, sp-c]]}
newest: {pkg.latest: [pkgs: [sp-b, sp-c]]}
current: {pkg.latest: [name: sp-c]}
unknown: {pkg.latest: [name: sp-none]}
hold-applied: {pkg.held: [name: sp-c]}
release-applied: {pkg.unheld: [name: sp-a]}
`,
    `
released: {pkg.installed: [name: sp-c, hold: false]}
older: {pkg.installed: [name: sp-b, version: '1.0']}
again: {pkg.installed: [name: sp-a, reinstall: true]}
removed: {pkg.removed: [pkgs: [sp-a, sp-d]]}
purged: {pkg.purged: [pkgs: [sp-a, sp-file]]}
`,
  );
});

test('the database is read again only after a change, and the lists are refreshed once', async () => {
  purgeAfterwards();
  const spy = (program: string) => `#!/bin/sh\necho ${program} "$@" >>/tmp/apt-calls\nexec /usr/bin/${program} "$@"\n`;
  writeTree('/usr/local/bin', { 'dpkg-query': spy('dpkg-query'), 'apt-get': spy('apt-get') });
  sh('chmod +x /usr/local/bin/{dpkg-query,apt-get}');
  onTestFinished(() => void sh('rm /usr/local/bin/{dpkg-query,apt-get}'));
  const calls = (pattern: RegExp) => readFileSync('/tmp/apt-calls', 'utf8').match(pattern)?.length ?? 0;
  const sls = `
sp-c: pkg.installed
again: {pkg.installed: [name: sp-c]}
dpkg -i ${REPO}/sp-d_1.0.deb: {cmd.run: [creates: /etc/sp-d.conf]}
sp-d: pkg.installed
sp-b: pkg.installed
`;
  const { apply } = hostMinion();
  expect((await apply(sls))['sp-d']).toMatchObject({ comment: 'All specified packages are already installed' });
  expect(calls(/apt-get -q update/g)).toBe(1);
  sh(': >/tmp/apt-calls');
  await apply(sls);
  expect([calls(/^dpkg-query/gm), calls(/^apt-get/gm)]).toEqual([1, 0]);
});

test("apt's pins choose among the versions that meet a state's conditions", async () => {
  purgeAfterwards();
  writeTree('/etc/apt/preferences.d', { 'sp-a': 'Package: sp-a\nPin: version 1.5-1\nPin-Priority: 50\n' });
  onTestFinished(() => void sh('rm /etc/apt/preferences.d/sp-a'));
  const { call } = hostMinion();
  expect(await call('pkg.list_repo_pkgs', 'sp-a')).toEqual({ 'sp-a': ['1:2.0-1', '1.5-1', '1.0-1'] });
  expect(await call('pkg.install', 'sp-a', 'version=<1.9')).toEqual({ 'sp-a': { old: '', new: '1.0-1' } });
  expect(await call('pkg.install', 'sp-a', 'version=1.5-1')).toEqual({ 'sp-a': { old: '1.0-1', new: '1.5-1' } });
});

test('pkg.uptodate upgrades only the packages that it names', async () => {
  purgeAfterwards();
  sh(`dpkg -i ${REPO}/sp-a_1.0-1.deb ${REPO}/sp-b_1.0.deb`);
  const { apply } = hostMinion();
  const sls = 'upgrade: {pkg.uptodate: [pkgs: [sp-b]]}\nsp-a: pkg.held';
  const changes = { 'sp-b': { old: '1.0', new: '2.0' } };
  expect(await apply(sls, 'test=True')).toMatchObject({ upgrade: { result: null, changes }, 'sp-a': { result: null } });
  expect((await apply(sls)).upgrade).toEqual({ result: true, comment: 'Upgrade ran successfully', changes });
});

test("a tree's own pkg.install and pkg.remove serve the states", async () => {
  purgeAfterwards();
  const module = `
__virtualname__ = 'pkg'
def __virtual__(): return __virtualname__
def install(name=None, refresh=False, pkgs=None, **kwargs):
    __salt__['cmd.run'](['apt-get', '-y', 'install'] + pkgs)
    return {'by': 'the tree'}
def remove(name=None, pkgs=None, **kwargs):
    __salt__['cmd.run'](['dpkg', '--purge', name])
    return {'by': 'the tree'}
`;
  const { apply, call } = hostMinion({ files: { '_modules/own_apt.py': module } });
  await call('saltutil.sync_modules');
  const served = { result: true, changes: { by: 'the tree' } };
  expect(await apply('sp-c: pkg.installed\ngone: {pkg.removed: [name: sp-c]}')).toMatchObject({
    'sp-c': served,
    gone: served,
  });
  expect(await call('pkg.file_list', 'etc-owner')).toMatchObject({ files: expect.arrayContaining(['/etc']) });
});

test('a provider satisfies a virtual package, but not a real one of the same name', async () => {
  purgeAfterwards();
  const sls = 'sp-virtual: {pkg.installed: [install_recommends: false]}\nsp-d: pkg.installed';
  const { apply } = hostMinion();
  const first = await apply(sls);
  expect(first['sp-virtual']).toMatchObject({ result: true });
  expect(Object.values(first).map(({ changes }) => Object.keys(changes))).toEqual([['sp-mta'], ['sp-d']]);
  expect((await apply(sls))['sp-virtual']).toMatchObject({ result: true, comment: expect.stringContaining('already') });
});

test('a failure gives its cause, and what did change', async () => {
  purgeAfterwards();
  const results = await hostMinion().apply(`
sp-none: pkg.installed
sp-.: pkg.installed
sp-a: {pkg.installed: [version: '7']}
sp-file: {pkg.installed: [sources: [sp-file: 'salt://missing.deb']]}
sp-broken: pkg.installed
`);
  expect(Object.values(results).map(({ result }) => result)).toEqual([false, false, false, false, false]);
  expect(results['sp-none'].comment).toContain('E: Unable to locate package sp-none');
  expect(results['sp-.'].changes).toEqual({});
  expect(results['sp-a'].comment).toContain(
    "No version matching 'sp-a=7' could be found (available: 1:2.0-1, 1.5-1, 1.0-1)",
  );
  expect(results['sp-file'].comment).toContain('Unable to cache salt://missing.deb: file not found');
  expect(results['sp-broken']).toMatchObject({
    comment: expect.stringContaining('no licence key'),
    changes: { 'sp-c': { old: '', new: '1.0' } },
  });
});

test('the functions install, hold and purge, and wait for the lock', async () => {
  purgeAfterwards();
  const { call } = hostMinion();
  const lock =
    'import fcntl, time; f = open("/var/lib/dpkg/lock-frontend", "w"); fcntl.lockf(f, fcntl.LOCK_EX); time.sleep(2)';
  sh(`python3 -c '${lock}' >/dev/null 2>&1 &`);
  expect(await call('pkg.install', 'sp-a', 'version=1.0-1')).toEqual({ 'sp-a': { old: '', new: '1.0-1' } });
  expect(await call('pkg.latest_version', 'sp-a', 'sp-none', 'refresh=False')).toEqual({
    'sp-a': '1:2.0-1',
    'sp-none': '',
  });
  expect(await call('pkg.list_upgrades', 'refresh=False')).toMatchObject({ 'sp-a': '1:2.0-1' });
  expect(await call('pkg.owner', '/etc/sp-a.conf')).toBe('sp-a');
  expect(await call('pkg.hold', 'sp-a')).toMatchObject({ 'sp-a': { changes: { old: 'install', new: 'hold' } } });
  await call('pkg.install', 'sp-a', 'version=1.5*');
  expect(sh('apt-mark showhold sp-a; cat /etc/sp-a.conf')).toBe('sp-a\n1.5-1');
  await call('pkg.unhold', 'sp-a');
  expect(await call('pkg.purge', 'sp-*')).toEqual({ installed: { 'sp-a': { old: '1.5-1', new: '' } }, removed: {} });
});

test("debconf states give Salt's results", async () => {
  const answers = (colour: string) => `
answers:
  debconf.set:
    - name: sp-app
    - data: {sp-app/ready: {type: boolean, value: true}, sp-app/colour: {type: string, value: ${colour}}}
`;
  const files = { answers: 'sp-app sp-app/host string {{ host }}\n' };
  const fromFile = "file: {debconf.set_file: [source: 'salt://answers', template: jinja, context: {host: db1}]}";
  const { expectAsSalt, call } = hostMinion({ files });
  await expectAsSalt(
    'debconf',
    answers('sea green'),
    answers('red') + answers('red').replace('answers', 'again') + fromFile,
  );
  expect(await call('debconf.show', 'sp-app')).toContainEqual(['sp-app/host', 'string', 'db1']);
});

test("alternatives states give Salt's results", async () => {
  const choice = (id: string, path: string, priority: number) =>
    `${id}: {alternatives.install: [name: sp-tool, link: /usr/local/bin/sp-tool, path: ${path}, priority: ${priority}]}\n`;
  const high = choice('high', '/usr/bin/true', 20);
  await hostMinion().expectAsSalt(
    'alternatives',
    high + choice('low', '/usr/bin/false', 10),
    `${high}
automatic: {alternatives.auto: [name: sp-tool]}
chosen: {alternatives.set: [name: sp-tool, path: /usr/bin/false]}
kept: {alternatives.set: [name: sp-tool, path: /usr/bin/false]}
removed: {alternatives.remove: [name: sp-tool, path: /usr/bin/false]}
gone: {alternatives.remove: [name: sp-tool, path: /usr/bin/yes]}
`,
  );
  expect(sh('readlink -f /usr/local/bin/sp-tool')).toBe('/usr/bin/true');
});
