/** A chain is the keys that a master or minion has had, oldest first, each signed by the one before it. */

import { sign, verify } from 'node:crypto';
import { ArgumentError } from '../../core/errors.js';
import { list, record, type Shape, type TypeOf, text } from '../../value/shape.js';
import type { Value } from '../../value/value.js';
import { type KeyPair, parsePublicKey } from './keys.js';

/** The signature is in base64, and the first key's is empty. */
const link = record({ pem: text, signature: text });
export type KeyLink = TypeOf<typeof link>;
export const KEY_CHAIN: Shape<readonly KeyLink[]> = list(link);

/** A peer's chain that is absent or malformed reads as empty, and so proves nothing. */
export function readChain(field: Value | undefined): readonly KeyLink[] {
  try {
    return field === undefined ? [] : KEY_CHAIN.read(field, 'The chain');
  } catch (error) {
    if (error instanceof ArgumentError) return [];
    throw error;
  }
}

/** Whose keys they are. It is signed too, so that no chain can pass for another's. */
export type KeyOwner = 'master' | `minion ${string}`;

function statement(owner: KeyOwner, pem: string): Buffer {
  return Buffer.from(`saltpan key rotation 1\n${owner}\n${pem}`);
}

/** Returns the link by which `present` names its successor. */
export function nextLink(owner: KeyOwner, present: KeyPair, pem: string): KeyLink {
  return { pem, signature: sign('sha256', statement(owner, pem), present.privateKey).toString('base64') };
}

/** Returns the last key of the chain that is trusted, and those that follow from it up to the first bad signature. */
export function keysFrom(owner: KeyOwner, chain: readonly KeyLink[], isTrusted: (pem: string) => boolean): string[] {
  const start = chain.findLastIndex(({ pem }) => isTrusted(pem));
  const keys: string[] = [];
  for (const { pem, signature } of start < 0 ? [] : chain.slice(start)) {
    const previous = keys.at(-1);
    if (previous !== undefined) {
      const key = parsePublicKey(previous);
      if (!key || !verify('sha256', statement(owner, pem), key, Buffer.from(signature, 'base64'))) break;
    }
    keys.push(pem);
  }
  return keys;
}
