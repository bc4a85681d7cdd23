import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { buildDeb, indexDebs } from '../support/deb-repository.js';
import { writeTree } from '../support/folders.js';
import { hostMinion } from '../support/host-states.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const REPO = '/srv/signed';
const PARTS = '/etc/apt/sources.list.d';
const GPG = 'gpg --homedir /root/repo-keys --batch --quiet';
const SITE = 'http://127.0.0.1:8099';
let fingerprint = '';

// Serves the repository, and answers as a key server with the key whatever is asked.
const server = createServer(({ url = '' }, response) => {
  const path = REPO + (url.startsWith('/pks/lookup') ? '/key.asc' : url);
  if (existsSync(path)) response.end(readFileSync(path));
  else response.writeHead(404).end();
});

beforeAll(async () => {
  installPackages('gnupg');
  buildDeb(REPO, 'sp-signed', '1.0');
  indexDebs(REPO);
  sh(`mkdir -m 700 /root/repo-keys; cd ${REPO}
    echo 'Acquire::http::Proxy::127.0.0.1 "DIRECT";' >/etc/apt/apt.conf.d/loopback
    ${GPG} --passphrase '' --quick-generate-key Tests ed25519 sign never
    ${GPG} --clearsign --output InRelease Release
    ${GPG} --armor --export >key.asc; ${GPG} --export >key.gpg
    gpgconf --homedir /root/repo-keys --kill all`);
  fingerprint = sh(`${GPG} --list-keys --with-colons | awk -F: '/^fpr/ { print $10 }'`);
  await once(server.listen(8099, '127.0.0.1'), 'listening');
});

afterEach(
  () => void sh(`rm -f ${PARTS}/sp* /etc/apt/keyrings/sp* /etc/apt/trusted.gpg.d/salt-* /var/lib/apt/lists/127*`),
);
afterAll(() => void server.close());

test("pkgrepo states give Salt's results", async () => {
  const signed = `deb [signed-by=/etc/apt/keyrings/sp.gpg] ${SITE} ./`;
  const add = `added: {pkgrepo.managed: [name: '${signed}', file: ${PARTS}/sp.list, key_url: '${SITE}/key.asc', aptkey: false]}`;
  const other = (more: string) =>
    `other: {pkgrepo.managed: [name: 'deb-src ${SITE}/x stable ${more}', file: ${PARTS}/sp2.list, refresh: false]}`;
  await hostMinion().expectAsSalt(
    'apt-repos',
    `${add}\n${other('main')}`,
    `${add}\n${other('main extra')}`,
    `removed: {pkgrepo.absent: [name: 'deb-src ${SITE}/x stable main extra']}\nnever: {pkgrepo.absent: [name: 'deb ${SITE}/y a b']}`,
  );
  expect(sh(`cat ${PARTS}/sp*; cmp ${REPO}/key.gpg /etc/apt/keyrings/sp.gpg`)).toBe(signed);
});

test.each([
  [
    'an armoured keyring in a deb822 file',
    '[signed-by=/etc/apt/keyrings/sp.asc]',
    'sources',
    () => `key_url: '${SITE}/key.gpg'`,
  ],
  [
    'a key for every repository',
    '',
    'list',
    () => `key_text: ${JSON.stringify(readFileSync(`${REPO}/key.asc`, 'utf8'))}`,
  ],
  ['a key from a key server', '', 'list', () => `keyid: '${fingerprint}', keyserver: 'hkp://127.0.0.1:8099'`],
])('apt accepts %s', async (_, options, suffix, key) => {
  const sls = `repo: {pkgrepo.managed: [name: 'deb ${options} ${SITE} ./', file: ${PARTS}/sp.${suffix}, ${key()}]}`;
  const { apply } = hostMinion();
  expect((await apply(sls)).repo).toMatchObject({ result: true });
  expect(sh('apt-cache policy sp-signed')).toContain('Candidate: 1.0');
  expect((await apply(sls)).repo).toMatchObject({
    result: true,
    comment: expect.stringContaining('already configured'),
  });
});

test('no source is written unless its key is sound', async () => {
  const repo = `name: 'deb ${SITE} ./', file: ${PARTS}/sp.list`;
  const results = await hostMinion().apply(`
wrong-key: {pkgrepo.managed: [${repo}, keyid: ABCDEF0123456789, keyserver: '${SITE}']}
not-a-key: {pkgrepo.managed: [${repo}, key_url: '${SITE}/Release']}
insecure: {pkgrepo.managed: [${repo}, key_url: '${SITE}/key.asc', allow_insecure_key: false]}
`);
  expect(results['wrong-key'].comment).toContain('did not give the key ABCDEF0123456789');
  expect(results['not-a-key'].comment).toContain('Release is not an OpenPGP public key');
  expect(results.insecure.comment).toContain('allow_insecure_key');
  expect(existsSync(`${PARTS}/sp.list`)).toBe(false);
});

test('other lines stay, unless clean_file is set', async () => {
  const others = `# ours\r\ndeb ${SITE}/a stable main\r\n`;
  writeTree(PARTS, { 'sp.list': `${others}#deb ${SITE}/b stable main\r\n` });
  const sls = (more = '') =>
    `repo: {pkgrepo.managed: [name: 'deb ${SITE}/b stable main', file: ${PARTS}/sp.list, refresh: false, ${more}]}`;
  const { apply } = hostMinion();
  expect((await apply(sls())).repo.changes).toMatchObject({ disabled: { old: true, new: false } });
  expect(readFileSync(`${PARTS}/sp.list`, 'utf8')).toBe(`${others}deb ${SITE}/b stable main\r\n`);
  await apply(sls('clean_file: true'));
  expect(readFileSync(`${PARTS}/sp.list`, 'utf8')).toBe(`deb ${SITE}/b stable main\r\n`);
  expect((await apply(sls('clean_file: true'))).repo.changes).toEqual({});
});

test('a PPA is added once by apt-add-repository, for which a script stands in', async () => {
  const line = 'deb https://ppa.launchpadcontent.net/team/tools/ubuntu/ jammy main';
  writeTree('/usr/local/bin', { 'apt-add-repository': `#!/bin/sh\necho "${line} # $*" >>${PARTS}/sp.list\n` });
  sh('chmod +x /usr/local/bin/apt-add-repository');
  const { apply } = hostMinion({ config: { grains: { os: 'Ubuntu' } } });
  const state = 'pkgrepo.managed: [ppa: team/tools, refresh: false]';
  const results = await apply(`first: {${state}}\nsecond: {${state}}`);
  expect([results.first.changes, results.second.changes]).toEqual([{ repo: 'ppa:team/tools' }, {}]);
  expect(sh(`cat ${PARTS}/sp.list; rm /usr/local/bin/apt-add-repository`)).toBe(`${line} # -y -n ppa:team/tools`);
  await apply('gone: {pkgrepo.absent: [ppa: team/tools]}');
  expect(existsSync(`${PARTS}/sp.list`)).toBe(false);
});

test('a name may be folded over lines, but holds only one source', async () => {
  const { apply } = hostMinion();
  const manage = async (name: string) =>
    (await apply(`repo: {pkgrepo.managed: [name: ${JSON.stringify(name)}, file: ${PARTS}/sp.list, refresh: false]}`))
      .repo;
  expect((await manage(`deb ${SITE}/a stable main\ndeb ${SITE}/b stable main`)).comment).toContain('is not valid');
  await manage(`deb ${SITE}/a\n  stable main\n  extra\n`);
  expect(readFileSync(`${PARTS}/sp.list`, 'utf8')).toBe(`deb ${SITE}/a stable main extra\n`);
});

test('consolidate merges the one-line sources into the main list, loses no component, and shows no password', async () => {
  const before = readFileSync('/etc/apt/sources.list', 'utf8');
  onTestFinished(() => writeTree('/etc/apt', { 'sources.list': before }));
  writeTree('/etc/apt', {
    'sources.list': `# Ours\ndeb ${SITE}/a stable main\n`,
    'sources.list.d/sp.list': `deb ${SITE}/a/ stable main contrib\ndeb [arch=arm64] ${SITE}/a old main\n`,
    'sources.list.d/sp.sources': `Types: deb\nURIs: ${SITE}/b\nSuites: stable\nComponents: main\n`,
    'sources.list.d/sp-secret.list': 'deb http://user:secret@127.0.0.1/c stable main\n',
  });
  sh(`chmod 600 ${PARTS}/sp-secret.list`);
  const { apply } = hostMinion();
  const sls = `it: {pkgrepo.managed: [name: 'deb ${SITE}/a stable main extra', consolidate: true, refresh: false]}`;
  expect((await apply(sls, 'test=True')).it.result).toBe(null);
  expect(existsSync(`${PARTS}/sp.list`)).toBe(true);
  expect((await apply(sls)).it.result).toBe(true);
  expect(sh(`cat /etc/apt/sources.list; cd ${PARTS}; LC_ALL=C ls sp*`)).toBe(
    `# Ours\ndeb ${SITE}/a stable main contrib extra\ndeb [arch=arm64] ${SITE}/a old main\nsp-secret.list\nsp.sources`,
  );
  expect((await apply(sls)).it.changes).toEqual({});
});

test('keyid_ppa removes the key that Launchpad names for a PPA', async () => {
  const hosts = readFileSync('/etc/hosts', 'utf8');
  sh(`cd ${REPO}; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt \\
      -subj /CN=launchpad.net -addext subjectAltName=DNS:launchpad.net
    echo '127.0.0.1 launchpad.net' >>/etc/hosts; cp key.gpg /etc/apt/trusted.gpg.d/salt-ppa.gpg
    echo '# deb https://ppa.launchpadcontent.net/team/tool/ubuntu noble main' >${PARTS}/sp.list`);
  const tls = { key: readFileSync(`${REPO}/tls.key`), cert: readFileSync(`${REPO}/tls.crt`) };
  const launchpad = createTlsServer(tls, ({ url }, response) =>
    response.end(url === '/api/1.0/~team/+archive/tool' ? `{"signing_key_fingerprint": "${fingerprint}"}` : '{}'),
  );
  onTestFinished(() => {
    launchpad.close();
    writeTree('/etc', { hosts });
  });
  await once(launchpad.listen(443, '127.0.0.1'), 'listening');
  const under = `env SSL_CERT_FILE=${REPO}/tls.crt no_proxy=launchpad.net NO_PROXY=launchpad.net`;
  const { apply } = hostMinion({ config: { grains: { os: 'Ubuntu' } }, under });
  const { it } = await apply('it: {pkgrepo.absent: [ppa: team/tool, keyid_ppa: true]}');
  expect(it, it.comment).toMatchObject({
    result: true,
    changes: { repo: 'ppa:team/tool', keyid: fingerprint.slice(-8) },
  });
  expect(sh('apt-key adv --list-keys --with-colons')).not.toContain(fingerprint);
});
