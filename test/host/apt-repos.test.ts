import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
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
