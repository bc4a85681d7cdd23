import { afterAll, beforeAll, expect, test } from 'vitest';
import { hostMinion } from '../support/host-states.js';
import { buildRpm, serveRepository } from '../support/rpm-repository.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const config = { grains: { os_family: 'Suse', os: 'SUSE', osarch: sh('uname -m') } };

beforeAll(() => {
  installPackages('zypper', 'rpm', 'createrepo-c', 'gnupg');
  sh('source test/fixtures/packages/zypper-root.sh');
  buildRpm('/srv/zypp/vetted', 'sp-app', '1.0');
  buildRpm('/srv/zypp/newest', 'sp-app', '2.0');
  buildRpm('/srv/zypp/newest', 'sp-broken', '1.0', 'Requires: sp-nowhere');
  buildRpm('/srv/zypp/newest', 'sp-pattern', '1.0', 'Provides: pattern() = sp_web\nProvides: pattern-visible()');
  buildRpm('/srv/zypp/files', 'sp-lone', '3.0');
  const gpg = 'gpg --homedir /srv/zypp --batch --quiet';
  sh(`cd /srv/zypp; chmod 700 .; createrepo_c --quiet vetted; createrepo_c --quiet newest
    ${gpg} --passphrase '' --quick-generate-key Tests rsa2048 sign; cd vetted/repodata
    ${gpg} --armor --export >repomd.xml.key; ${gpg} --armor --detach-sign repomd.xml; gpgconf --homedir /srv/zypp --kill all`);
});
afterAll(
  () =>
    void sh('umount --recursive /srv/zypper-root /etc/{rpm,zypp} /var/{lib/rpm,cache/zypp}; rm /usr/local/bin/zypper'),
);

test('zypper follows priorities and locks, imports a key, knows patterns, installs files, and explains a conflict', async () => {
  const { apply } = hostMinion({ config });
  const repos = `
vetted: {pkgrepo.managed: [baseurl: 'file:///srv/zypp/vetted', priority: 10, gpgautoimport: true]}
The newest: {pkgrepo.managed: [url: 'file:///srv/zypp/newest', gpgcheck: false]}
sp-pattern: pkg.installed
'pattern:sp_web': pkg.installed
sp-lone: {pkg.installed: [sources: [sp-lone: /srv/zypp/files/noarch/sp-lone-3.0-1.noarch.rpm], skip_verify: true]}`;
  const results = await apply(`${repos}
sp-app: {pkg.latest: [skip_verify: true]}
held: {pkg.held: [name: sp-app]}
blocked: {pkg.installed: [name: sp-app, version: '2.0']}
lifted: {pkg.installed: [name: sp-app, version: '2.0', update_holds: true]}
sp-broken: pkg.installed
refused: {pkg.installed: [name: sp-other, enablerepo: vetted]}
`);
  expect(results, JSON.stringify(results)).toMatchObject({
    vetted: { result: true },
    'pattern:sp_web': { result: true, comment: 'All specified packages are already installed' },
    'sp-lone': { result: true, changes: { 'sp-lone': { new: '3.0-1' } } },
    'sp-app': { result: true, changes: { 'sp-app': { new: '1.0-1' } } },
    blocked: { result: false, changes: {} },
    lifted: { result: true, changes: { 'sp-app': { new: '2.0-1' } } },
    'sp-broken': { result: false, comment: expect.stringMatching(/nothing provides.*sp-nowhere/) },
    refused: { result: false, comment: expect.stringContaining("'enablerepo' is not supported with zypper") },
  });
  expect(sh('zypper --quiet locks')).toContain('sp-app');
  expect(Object.values(await apply(repos)).map(({ changes }) => changes)).toEqual([{}, {}, {}, {}, {}]);
});

test('zypper downloads a package, and upgrades the distribution', async () => {
  buildRpm('/srv/zypp/remote', 'sp-later', '1.0');
  buildRpm('/srv/zypp/remote', 'sp-moved', '2.0', 'Vendor: New');
  buildRpm('/srv/zypp/files', 'sp-moved', '1.0', 'Vendor: Old');
  sh(`createrepo_c --quiet /srv/zypp/remote; rm -f /etc/zypp/repos.d/*
    rpm --install /srv/zypp/files/noarch/sp-moved*`);
  const { apply, call } = hostMinion({ config, under: 'env no_proxy=127.0.0.1' });
  const sls = `
remote: {pkgrepo.managed: [baseurl: '${await serveRepository('/srv/zypp/remote')}', gpgcheck: false]}
sp-later: pkg.downloaded`;
  const results = await apply(sls);
  expect(results, JSON.stringify(results)).toMatchObject({
    'sp-later': { result: true, changes: { 'sp-later': { old: '', new: { '1.0-1': {} } } } },
  });
  expect(sh('rpm --query --all sp-later')).toBe('');
  expect(Object.values(await apply(sls)).map(({ changes }) => changes)).toEqual([{}, {}]);
  const refused = await apply('it: {pkg.uptodate: [dist_upgrade: true, novendorchange: true]}');
  expect(refused.it).toMatchObject({ result: false, changes: {}, comment: expect.stringContaining('vendor change') });
  const upgrade = 'it: {pkg.uptodate: [dist_upgrade: true]}';
  const changes = { 'sp-moved': { old: '1.0-1', new: '2.0-1' } };
  expect((await apply(upgrade, 'test=True')).it).toMatchObject({ result: null, changes });
  expect(Object.keys(await call('pkg.list_downloaded'))).not.toContain('sp-moved');
  expect((await apply(upgrade)).it).toMatchObject({ result: true, changes });
});

test('a second line of a value cannot become an option of a zypper repository', async () => {
  const { apply } = hostMinion({ config });
  const results = await apply(`
lines: {pkgrepo.managed: [baseurl: "file:///srv/zypp/newest\\ngpgcheck=0"]}
mirrors: {pkgrepo.managed: [baseurl: ['file:///srv/zypp/absent', 'file:///srv/zypp/newest?a=b'], gpgcheck: false]}`);
  expect(results).toMatchObject({
    lines: { result: false, comment: expect.stringContaining("'baseurl' must be one line, or a URL on each") },
    mirrors: { result: true },
  });
  expect(sh('zypper --non-interactive refresh mirrors')).toContain('have been refreshed');
});
