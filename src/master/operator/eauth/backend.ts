import { hexDigest, sameSecret } from '../../../tree/render/digests.js';

/** Checks a password. Returns the user's groups, or undefined if it is wrong. Throws if it cannot tell. */
export type Backend = (username: string, password: string) => Promise<readonly string[] | undefined>;

/** Takes the same time wherever the two differ, and whatever their lengths. */
export function sameText(expected: string, given: string): boolean {
  return sameSecret(hexDigest(expected, 'sha256'), Buffer.from(hexDigest(given, 'sha256')));
}
