import { copyFileSync, existsSync, readFileSync } from 'node:fs';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { writeTree } from '../support/folders.js';
import { hostMinion } from '../support/host-states.js';
import { buildRpm, serveRepository } from '../support/rpm-repository.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const REPO = '/srv/rpms';
const config = { grains: { os_family: 'RedHat', os: 'Rocky', osarch: sh('uname -m') } };

beforeAll(() => {
  installPackages('dnf', 'dnf-plugins-core', 'rpm', 'createrepo-c', 'gnupg');
  // Debian's rpm keeps its database in the user's home, and has no release for dnf to find.
  writeTree('/etc', {
    'rpm/macros': '%_dbpath /var/lib/rpm\n',
    'dnf/plugins/local.conf': '[main]\nenabled=0\n',
    'dnf/vars/releasever': '9\n',
    'dnf/plugins/versionlock.conf': '[main]\nenabled=1\nlocklist=/etc/dnf/plugins/versionlock.list\n',
    'dnf/plugins/versionlock.list': '',
  });
  for (const version of ['1.0', '1.5']) buildRpm(REPO, 'sp-a', version);
  buildRpm(REPO, 'sp-a', '2.0', 'Epoch: 1');
  buildRpm(REPO, 'sp-mta', '1.0', 'Provides: sp-virtual');
  buildRpm(REPO, 'sp-file', '3.0', '', '%ghost %attr(644,-,-) /srv/50%%');
  for (const name of ['sp-must', 'sp-usual', 'sp-skipped', 'sp-spare']) buildRpm(REPO, name, '1.0');
  const members = {
    mandatory: ['sp-must'],
    default: ['sp-usual', 'sp-skipped', 'sp-elsewhere'],
    optional: ['sp-spare'],
  };
  const list = Object.entries(members).flatMap(([type, names]) =>
    names.map((name) => `<packagereq type="${type}">${name}</packagereq>`),
  );
  const group = `<group><id>tools</id><name>Test Tools</name><packagelist>${list.join('')}</packagelist></group>`;
  const environment =
    '<environment><id>desk</id><name>Desk</name><grouplist><groupid>tools</groupid></grouplist></environment>';
  writeTree(REPO, { 'comps.xml': `<?xml version="1.0"?>\n<comps>${group}${environment}</comps>\n` });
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
sp-file: {pkg.installed: [sources: [sp-file: /srv/sp-file], skip_verify: true]}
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
  sh('rpm --erase sp-must');
  expect((await apply('Desk: {pkg.group_installed: [skip: [sp-skipped]]}')).Desk.changes).toEqual({
    'sp-must': { old: '', new: '1.0-1' },
  });
});

/** Adds a repository for the current test. Each package is a name, a version and perhaps more lines of its spec. */
function addRepo(id: string, settings: string, ...packages: [string, string, string?][]) {
  for (const [name, version, more] of packages) buildRpm(`/srv/${id}`, name, version, more);
  sh(`createrepo_c --quiet /srv/${id}`);
  writeTree('/etc/yum.repos.d', {
    [`${id}.repo`]: `[${id}]\nname=${id}\nbaseurl=file:///srv/${id}\ngpgcheck=0\n${settings}\n`,
  });
  onTestFinished(() => void sh(`rm /etc/yum.repos.d/${id}.repo; rpm --query --all 'sp-*' | xargs -r rpm --erase`));
}

test("the repositories' priorities choose the newest version, and a named version overrides them", async () => {
  const name = `sp-${'long-'.repeat(16)}name`;
  addRepo('vetted', 'priority=10', [name, '1.0'], [name, '1.1']);
  addRepo('newest', '', [name, '2.0'], ['sp-other', '1.0']);
  const { apply, call } = hostMinion({ config });
  expect(await call('pkg.latest_version', name, 'sp-other', 'sp-none', 'refresh=False')).toEqual({
    [name]: '1.1-1',
    'sp-other': '1.0-1',
    'sp-none': '',
  });
  const steps = {
    range: "installed: [version: '>=1'",
    current: 'latest: [refresh: false',
    older: "installed: [version: '1.0'",
    latest: 'latest: [refresh: false',
    again: "installed: [version: '1.0'",
    upgraded: 'uptodate: [refresh: false',
    settled: 'uptodate: [refresh: false',
    named: "installed: [version: '2.0'",
    kept: 'installed: [version: latest',
  };
  const results = await apply(
    Object.entries(steps)
      .map(([id, state]) => `${id}: {pkg.${state}, name: ${name}]}`)
      .join('\n'),
  );
  const outcomes = Object.values(results).map(({ result, changes }) => result && Object(changes[name]).new);
  expect(outcomes, JSON.stringify(results)).toEqual([
    '1.1-1',
    undefined,
    '1.0-1',
    '1.1-1',
    '1.0-1',
    '1.1-1',
    undefined,
    '2.0-1',
    undefined,
  ]);
  expect(results.settled.comment).toBe('System is already up-to-date');
});

test('disableexcludes lifts the excludes that it names, and a dry run of pkg.uptodate has the limits of a real one', async () => {
  addRepo('filtered', 'excludepkgs=sp-hidden', ['sp-hidden', '1.0'], ['sp-old', '1.0'], ['sp-old', '2.0', 'Epoch: 3']);
  const { apply, call } = hostMinion({ config });
  const newest = (which: string) =>
    call('pkg.latest_version', 'sp-hidden', 'refresh=False', `disableexcludes=${which}`);
  expect([await newest('main'), await newest('filtered'), await newest('all')]).toEqual(['', '1.0-1', '1.0-1']);
  await call('pkg.install', 'pkgs=[sp-hidden, {sp-old: 1.0-1}]', 'disableexcludes=all');
  const sls =
    "all: pkg.uptodate\nsecurity: {pkg.uptodate: [security: true]}\nexcluded: {pkg.uptodate: [exclude: 'sp-o*']}";
  expect(Object.values(await apply(sls, 'test=True')).map(({ changes }) => changes)).toEqual([
    { 'sp-old': { old: '1.0-1', new: '3:2.0-1' } },
    {},
    {},
  ]);
});

test('a version that versionlock bans is no hold', async () => {
  addRepo('locked', '', ['sp-banned', '1.0']);
  sh('dnf --quiet versionlock exclude sp-banned-1.0');
  onTestFinished(() => void sh('dnf --quiet versionlock clear'));
  expect(await hostMinion({ config }).call('pkg.list_holds')).toEqual([]);
});

test('an RPM in sources needs the signature of an imported key, unless skip_verify is set (CVE-2026-59325)', async () => {
  addRepo('beside', '', ['sp-beside', '1.0']);
  buildRpm('/srv/signing', 'sp-signed', '1.0');
  const gpg = 'gpg --homedir /srv/signing --batch --quiet';
  sh(`cd /srv/signing; chmod 700 .; cp noarch/*.rpm no-signature.rpm; cp noarch/*.rpm signed.rpm
    ${gpg} --passphrase '' --quick-generate-key Tests rsa2048 sign; ${gpg} --armor --export >key.asc
    rpmsign --addsign --define '__gpg /usr/bin/gpg' --define '_gpg_path /srv/signing' --define '_gpg_name Tests' signed.rpm
    gpgconf --homedir /srv/signing --kill all; head -c -1 signed.rpm >damaged.rpm; printf x >>damaged.rpm`);
  const { apply } = hostMinion({ config });
  const install = async (file: string) =>
    (await apply(`it: {pkg.installed: [sources: [sp-signed: /srv/signing/${file}.rpm], refresh: false]}`)).it;
  const refused = { result: false, changes: {}, comment: expect.stringMatching(/valid GPG signature.*'skip_verify'/) };
  expect(await install('signed')).toEqual(refused);
  sh('rpm --import /srv/signing/key.asc');
  onTestFinished(() => void sh('rpm --erase gpg-pubkey'));
  for (const file of ['no-signature', 'damaged']) expect(await install(file), file).toEqual(refused);
  expect(await install('signed')).toMatchObject({ result: true, changes: { 'sp-signed': { new: '1.0-1' } } });
});

test("a file's path is never shell text or an rpm macro", async () => {
  const path = '/srv/odd $(touch $TRACE); `touch $TRACE` %(touch $TRACE) [1].rpm';
  copyFileSync('/srv/sp-file', path);
  writeTree('/srv', { 'not-a-package': 'text' });
  const { apply, call } = hostMinion({ config, under: 'env TRACE=/srv/shell-ran' });
  const install = async (source: string, more = '') =>
    (await apply(`sp-file: {pkg.installed: [sources: [sp-file: '${source}'], refresh: false, ${more}]}`))['sp-file'];
  expect((await install('/srv/not-a-package')).comment).toContain('/srv/not-a-package');
  expect((await install(path)).comment).toContain('valid GPG signature');
  expect((await install(path, 'skip_verify: true')).changes).toEqual({ 'sp-file': { old: '', new: '3.0-1' } });
  const owners = { [path]: '', 'a%(touch $TRACE)': '', '/srv/50%': 'sp-file' };
  expect(await call('pkg.owner', ...Object.keys(owners))).toEqual(owners);
  sh('rpm --erase sp-file');
  expect(existsSync('/srv/shell-ran')).toBe(false);
});

test('pkg.downloaded fetches packages, installed or not, and installs nothing', async () => {
  addRepo('remote', '', ['sp-here', '1.0'], ['sp-later', '1.0'], ['sp-later', '2.0']);
  const url = await serveRepository('/srv/remote');
  sh(`sed -i 's|file:.*|${url}|' /etc/yum.repos.d/remote.repo; rpm --install /srv/remote/noarch/sp-here*`);
  const { apply, call } = hostMinion({ config, under: 'env no_proxy=127.0.0.1' });
  const sls = "it: {pkg.downloaded: [pkgs: [sp-here, sp-later: '1.0']]}";
  expect((await apply(sls, 'test=True')).it.result).toBe(null);
  expect(await call('pkg.list_downloaded')).toEqual({});
  const { it } = await apply(sls);
  expect(it, it.comment).toMatchObject({
    result: true,
    changes: { 'sp-here': { new: { '1.0-1': {} } }, 'sp-later': { new: { '1.0-1': {} } } },
  });
  expect(sh('rpm --query --all sp-later')).toBe('');
  expect((await apply(sls)).it.comment).toContain('already downloaded');
});
