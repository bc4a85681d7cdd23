import { createPublicKey } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { fingerprint, newPrivatePem, parseKeyPair } from '../../../src/protocol/crypto/keys.js';
import { runFunction } from '../../../src/runtime/run-function.js';
import { writeTree } from '../../support/folders.js';
import { masterless } from '../../support/masterless.js';
import { toPlain, toValue } from '../../support/values.js';

const pem = parseKeyPair(await newPrivatePem(2048), '').publicPem;

async function wheelOver(...files: string[]) {
  const { ctx } = await masterless();
  const pki = ctx.opts.get('pki_dir');
  writeTree(pki, Object.fromEntries(files.map((file) => [file, file.endsWith('junk') ? 'junk' : pem])));
  const call = async (fun: string, ...args: unknown[]) =>
    toPlain((await runFunction(ctx, `key.${fun}`, args.map(toValue), ctx.catalog.wheel)).value);
  return { call, pki };
}

test('keys are listed, printed and fingerprinted by state', async () => {
  const { call } = await wheelOver('minions/web1', 'minions_pre/web2', 'minions_denied/web1', 'master.pub');
  expect(await call('list_all')).toEqual({
    minions: ['web1'],
    minions_pre: ['web2'],
    minions_rejected: [],
    minions_denied: ['web1'],
    local: ['master.pub'],
  });
  expect(await call('list', 'unaccepted')).toEqual({ minions_pre: ['web2'] });
  expect(await call('name_match', ['*2', 'x'])).toEqual({ minions_pre: ['web2'] });
  expect(await call('print', '*')).not.toHaveProperty('local');
  expect(await call('finger', 'web2', 'sha1')).toEqual({ minions_pre: { web2: fingerprint(pem, 'sha1') } });
  expect(await call('finger_master')).toEqual({ local: { 'master.pub': fingerprint(pem) } });
});

test('only pending keys change unless others are included', async () => {
  const { call } = await wheelOver('minions/a', 'minions_pre/b', 'minions_rejected/c');
  expect(await call('accept', '*')).toEqual({ minions: ['a', 'b'], minions_rejected: ['c'] });
  expect(await call('accept', 'c', 'include_rejected=True')).toEqual({ minions: ['c'] });
  expect(await call('reject', 'a')).toEqual({ minions: ['a'] });
  expect(await call('reject', 'a', true)).toEqual({ minions_rejected: ['a'] });
  expect(await call('delete', 'a,b')).toEqual({});
  expect(await call('name_match', '*')).toEqual({ minions: ['c'] });
});

test('a mapping names exact IDs in exact states', async () => {
  const { call } = await wheelOver('minions_pre/*', 'minions_pre/b', 'minions/c', 'minions_denied/c');
  expect(await call('accept_dict', { minions_pre: ['*'] })).toEqual({ minions: ['*'] });
  expect(await call('delete_dict', { minions_denied: ['c', '../minions/c'] })).toEqual({ minions: ['c'] });
  expect(await call('delete_dict', { '..': ['c'] })).toContain("not '..'");
  expect(await call('list', 'pre')).toEqual({ minions_pre: ['b'] });
});

test('a key that is not a key is named, and the others are accepted', async () => {
  const { call } = await wheelOver('minions_pre/junk', 'minions_pre/web1');
  expect(await call('accept', '*')).toContain('The key for minion junk was not accepted');
  expect(await call('list', 'accepted')).toEqual({ minions: ['web1'] });
});

test('key.gen_keys writes a pair once, and gives its fingerprint', async () => {
  const { call, pki } = await wheelOver();
  const finger = await call('gen_keys', 'keyname=web9');
  expect(finger).toBe(fingerprint(readFileSync(join(pki, 'web9.pub'), 'utf8')));
  expect(await call('gen_keys', pki, 'web9')).toBe(finger);
  expect(await call('gen_keys', 'keyname=../web9')).toContain('is a name');
});

test('gen_accept replaces a key only when forced, and refuses an ID that is a path', async () => {
  const { call, pki } = await wheelOver('minions_pre/web1');
  expect(await call('gen_accept', 'web1')).toEqual({});
  const { priv, pub } = await call('gen_accept', 'web1', 'force=True');
  expect(createPublicKey(priv).export({ type: 'spki', format: 'pem' })).toBe(pub);
  expect(readFileSync(join(pki, 'minions/web1'), 'utf8')).toBe(pub);
  expect(await call('name_match', '*')).toEqual({ minions: ['web1'] });
  expect(await call('gen_accept', '../master.pub')).toContain('not a valid minion ID');
});
