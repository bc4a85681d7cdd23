import { createPrivateKey, generateKeyPairSync } from 'node:crypto';
import { chmodSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { loggerTo } from '../../src/core/logger.js';
import {
  checkKeyPair,
  ensureKeyPair,
  newPrivatePem,
  parseKeyPair,
  readKeyPair,
} from '../../src/protocol/crypto/keys.js';
import { makeFolder, removeFolder } from '../support/folders.js';

const [pem, otherPem] = await Promise.all([newPrivatePem(2048), newPrivatePem(2048)]);
const [pub, otherPub] = [pem, otherPem].map((text) => `${parseKeyPair(text, '').publicPem}\n`);

function pki(privatePem: string, publicPem: string) {
  const folder = makeFolder();
  onTestFinished(() => removeFolder(folder));
  const [privatePath, publicPath] = [join(folder, 'minion.pem'), join(folder, 'minion.pub')];
  writeFileSync(privatePath, privatePem, { mode: 0o600 });
  writeFileSync(publicPath, publicPem);
  /** Does what a daemon does as it starts, and returns its warnings. */
  async function start() {
    const logged: string[] = [];
    const log = loggerTo(({ message }) => logged.push(message));
    await ensureKeyPair(folder, 'minion', 2048, log);
    await checkKeyPair(readKeyPair(privatePath), folder, 'minion', log);
    return logged;
  }
  return { folder, privatePath, publicPath, start };
}

const locked = (type: 'pkcs1' | 'pkcs8') =>
  String(createPrivateKey(pem).export({ type, format: 'pem', cipher: 'aes-128-cbc', passphrase: 'secret' }));
const curve = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'pkcs8', format: 'pem' });
/** This character is part of the modulus. */
const changed = pem.slice(0, 130) + (pem[130] === 'A' ? 'B' : 'A') + pem.slice(131);

test.each([
  ['it is empty', ''],
  ['it is cut short', pem.slice(0, 900)],
  ['it is not a key in PEM form', '\0'.repeat(1700)],
  ['it is a public key', pub],
  ['it has a passphrase', locked('pkcs1')],
  ['it has a passphrase', locked('pkcs8')],
  ['its content is damaged, or is another kind of key', String(curve)],
  ['its content is damaged', changed],
])('a private key is refused and left alone if %s', async (fault, text) => {
  const { privatePath, publicPath, start } = pki(text, pub);
  await expect(start()).rejects.toThrow(`${privatePath} is not an RSA private key that can be used: ${fault}. Restore`);
  expect([privatePath, publicPath].map((path) => readFileSync(path, 'utf8'))).toEqual([text, pub]);
});

test('no public key is made from a damaged private key', async () => {
  const { folder, publicPath, start } = pki(changed, pub);
  rmSync(publicPath);
  await expect(start()).rejects.toThrow('its content is damaged. Restore');
  expect(readdirSync(folder)).toEqual(['minion.pem']);
});

test('a lost private key is replaced with a warning, and its public key is kept', async () => {
  const { folder, privatePath, publicPath, start } = pki(pem, pub);
  rmSync(privatePath);
  expect(await start()).toEqual([expect.stringContaining(`${privatePath} was missing, so a new key was made.`)]);
  expect(readFileSync(publicPath, 'utf8').trim()).toBe(readKeyPair(privatePath).publicPem);
  const aside = readdirSync(folder).filter((name) => name.includes('.aside-'));
  expect(aside.map((name) => readFileSync(join(folder, name), 'utf8'))).toEqual([pub]);
});

test.each([
  ['it is another key', otherPub],
  ['it is empty', ''],
  ['it is cut short', pub.slice(0, 200)],
])('a public key is named, and made again once it is moved away, if %s', async (fault, text) => {
  const { privatePath, publicPath, start } = pki(pem, text);
  expect(await start()).toEqual([expect.stringContaining(`is not the public half of ${privatePath}: ${fault}.`)]);
  expect(readFileSync(publicPath, 'utf8')).toBe(text);
  renameSync(publicPath, `${publicPath}.old`);
  expect(await start()).toEqual([]);
  expect(readFileSync(publicPath, 'utf8')).toBe(pub);
});

test('a byte order mark and CRLF do no harm', async () => {
  const fromWindows = (text: string) => `\ufeff${text.replaceAll('\n', '\r\n')}`;
  expect(await pki(fromWindows(pem), fromWindows(pub)).start()).toEqual([]);
});

test('a private key that all can read, and a folder in its place, are named', async () => {
  const { folder, privatePath, start } = pki(pem, pub);
  chmodSync(folder, 0o755);
  chmodSync(privatePath, 0o644);
  expect(await start()).toEqual([expect.stringContaining(`Run: chmod 400 ${privatePath}`)]);
  rmSync(privatePath);
  mkdirSync(privatePath);
  await expect(start()).rejects.toThrow(`Cannot read the key ${privatePath}: it is a folder.`);
});
