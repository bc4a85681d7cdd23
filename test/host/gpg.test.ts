import { once } from 'node:events';
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { stateRunner } from '../support/state-runner.js';
import { installPackages, sh } from '../support/throwaway-host.js';

beforeAll(() => installPackages('gnupg'));

/** A folder for GnuPG, whose daemons end with the test. */
function gnupgHome() {
  const home = sh('mktemp -d');
  writeFileSync(join(home, 'dirmngr.conf'), 'no-use-tor\nstandard-resolver\n');
  onTestFinished(() => void sh(`gpgconf --homedir ${home} --kill all; rm -rf ${home}`));
  return home;
}

/** A key made in 2020, in a folder of its own. */
function vendor() {
  const gpg = `gpg --homedir ${gnupgHome()} --batch --utf8-strings --passphrase= --faked-system-time 20200101T120000!`;
  sh(`${gpg} --quick-gen-key 'Åse <ase@example.com>' ed25519 default never`);
  const fingerprint = sh(`${gpg} --with-colons -k | awk -F: '/^fpr/ {print $10; exit}'`);
  return { gpg, fingerprint, exported: () => sh(`${gpg} --armor --export`) };
}

test('keys come from a keyserver, and again when a subkey has expired', async () => {
  const [{ call, converge, apply }, { gpg, fingerprint, exported }] = [await stateRunner(), vendor()];
  sh(`${gpg} --quick-add-key ${fingerprint} cv25519 encr 2020-06-01`);
  const index = `info:1:1\npub:${fingerprint}:22:255:1577880000::\nuid:%C3%85se <ase@example.com>:::\n`;
  const server = createServer(({ url = '' }, response) => {
    if (url.includes('op=index') && url.includes('ase')) response.end(index);
    else if (url.includes(fingerprint)) response.end(exported());
    else response.writeHead(404).end();
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const from = { keyserver: `hkp://127.0.0.1:${(server.address() as AddressInfo).port}`, gnupghome: gnupgHome() };

  expect(await call('gpg.search_keys', ['ase'], from)).toEqual([
    { keyid: fingerprint, uids: ['Åse <ase@example.com>'], created: '2020-01-01', keyLength: '255' },
  ]);
  expect(await call('gpg.search_keys', ['nobody'], from)).toEqual([]);
  await converge('gpg.present', { name: fingerprint, trust: 'fully', ...from });
  expect(await call('gpg.receive_keys', [], { keys: fingerprint, ...from })).toEqual({
    res: true,
    message: [`Key ${fingerprint} already exists in keychain`],
  });
  expect(await apply('gpg.present', { name: 'AB'.repeat(8), ...from })).toMatchObject({ result: false, changes: {} });

  const renew = () => apply('gpg.present', { name: fingerprint, subkey_maxage: 100_000, ...from });
  expect(await renew()).toMatchObject({ result: true, changes: {}, comment: expect.stringContaining('no new') });
  sh(`${gpg} --quick-add-key ${fingerprint} cv25519 encr never`);
  expect((await renew()).changes).toEqual({
    [fingerprint]: { refresh: true, subkeys: { added: [expect.any(String)] } },
  });
});

test.each([null, 'ring.gpg'])('a dry run writes nothing in a folder of keys, with the keyring %s', async (keyring) => {
  const [{ apply, converge, work }, { gpg, fingerprint, exported }] = [await stateRunner(), vendor()];
  const chain = { gnupghome: gnupgHome(), keyring };
  const key = { name: fingerprint, text: exported(), trust: 'ultimately', ...chain };
  sh(`cd ${work}; echo data >file; ${gpg} --detach-sign file`);
  const signed = { name: `${work}/copy`, source: `${work}/file`, signature: `${work}/file.sig`, ...chain };
  const files = () => sh(`cd ${chain.gnupghome}; find . -type f -exec cksum {} + | sort`);
  const dryRuns = async () => {
    const before = files();
    const results = [
      await apply('gpg.present', key, true),
      await apply('gpg.absent', { name: fingerprint, ...chain }, true),
      await apply('file.managed', signed, true),
    ];
    expect(files()).toBe(before);
    return results.map(({ result }) => result);
  };
  expect((await dryRuns()).slice(0, 2)).toEqual([null, true]);
  await converge('gpg.present', key);
  expect(await dryRuns()).toEqual([true, null, null]);
  sh(`rm ${chain.gnupghome}/trustdb.gpg`);
  expect(await dryRuns()).toEqual([null, null, null]);
});

test("a user's keychain is made as that user, and not by a dry run", async () => {
  const [{ call, converge, apply }, { fingerprint, exported }] = [await stateRunner(), vendor()];
  const key = { name: fingerprint, text: exported(), user: 'gpg-owner' };
  expect(await apply('gpg.present', key, true)).toMatchObject({ result: null });
  sh('useradd --create-home gpg-owner');
  onTestFinished(() => void sh('runuser -u gpg-owner -- gpgconf --kill all; userdel --force --remove gpg-owner'));
  await apply('gpg.present', key, true);
  expect(existsSync('/home/gpg-owner/.gnupg')).toBe(false);
  await converge('gpg.present', key);
  expect(await call('gpg.list_keys', ['gpg-owner'])).toMatchObject([{ uids: ['Åse <ase@example.com>'] }]);
  expect(sh('find /home/gpg-owner/.gnupg ! -user gpg-owner')).toBe('');
  await converge('gpg.absent', { name: fingerprint, user: 'gpg-owner' });
});

test("a user's GNUPGHOME reaches only what that user may change", async () => {
  const [{ converge, apply }, { fingerprint, exported }] = [await stateRunner(), vendor()];
  const [own, closed] = ['/home/gpg-mover/keys', '/srv/test-gpg'];
  sh(`useradd --create-home gpg-mover; mkdir -m 755 ${closed}; install -m 644 /dev/null ${closed}/ring`);
  onTestFinished(() => {
    sh(`runuser -u gpg-mover -- gpgconf --homedir ${own} --kill all; userdel -f -r gpg-mover; rm -r ${closed}`);
  });
  const moveTo = (home: string) => writeFileSync('/home/gpg-mover/.profile', `export GNUPGHOME=${home}\n`);
  const key = { name: fingerprint, user: 'gpg-mover' };
  const removal = { ...key, keyring: 'ring', keyring_absent_if_empty: true };
  const denied = { result: false, comment: expect.stringContaining('Permission denied') };

  moveTo(`${closed}/new`);
  expect(await apply('gpg.present', { ...key, text: exported() })).toMatchObject(denied);
  moveTo(closed);
  expect(await apply('gpg.absent', removal)).toMatchObject(denied);
  expect(sh(`ls ${closed}`)).toBe('ring');

  moveTo(own);
  expect(await apply('gpg.present', { ...key, keyring: 'ring', text: exported() })).toMatchObject({ result: true });
  expect(sh(`stat -c '%U %a' ${own}`)).toBe('gpg-mover 700');
  expect((await converge('gpg.absent', removal)).changes).toEqual({ deleted: [fingerprint], removed: 'ring' });
  expect(existsSync(`${own}/ring`)).toBe(false);
});

test("the pillar's passphrase opens a key, and what is decrypted is private", async () => {
  const [{ call, ctx }, gnupghome] = [await stateRunner(), gnupgHome()];
  writeFileSync(join(gnupghome, 'gpg-agent.conf'), 's2k-count 65536\ndefault-cache-ttl 0\n');
  ctx.pillar.set('gpg_passphrase', 'a $ecret');
  const own = { gnupghome, use_passphrase: true };
  await call('gpg.create_key', [], { name_email: 'me@example.com', ...own });
  const [sealed, opened] = [join(gnupghome, 'sealed'), join(gnupghome, 'opened')];
  await call('gpg.encrypt', [], { recipients: 'me@example.com', text: 'one\ntwo', sign: true, output: sealed, ...own });
  const decrypt = () => call('gpg.decrypt', [], { filename: sealed, output: opened, ...own });
  expect(await decrypt()).toMatchObject({ res: true });
  expect([readFileSync(opened, 'utf8'), statSync(opened).mode & 0o777]).toEqual(['one\ntwo', 0o600]);
  ctx.pillar.set('gpg_passphrase', 'wrong');
  expect(await decrypt()).toMatchObject({ res: false, comment: expect.stringContaining('Bad passphrase') });
  await expect(call('gpg.create_key', [], { name_real: 'a\n%pubring /x', gnupghome })).rejects.toThrow('single line');
});
