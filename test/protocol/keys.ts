import { generateKeyPairSync } from 'node:crypto';

const made = new Map();

/** One RSA key pair for each name in a test run, because making one is slow. */
export function testKeys(name: 'master' | 'minion' | 'other') {
  if (!made.has(name)) {
    const { privateKey, publicKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
    const publicPem = publicKey.export({ type: 'spki', format: 'pem' }).trim();
    made.set(name, {
      privateKey,
      publicKey,
      publicPem,
      privatePem: privateKey.export({ type: 'pkcs1', format: 'pem' }),
    });
  }
  return made.get(name);
}
