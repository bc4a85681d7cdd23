import { isPathComponent } from '../core/confine.js';
import { RefusedError } from '../core/errors.js';

/** A `denied` key is one offered under an ID that already had another key, so it can exist beside that one. */
export type KeyState = 'accepted' | 'pending' | 'rejected' | 'denied';

/** Salt's name for each state, both as a folder of `pki_dir` and in `salt-key`'s output. */
export const KEY_FOLDERS: Readonly<Record<KeyState, string>> = Object.freeze({
  accepted: 'minions',
  pending: 'minions_pre',
  rejected: 'minions_rejected',
  denied: 'minions_denied',
});

/** Returns whether a key can be filed under this ID, and the ID shown safely. Hidden files are never keys. */
export function isMinionId(id: string): boolean {
  return isPathComponent(id) && !/^\.|\p{Cc}/u.test(id);
}

export function checkedId(id: string): string {
  if (isMinionId(id)) return id;
  throw new RefusedError(`${JSON.stringify(id)} is not a valid minion ID.`);
}

/** Minions' public keys, as PEM text. Other processes may change them at any time. */
export interface KeyStore {
  /** Returns the IDs in no particular order. */
  ids(state: KeyState): Promise<string[]>;
  read(state: KeyState, id: string): Promise<string | undefined>;
  write(state: KeyState, id: string, pem: string): Promise<void>;
  /**
   * Files the key of an ID that was just seen to have none. Returns false, with nothing written, if another master was
   * quicker.
   */
  writeFirst(state: KeyState, id: string, pem: string): Promise<boolean>;
  /** Replaces an accepted key. Returns false, with nothing written, unless it is still `former`. */
  replace(id: string, former: string, pem: string): Promise<boolean>;
  /** Returns false if there is no such key. */
  move(id: string, from: KeyState, to: KeyState): Promise<boolean>;
  /** Returns false if there is no such key. */
  remove(state: KeyState, id: string): Promise<boolean>;
  /** Reports each ID whose accepted key may have changed, or no ID when any may have, until the signal aborts. */
  watchAccepted(changed: (id?: string) => void, signal: AbortSignal): Promise<void>;
}
