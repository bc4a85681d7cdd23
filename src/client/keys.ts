/** What `salt-key` and the wheel share. It works on the key store, and a running master notices by itself. */
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { errorCode } from '../core/errors.js';
import { parsePublicKey, readKeyFile } from '../protocol/crypto/keys.js';
import type { BusEvent } from '../protocol/events/bus.js';
import { ALL_STATES, matching, matchKeys } from '../store/key-match.js';
import type { KeyState, KeyStore } from '../store/key-store.js';
import { dict } from '../value/value.js';

export type KeyChange = 'accept' | 'reject' | 'delete';

/** `local` holds the master's own key files. */
export type KeyGroup = KeyState | 'local';

export const DONE = { accept: 'accepted', reject: 'rejected', delete: 'deleted' } as const;

/** Salt goes by how the word starts. */
const STATES_BY_PREFIX: readonly (readonly [string, readonly KeyState[]])[] = [
  ['acc', ['accepted']],
  ['pre', ['pending']],
  ['un', ['pending']],
  ['rej', ['rejected']],
  ['den', ['denied']],
  ['all', ALL_STATES],
];

/** Returns the IDs in the states that a word such as `accepted` or `all` names, or undefined if it names none. */
export async function keysInState(store: KeyStore, word: string): Promise<Map<KeyGroup, string[]> | undefined> {
  const states = STATES_BY_PREFIX.find(([prefix]) => word.startsWith(prefix))?.[1];
  const report = new Map<KeyGroup, string[]>();
  for (const state of states ?? []) report.set(state, matching(await store.ids(state)));
  return states && report;
}

export async function describeKeys(
  store: KeyStore,
  glob: string | undefined,
  describe: (pem: string) => string,
): Promise<Map<KeyGroup, Map<string, string>>> {
  const report = new Map<KeyGroup, Map<string, string>>();
  for (const [state, ids] of await matchKeys(store, ALL_STATES, glob)) {
    const texts = new Map<string, string>();
    for (const id of ids) {
      const pem = await store.read(state, id);
      if (pem !== undefined) texts.set(id, describe(pem));
    }
    report.set(state, texts);
  }
  return report;
}

/** Returns the names of the master's own key files. */
export async function localKeyNames(pkiDir: string, glob?: string): Promise<string[]> {
  const names = await readdir(pkiDir).catch((error: unknown) => {
    if (errorCode(error) === 'ENOENT') return [];
    throw error;
  });
  return matching(names, glob).filter((name) => /\.(pem|pub)$/.test(name));
}

/** Does what `describeKeys` does, with the master's own files first. `describe` sees private keys too. */
export async function describeAllKeys(
  store: KeyStore,
  pkiDir: string,
  glob: string | undefined,
  describe: (pem: string) => string,
): Promise<Map<KeyGroup, Map<string, string>>> {
  const local = new Map<string, string>();
  for (const name of await localKeyNames(pkiDir, glob)) {
    const pem = await readKeyFile(join(pkiDir, name));
    if (pem !== undefined) local.set(name, describe(pem));
  }
  const minions = await describeKeys(store, glob, describe);
  return local.size > 0 ? new Map([['local', local], ...minions]) : minions;
}

/** Returns the reason if the key could not be changed. `audit` is given the key that was. */
export async function changeKey(
  store: KeyStore,
  change: KeyChange,
  state: KeyState,
  id: string,
  audit: (pem: string | undefined) => void,
): Promise<string | undefined> {
  const gone = 'something else has changed it meanwhile';
  if (change === 'delete') {
    // A key that cannot be read can still be deleted.
    const old = await store.read(state, id).catch(() => undefined);
    if (!(await store.remove(state, id))) return gone;
    audit(old);
    return undefined;
  }
  const pem = await store.read(state, id);
  if (pem === undefined) return gone;
  if (change === 'accept' && !parsePublicKey(pem)) return 'it is not an RSA public key of 2048 bits or more';
  if (!(await store.move(id, state, DONE[change]))) return gone;
  audit(pem);
  await keepOnly(store, DONE[change], id);
  return undefined;
}

/** An ID is accepted, pending or rejected, and never two of these. */
export async function keepOnly(store: KeyStore, state: KeyState, id: string): Promise<void> {
  for (const other of ['accepted', 'pending', 'rejected'] as const) if (other !== state) await store.remove(other, id);
}

export function keyEvent(change: KeyChange, id: string): BusEvent {
  return { tag: 'salt/key', data: dict({ result: true, act: change, id }) };
}
