/**
 * A join token is `saltpan1.<ID>.<fingerprint>.<secret>`. Its whole text is the seed of an Ed25519 key. The master keeps
 * the public half, and a minion signs its own ID and key with the private one.
 */

import { createHash, createPrivateKey, createPublicKey, type KeyObject, randomBytes, sign, verify } from 'node:crypto';
import { fingerprint } from './keys.js';

/** These bytes wrap an Ed25519 seed as PKCS #8. */
const SEED_HEADER = Buffer.from('302e020100300506032b657004220420', 'hex');
const TOKEN_ID = /^j[0-9a-f]{11}$/;
/** A token that has lost or gained a character in a copy is nearly as secret, so no length is required. */
const SECRET_IN_TEXT = /(saltpan1\.j\w{1,32}\.)[\w-]+\.[\w-]+/g;

/** Why a master did not honour a token, by the word that it sends. Each completes "The join token". */
export const JOIN_FAULTS = Object.freeze({
  unknown: "is not known to the master: it is mistyped, another master's, or long expired",
  mistyped: 'is mistyped: its secret is wrong',
  revoked: 'has been revoked',
  expired: 'has expired',
  'other-id': "is not for this minion's ID",
  'used-up': 'has no uses left',
  deleted: 'has admitted this key before, and the key was deleted since',
});
export type JoinFault = keyof typeof JOIN_FAULTS;

/** What a sign-in carries in the token's place. */
export interface JoinProof {
  readonly id: string;
  readonly signature: string;
}

export function newJoinToken(masterPem: string): { token: string; id: string; publicKey: string } {
  const id = `j${randomBytes(6).toString('hex').slice(1)}`;
  const token = ['saltpan1', id, shortFingerprint(masterPem), randomBytes(24).toString('base64url')].join('.');
  return { token, id, publicKey: createPublicKey(keyOf(token)).export({ format: 'jwk' }).x ?? '' };
}

/** Returns the public ID in a token, or in the ID alone. It is empty for any other text, which may be a secret. */
export function joinTokenId(token: string): string {
  const parts = token.trim().split('.');
  return parts.slice(0, 2).find((part) => TOKEN_ID.test(part)) ?? '';
}

/** Returns whether the token was made by the master that has this key. */
export function namesMaster(token: string, masterPem: string): boolean {
  return token.trim().split('.')[2] === shortFingerprint(masterPem);
}

export function proveJoinToken(token: string, minion: string, pem: string): JoinProof {
  return { id: joinTokenId(token), signature: sign(null, statement(minion, pem), keyOf(token)).toString('base64') };
}

export function verifyJoinProof(publicKey: string, { signature }: JoinProof, minion: string, pem: string): boolean {
  const key = createPublicKey({ key: { kty: 'OKP', crv: 'Ed25519', x: publicKey }, format: 'jwk' });
  return verify(null, statement(minion, pem), key, Buffer.from(signature, 'base64'));
}

/** Leaves only the public ID of each token in the text. */
export function withoutJoinTokens(text: string): string {
  return text.replace(SECRET_IN_TEXT, '$1REDACTED');
}

function shortFingerprint(pem: string): string {
  return Buffer.from(fingerprint(pem).replaceAll(':', ''), 'hex').toString('base64url');
}

function keyOf(token: string): KeyObject {
  const seed = createHash('sha256').update(token.trim()).digest();
  return createPrivateKey({ key: Buffer.concat([SEED_HEADER, seed]), format: 'der', type: 'pkcs8' });
}

function statement(minion: string, pem: string): Buffer {
  return Buffer.from(`saltpan join 1\n${minion}\n${pem}`);
}
