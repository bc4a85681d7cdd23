import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { verify } from '../../src/protocol/crypto/rsa.js';
import { keyPair, masterSite, serveSite } from '../master/wire.js';
import { Node, OUR_TOOLS } from '../support/fleet.js';

async function site(config = {}) {
  const [a, b] = [keyPair('a').publicPem, keyPair('b').publicPem];
  const made = await masterSite(
    { auto_accept: false, ...config },
    {
      'pki/master.pub': keyPair('master').publicPem,
      'pki/minions/db1': a,
      'pki/minions/.key_cache': '',
      'pki/minions_denied/db1': b,
      'pki/minions_pre/web1': a,
      'pki/minions_pre/Web2': b,
      'pki/minions_rejected/old': a,
    },
  );
  onTestFinished(made.remove);
  const node = new Node(OUR_TOOLS, made.root, 'master', JSON.parse(readFileSync(made.path('conf/master'), 'utf8')));
  const answer = (text: string, ...args: string[]) => {
    const { child, done } = node.launch('salt-key', args, { stdio: 'pipe' });
    child.stdin?.end(text);
    return done;
  };
  const filed = (folder: string) => readdirSync(made.path('pki', folder)).filter((name) => name[0] !== '.');
  return { ...made, node, answer, filed, run: (...args: string[]) => node.run('salt-key', ...args) };
}

test("lists keys and fingerprints in Salt's formats while the master is down", async () => {
  const { run, node } = await site();
  expect((await run()).stdout).toBe(
    'Accepted Keys:\ndb1\nDenied Keys:\ndb1\nUnaccepted Keys:\nWeb2\nweb1\nRejected Keys:\nold\n',
  );
  expect(await node.json('salt-key', '-l', 'un')).toEqual({ minions_pre: ['web1', 'Web2'] });
  const finger = (key) => {
    const body = keyPair(key).publicPem.replace(/^-----.*\n?/gm, '');
    return createHash('sha256').update(body).digest('hex').match(/../g)?.join(':');
  };
  expect((await run('-f', 'master.pub,web1')).stdout).toBe(
    `Local Keys:\nmaster.pub:  ${finger('master')}\nUnaccepted Keys:\nweb1:  ${finger('a')}\n`,
  );
});

test('asks before a change, and fails when it made none', async () => {
  const { run, answer, filed } = await site();
  expect(await answer('\n', '-a', 'web*')).toEqual({
    status: 0,
    stderr: '',
    stdout:
      'The following keys are going to be accepted:\nUnaccepted Keys:\nweb1\nProceed? [n/Y] Key for minion web1 accepted.\n',
  });
  expect((await answer('\n', '-D')).status).toBe(1);
  expect(await answer('', '-A')).toMatchObject({ status: 1, stderr: expect.stringContaining('Use -y') });
  expect(await run('-y', '-d', '../master.pem')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('does not match'),
  });
  expect((await run('-y', '-a', 'web1')).status).toBe(0);
  expect([filed('minions'), filed('minions_pre')]).toEqual([['db1', 'web1'], ['Web2']]);
});

test('a running master follows each change, and its bus announces it', async () => {
  const made = await site();
  const master = await serveSite(made);
  onTestFinished(master.stop);
  const events = await master.events();
  const old = await master.signedIn('db1', 'a');
  await made.run('-qy', '-a', 'db1', '--include-denied');
  await expect.poll(() => old.request('ping')).toEqual({ unsealed: 'bad load' });
  const replacement = await master.signedIn('db1', 'b');
  expect((await made.run('-qy', '-r', 'db1', '--include-accepted')).stdout).toBe('');
  await expect.poll(() => replacement.request('ping')).toEqual({ unsealed: 'bad load' });
  await made.run('-y', '-d', 'db1,old');
  expect(['minions', 'minions_denied', 'minions_rejected'].flatMap(made.filed)).toEqual([]);
  await expect
    .poll(() => events.filter(({ tag }) => tag === 'salt/key').map(({ data }) => `${data.act} ${data.id}`))
    .toEqual(['accept db1', 'reject db1', 'delete db1', 'delete old']);
});

test.each([
  ['master_pubkey_signature', true, "holds no signature. Move it away, and make it with 'salt-key --gen-signature'"],
  ['master_sign.pem', false, 'is not an RSA private key that can be used: it is not a key in PEM form'],
])('a damaged %s stops the master, and is left alone', async (name, master_use_pubkey_signature, fault) => {
  const made = await site({ master_sign_pubkey: true, master_use_pubkey_signature });
  const path = made.path(`pki/${name}`);
  writeFileSync(path, 'garbage');
  await expect(serveSite(made)).rejects.toThrow(`${path} ${fault}`);
  expect(readFileSync(path, 'utf8')).toBe('garbage');
});

test('makes a signing key, and a signature that the master then sends', async () => {
  const made = await site({ master_sign_pubkey: true, master_use_pubkey_signature: true });
  await expect(serveSite(made)).rejects.toThrow('salt-key --gen-signature');
  await made.run('--gen-keys=offline', `--gen-keys-dir=${made.path('safe')}`);
  expect(statSync(made.path('safe/offline.pem')).mode & 0o777).toBe(0o400);
  expect((await made.run('--gen-signature', `--priv=${made.path('safe/offline.pem')}`)).status).toBe(0);
  const master = await serveSite(made);
  onTestFinished(master.stop);
  const { pub_key, pub_sig } = await (await master.minion('db1')).signIn();
  const signer = readFileSync(made.path('safe/offline.pub'), 'utf8');
  expect(verify(signer, Buffer.from(pub_key), Buffer.from(pub_sig, 'base64'), 'PKCS1v15-SHA1')).toBe(true);
});
