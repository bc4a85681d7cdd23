import { chmodSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Cipher, newKeyString, newNonce } from '../../src/protocol/crypto/cipher.js';
import { ensureKeyPair, fingerprint, parsePublicKey, readKeyPair } from '../../src/protocol/crypto/keys.js';
import { decrypt, encrypt, pooledDecrypter, sign, verify } from '../../src/protocol/crypto/rsa.js';
import { signX931, TOKEN_MESSAGE, verifyX931 } from '../../src/protocol/crypto/x931.js';
import { repr } from '../../src/value/repr.js';
import salt from '../fixtures/protocol/salt-3007.json' with { type: 'json' };
import { tempFolder } from '../support/folders.js';
import { testKeys } from './keys.js';

const base64 = (text: string) => Buffer.from(text, 'base64');

describe('what Salt made', () => {
  const key = parsePublicKey(salt.publicKey);

  test('a sealed reply opens, with every type', () => {
    expect(repr(new Cipher(salt.keyString).open(base64(salt.sealed), salt.nonce))).toBe(
      "{'ratio': 1.0, 80: 'http', 'raw': b'\\xff\\x00', 'when': datetime.datetime(2026, 1, 2, 3, 4, 5, 6), " +
        "'big': '1180591620717411303424', 'wide': 9223372036854775808, 'unset': None, 'pair': [1, 'é']}",
    );
  });

  test('its token and signatures verify, for their own message only', () => {
    expect([TOKEN_MESSAGE, 'sale'].map((text) => verifyX931(key, text, base64(salt.token)))).toEqual([true, false]);
    for (const [algorithm, signature] of Object.entries(salt.signatures)) {
      const checks = ['signed text', 'other'].map((text) =>
        verify(key, Buffer.from(text), base64(signature), algorithm),
      );
      expect(checks).toEqual([true, false]);
    }
  });

  test('its fingerprint is ours, however the file was saved', () => {
    for (const pem of [salt.publicKey, `\ufeff${salt.publicKey.replaceAll('\n', '\r\n')}\r\n`]) {
      expect(fingerprint(pem)).toBe(salt.fingerprint);
      expect(parsePublicKey(pem)?.equals(key)).toBe(true);
    }
  });
});

test('a sealed value opens only unaltered, with its key and its nonce', () => {
  const [cipher, nonce] = [new Cipher(newKeyString()), newNonce()];
  const sealed = cipher.seal('secret', nonce);
  expect(cipher.open(sealed, nonce)).toBe('secret');
  expect(cipher.open(sealed, newNonce())).toBeUndefined();
  expect(new Cipher(newKeyString()).open(sealed, nonce)).toBeUndefined();
  for (let at = 0; at < sealed.length; at++) {
    expect(cipher.open(sealed.with(at, sealed[at] ^ 1), nonce)).toBeUndefined();
    expect(cipher.open(sealed.subarray(0, at), nonce)).toBeUndefined();
  }
});

test.each(['SHA1', 'SHA224'])('RSA with %s works on and off the pool, for the right key only', async (hash) => {
  const [{ privateKey, publicKey }, other] = [testKeys('master'), testKeys('other')];
  const [oaep, pkcs, data] = [`OAEP-${hash}`, `PKCS1v15-${hash}`, Buffer.from('data')];
  const [block, foreign] = [encrypt(publicKey, data, oaep), encrypt(other.publicKey, data, oaep)];
  const pooled = await pooledDecrypter(privateKey);
  expect([decrypt(privateKey, block, oaep), await pooled(block, oaep)]).toEqual([data, data]);
  expect([decrypt(privateKey, foreign, oaep), await pooled(foreign, oaep)]).toEqual([undefined, undefined]);
  const signature = await sign(privateKey, data, pkcs);
  expect([publicKey, other.publicKey].map((key) => verify(key, data, signature, pkcs))).toEqual([true, false]);
});

test('X9.31 verifies whichever root is the smaller, and refuses junk', () => {
  const { privateKey, publicKey } = testKeys('master');
  for (let n = 0; n < 30; n++) expect(verifyX931(publicKey, `m${n}`, signX931(privateKey, `m${n}`))).toBe(true);
  for (const junk of [Buffer.alloc(0), Buffer.alloc(256), Buffer.alloc(256, 0xff), Buffer.alloc(300, 1)]) {
    expect(verifyX931(publicKey, 'm', junk)).toBe(false);
  }
});

test('a private key is not taken for a public one', () => {
  expect(parsePublicKey(testKeys('master').privatePem)).toBeUndefined();
});

test('a key pair is made once, kept private, and never replaced', async () => {
  const folder = join(tempFolder(), 'pki');
  const [privatePath, publicPath] = [join(folder, 'minion.pem'), join(folder, 'minion.pub')];
  await Promise.all([ensureKeyPair(folder, 'minion', 2048), ensureKeyPair(folder, 'minion', 2048)]);
  const { publicPem } = readKeyPair(join(folder, 'minion.pem'));
  expect(readFileSync(privatePath, 'utf8')).toMatch(/^-----BEGIN RSA PRIVATE KEY-----/);
  expect([folder, privatePath].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o400]);
  expect(readFileSync(publicPath, 'utf8')).toBe(`${publicPem}\n`);
  rmSync(publicPath);
  await ensureKeyPair(folder, 'minion', 2048);
  expect(readFileSync(publicPath, 'utf8')).toBe(`${publicPem}\n`);
  chmodSync(privatePath, 0o600);
  writeFileSync(privatePath, 'damaged');
  expect(() => readKeyPair(privatePath)).toThrow(`${privatePath} is not an RSA private key`);
});
