import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { callThroughMaster } from '../../src/minion/caller.js';
import { pack } from '../../src/protocol/codec.js';
import { newKeyString, newNonce } from '../../src/protocol/crypto/cipher.js';
import { fingerprint } from '../../src/protocol/crypto/keys.js';
import { signSync } from '../../src/protocol/crypto/rsa.js';
import { dict } from '../../src/value/value.js';
import { testKeys } from '../protocol/keys.js';
import { ScriptedMaster } from './scripted-master.js';

const [genuine, other] = [testKeys('master'), testKeys('other')];
const ping = async (master) => callThroughMaster(await master.host(), { jid: '1', fun: 'test.ping', arg: [] });
const pinOf = (master) => join(master.node.root, 'pki/minion_master.pub');

describe('signing in', () => {
  test('the first master is pinned, and another key is then refused', async () => {
    const master = await ScriptedMaster.start();
    expect((await ping(master)).value).toBe(true);
    expect(master.sent('_return')).toMatchObject([{ jid: 'req', fun: 'test.ping', return: true }]);
    master.keys = other;
    await expect(ping(master)).rejects.toThrow(`remove ${pinOf(master)}`);
    expect(readFileSync(pinOf(master), 'utf8').trim()).toBe(genuine.publicPem);
  });

  test.each([
    ['no signature', (m, nonce) => dict({ enc: 'clear', load: pack(m.acceptance(nonce)) }), 'Upgrade the master'],
    ['no session key', (m, nonce) => m.signedReply(m.acceptance(nonce, { session: undefined })), 'Upgrade the master'],
    ["another key's signature", (m, nonce) => m.signedReply(m.acceptance(nonce), other), 'was not signed'],
    ['an old nonce', (m) => m.signedReply(m.acceptance(newNonce())), 'was not signed'],
    ['an unsigned key', (m, nonce) => m.signedReply(m.acceptance(nonce, { sig: undefined })), 'did not sign the key'],
    ['keys for someone else', (m, nonce) => m.signedReply(m.acceptance(nonce, { aes: 'x' })), 'not encrypted to'],
    ['a pending key', (m, nonce) => m.signedReply(dict({ ret: true, nonce })), 'salt-key -a web1'],
    ['an unknown algorithm', () => dict({ load: dict({ ret: 'bad enc algo' }) }), 'encryption_algorithm'],
  ])('a reply with %s is explained, and nothing is pinned or sent', async (_, reply, message) => {
    const master = await ScriptedMaster.start();
    master.onSignIn = (nonce) => reply(master, nonce);
    await expect(ping(master)).rejects.toThrow(message);
    expect([existsSync(pinOf(master)), master.requests]).toEqual([false, []]);
  });

  test('master_finger decides even at first contact', async () => {
    const master = await ScriptedMaster.start({ master_finger: fingerprint(other.publicPem) });
    await expect(ping(master)).rejects.toThrow('master_finger');
    master.keys = other;
    expect((await ping(master)).value).toBe(true);
  });

  test('with verify_master_pubkey_sign, only the signing key can vouch for a master, or replace it', async () => {
    const master = await ScriptedMaster.start({ verify_master_pubkey_sign: true });
    await expect(ping(master)).rejects.toThrow('master_sign.pub');
    master.writePki({ 'master_sign.pub': other.publicPem, 'minion_master.pub': testKeys('minion').publicPem });
    await expect(ping(master)).rejects.toThrow('master_sign_pubkey');
    const vouchedBy = (keys) => (nonce) => {
      const signature = signSync(keys.privateKey, Buffer.from(genuine.publicPem), 'PKCS1v15-SHA1');
      return master.signedReply(master.acceptance(nonce, { pub_sig: `${signature.toString('base64')}\n` }));
    };
    master.onSignIn = vouchedBy(genuine);
    await expect(ping(master)).rejects.toThrow('is not signed by');
    master.onSignIn = vouchedBy(other);
    expect((await ping(master)).value).toBe(true);
    expect(readFileSync(pinOf(master), 'utf8').trim()).toBe(genuine.publicPem);
  });

  test('only a rejection signed by the pinned key stops the daemon', async () => {
    const master = await ScriptedMaster.start();
    master.writePki({ 'minion_master.pub': genuine.publicPem });
    const replies = [
      () => dict({ enc: 'clear', load: dict({ ret: false }) }),
      (nonce) => master.signedReply(dict({ ret: false, nonce }), other),
      () => master.signedReply(dict({ ret: false, nonce: newNonce() })),
      (nonce) => master.signedReply(dict({ ret: 'full', nonce })),
      (nonce) => master.signedReply(dict({ ret: false, nonce })),
    ];
    master.onSignIn = (nonce) => replies.shift()(nonce);
    const { ended } = await master.startMinion();
    expect((await ended).message).toContain('has rejected');
    expect(replies).toEqual([]);
  });
});

describe('replies', () => {
  test.each([
    ['signed by another key', (m, load) => m.pillarReply(load.get('nonce'), other)],
    ['meant for another request', (m) => m.pillarReply(newNonce())],
    ['not signed at all', (m, load) => m.sealedReply(load, dict({ role: 'db' }))],
  ])('pillar that is %s stops the call', async (_, reply) => {
    const master = await ScriptedMaster.start();
    master.onRequest = (load) => reply(master, load);
    await expect(ping(master)).rejects.toThrow(/pillar/);
  });

  test('a busy master is asked again with a fresh nonce, and one that forgot us is signed in to', async () => {
    const master = await ScriptedMaster.start();
    const replies = ['try later', 'bad load'];
    master.onRequest = () => replies.shift();
    await ping(master);
    expect(new Set(master.sent('_pillar').map(({ nonce }) => nonce)).size).toBe(3);
    expect(master.signIns).toBe(2);
  });
});

describe('publishes', () => {
  test('unsigned, forged, replayed, repeated, malformed and misdirected ones do not run', async () => {
    const master = await ScriptedMaster.start();
    await master.joined();
    const first = master.publish('test.ping');
    master.publish('test.ping', [], { signer: null });
    master.publish('test.ping', [], { signer: other });
    master.publish('test.ping', [], { serial: 1 });
    master.publish('test.ping', [], { jid: first });
    master.publish('test.ping', [], { jid: '../../escape' });
    master.publish('test.ping', [], { tgt: 'db*' });
    master.publish('test.ping', [], { tgt: '(', tgt_type: 'pcre' });
    const { jid: last } = await master.run('test.ping');
    expect(master.sent('_return').map(({ jid }) => jid)).toEqual([first, last]);
    expect(master.log.filter((line) => line.startsWith('Ignored'))).toHaveLength(5);
  });

  test('the first publish under a new key causes a sign-in and then runs', async () => {
    const master = await ScriptedMaster.start();
    await master.joined();
    await master.run('test.ping', [], { serial: 500 });
    master.broadcastKey = newKeyString();
    expect(await master.run('test.echo', ['rotated'], { serial: 1 })).toMatchObject({ return: 'rotated' });
    expect(master.signIns).toBe(2);
  });
});
