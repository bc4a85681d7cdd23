import {
  chmodSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
} from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { bytesOf } from '../../../src/protocol/codec.js';
import { newKeyString } from '../../../src/protocol/crypto/cipher.js';
import { encrypt, verify } from '../../../src/protocol/crypto/rsa.js';
import { keyDigest, verifyX931 } from '../../../src/protocol/crypto/x931.js';
import { writeTree } from '../../support/folders.js';
import { keyPair, masterSite, serveSite, startMaster } from '../wire.js';

async function started(config = {}, files = {}) {
  const master = await startMaster({ auto_accept: false, ...config }, files);
  onTestFinished(master.close);
  const outcome = async (id: string, fields = {}, key: 'a' | 'b' = 'a') => {
    const answer = await (await master.minion(id, key)).signIn(fields);
    return answer.aes ? 'accepted' : answer.ret;
  };
  return { ...master, outcome, filed: (folder: string) => readdirSync(master.path('pki', folder)).sort() };
}

const pem = (key: 'a' | 'b') => keyPair(key).publicPem;

describe('outcomes, each signed and bound to the nonce', () => {
  test('pending, accepted, denied and rejected, with their files and events', async () => {
    const master = await started({}, { 'pki/minions_rejected/bad': pem('a') });
    const events = await master.events();
    expect(await master.outcome('web1')).toBe(true);
    expect(await master.outcome('web1', {}, 'b')).toBe(false);
    renameSync(master.path('pki/minions_pre/web1'), master.path('pki/minions/web1'));
    expect(await master.outcome('web1')).toBe('accepted');
    expect(await master.outcome('web1', {}, 'b')).toBe(false);
    expect(await master.outcome('bad')).toBe(false);
    expect(readFileSync(master.path('pki/minions/web1'), 'utf8')).toBe(pem('a'));
    expect(readFileSync(master.path('pki/minions_denied/web1'), 'utf8')).toBe(pem('b'));
    await expect
      .poll(() => events.map(({ tag, data }) => `${tag} ${data.id} ${data.act} ${data.result}`))
      .toEqual([
        'salt/auth web1 pend true',
        'salt/auth web1 denied false',
        'salt/auth web1 accept true',
        'salt/auth web1 denied false',
        'salt/auth bad reject false',
      ]);
  });

  test.each([
    ['OAEP-SHA1', 'PKCS1v15-SHA1'],
    ['OAEP-SHA224', 'PKCS1v15-SHA224'],
  ] as const)('an acceptance under %s proves both of its keys and returns the token', async (enc_algo, sig_algo) => {
    const master = await started(
      { master_sign_pubkey: true },
      {
        'pki/minions/web1': `${pem('a').replaceAll('\n', '\r\n')}\r\n`,
        'pki/master_sign.pem': keyPair('b').privatePem,
      },
    );
    const minion = await master.minion('web1');
    const secret = newKeyString();
    const { publicKey, publicPem } = keyPair('master');
    const answer = await minion.signIn({ enc_algo, sig_algo, token: encrypt(publicKey, secret, enc_algo) });
    expect(answer).toMatchObject({ pub_key: publicPem, publish_port: master.opts.get('publish_port') });
    expect(minion.decrypt(answer.token, enc_algo)).toBe(secret);
    expect(verifyX931(publicKey, keyDigest(minion.broadcastKey), bytesOf(answer.sig))).toBe(true);
    const vouching = Buffer.from(answer.pub_sig, 'base64');
    expect(verify(keyPair('b').publicKey, Buffer.from(publicPem), vouching, sig_algo)).toBe(true);
    expect([answer.saltpan, (await minion.signIn({ saltpan: 1 })).saltpan]).toEqual([undefined, 1]);
  });

  test('an ID that is not one safe file name, or a key that is not a key, is refused and files nothing', async () => {
    const master = await started({ open_mode: true });
    for (const id of ['../master.pem', 'a/b', 'a\\b', '..', '', '.hidden', 'a\0b', 'red\x1b[31m', 'x'.repeat(256)]) {
      expect(await master.outcome(id)).toBe(false);
    }
    for (const pub of ['', 'nonsense', keyPair('a').privatePem, 5])
      expect(await master.outcome('web1', { pub })).toBe(false);
    expect(await (await master.minion('web1')).signIn({ sig_algo: 'none' })).toEqual({
      enc: 'clear',
      load: { ret: 'bad sig algo' },
    });
    expect([...master.filed('minions'), ...master.filed('minions_pre')]).toEqual([]);
    expect(master.logged()).not.toContain('\x1b');
  });

  test('of two keys offered at once under auto_accept, one is accepted', async () => {
    const master = await started({ auto_accept: true });
    const outcomes = await Promise.all([master.outcome('web1', {}, 'a'), master.outcome('web1', {}, 'b')]);
    expect(outcomes.sort()).toEqual(['accepted', false]);
  });

  test('open_mode replaces a key, and ends the session of the old one', async () => {
    const master = await started({ open_mode: true });
    const old = await master.signedIn('web1', 'a');
    expect(await (await master.signedIn('web1', 'b')).request('ping')).toBe(true);
    expect(await old.request('ping')).toEqual({ unsealed: 'bad load' });
  });
});

describe('standing decisions', () => {
  test('autosign_file and autoreject_file, as an editor on Windows saves them', async () => {
    const master = await started(
      { autosign_file: '@ROOT@/sign', autoreject_file: '@ROOT@/reject' },
      { sign: '\ufeffweb*\r\n# db1\r\n\r\napp\\d+\r\n(broken\r\n', reject: 'web9\r\n' },
    );
    const ids = ['web1', 'app12', 'app12x', 'db1', 'web9'];
    expect(await Promise.all(ids.map((id) => master.outcome(id)))).toEqual(['accepted', 'accepted', true, true, false]);
    expect(master.filed('minions_rejected')).toEqual(['web9']);
    writeTree(master.root, { sign: 'db*' });
    expect(await master.outcome('db1')).toBe('accepted');
    expect(master.filed('minions_pre')).toEqual(['app12x']);
    chmodSync(master.path('sign'), 0o666);
    expect(await master.outcome('db2')).toBe(true);
    expect(master.logged()).toContain('other users can write');
  });

  test('autosign_grains_dir and minions_autosign', async () => {
    const master = await started(
      { autosign_grains_dir: '@ROOT@/grains' },
      { 'grains/uuid': '# note\n\n1234\n', 'pki/minions_autosign/fresh': '', 'pki/minions_autosign/stale': '' },
    );
    utimesSync(master.path('pki/minions_autosign/stale'), 0, 0);
    expect(await master.outcome('good', { autosign_grains: { uuid: 1234 } })).toBe('accepted');
    for (const autosign_grains of [{ uuid: '' }, { uuid: '# note' }, { other: 1234 }, { '../grains/uuid': 1234 }]) {
      expect(await master.outcome('guess', { autosign_grains })).toBe(true);
    }
    expect([await master.outcome('fresh'), await master.outcome('stale')]).toEqual(['accepted', true]);
    expect(master.filed('minions_autosign')).toEqual([]);
  });

  test('max_minions turns away only newcomers', async () => {
    const master = await started({ auto_accept: true, max_minions: 2 });
    const outcomes = [];
    for (const id of ['a', 'b', 'c', 'a']) outcomes.push(await master.outcome(id));
    expect(outcomes).toEqual(['accepted', 'accepted', 'full', 'accepted']);
  });

  test('max_pending_keys bounds what strangers can file, and accepted minions still get in', async () => {
    const master = await started({ max_pending_keys: 2 }, { 'pki/minions/web1': pem('a') });
    const outcomes = [];
    for (const id of ['a', 'b', 'c', 'a', 'web1']) outcomes.push(await master.outcome(id));
    expect(outcomes).toEqual([true, true, 'full', true, 'accepted']);
    expect(master.filed('minions_pre')).toEqual(['a', 'b']);
  });
});

describe('losing a key', () => {
  test.each([
    ['removed', (master) => rmSync(master.path('pki/minions/web1'))],
    ['rejected', (master) => renameSync(master.path('pki/minions/web1'), master.path('pki/minions_rejected/web1'))],
    ['overwritten', (master) => writeTree(master.root, { 'pki/minions/web1': pem('b') })],
    ['revoked by its minion', (_master, minion) => minion.request('revoke_auth')],
  ])('a minion whose key file is %s is cut off, and the broadcast key changes', async (_how, revoke) => {
    const master = await started({}, { 'pki/minions/web1': pem('a'), 'pki/minions/db1': pem('b') });
    const [gone, kept] = [await master.signedIn('web1'), await master.signedIn('db1', 'b')];
    const subscription = await master.subscribe(gone);
    await revoke(master, gone);
    await subscription.closed;
    await expect.poll(() => gone.request('ping')).toEqual({ unsealed: 'bad load' });
    expect((await gone.signIn()).aes).toBeUndefined();
    expect(await kept.request('ping')).toBe(true);
    await kept.signIn();
    expect(kept.broadcastKey).not.toBe(gone.broadcastKey);
  });

  test("a subscriber cannot ask for another minion's jobs", async () => {
    const master = await started({ auto_accept: true });
    await master.signedIn('db1', 'b');
    const subscription = await master.subscribe(await master.signedIn('web1'), 'db1');
    expect(await subscription.closed).toBeInstanceOf(Error);
  });
});

describe('pki_dir', () => {
  test("Salt 3008's layout is used as it is, even after a move has broken its links", async () => {
    const site = await masterSite({ id: 'renamed' });
    renameSync(site.path('pki/master.pem'), site.path('pki/oldhost.pem'));
    symlinkSync('/moved/away/oldhost.pem', site.path('pki/master.pem'));
    const master = await serveSite(site);
    onTestFinished(master.close);
    expect((await (await master.minion('web1')).signIn()).pub_key).toBe(keyPair('master').publicPem);
  });

  test('a first start makes a private key that only its owner can read', async () => {
    const site = await masterSite();
    rmSync(site.path('pki'), { recursive: true });
    onTestFinished((await serveSite(site)).close);
    expect(['pki', 'pki/master.pem'].map((name) => statSync(site.path(name)).mode & 0o777)).toEqual([0o700, 0o400]);
    expect(existsSync(site.path('pki/master.pub'))).toBe(true);
  });

  test('a damaged key stops the master, and is not replaced', async () => {
    const site = await masterSite({}, { 'pki/master.pem': 'damaged', 'pki/master.pub': 'there' });
    onTestFinished(site.remove);
    await expect(serveSite(site)).rejects.toThrow(/master\.pem is not an RSA private key/);
    expect(readFileSync(site.path('pki/master.pem'), 'utf8')).toBe('damaged');
  });
});
