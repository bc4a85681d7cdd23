import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from '../../core/logger.js';
import type { KeyStore } from '../../store/key-store.js';
import { type KeyHistory, keyDigestOf } from '../../store/tables/key-history.js';

/** Strangers can cause a probe, and on zeromq every minion has to read it. */
const PROBE_GAP_MS = 2000;
const ANSWER_MS = 30_000;
/** An operator waits this long for a minion that seems to be connected, as one that was just wiped still can. */
const CONFIRM_MS = 5000;

interface DenialParts {
  readonly log: Logger;
  readonly history: KeyHistory;
  readonly keyStore: KeyStore;
  readonly presence: { status(id: string): 'connected' | 'gone' | 'unknown' };
  readonly probes: { askIfAlive(ids: readonly string[], onAnswer: (id: string) => void): () => void };
}

/** Returns the minions that have been silent since a denial, while both keys are still on file. */
export async function deniedMinions(history: KeyHistory, keyStore: KeyStore): Promise<string[]> {
  const ids: string[] = [];
  for (const { id, accepted } of await history.denials()) {
    const [pem, denied] = [await keyStore.read('accepted', id), await keyStore.read('denied', id)];
    if (pem !== undefined && denied !== undefined && keyDigestOf(pem) === accepted) ids.push(id);
  }
  return ids;
}

/**
 * Tells a reinstalled minion from a stranger who uses its ID. A denial stands only until the holder of the accepted key
 * is heard from, and that minion is asked at once, as it may be idle.
 */
export class Denials {
  readonly #standing = new Set<string>();
  readonly #unasked = new Set<string>();
  #pausing = false;

  constructor(private readonly parts: DenialParts) {}

  /** Returns the denied minions. A stranger can renew a denial at any rate, so each is first given time to answer. */
  async confirmed(): Promise<string[]> {
    const denied = new Set(await deniedMinions(this.parts.history, this.parts.keyStore));
    const awaited = new Set(this.#reachable(denied));
    if (awaited.size === 0) return [...denied];
    const answered = new AbortController();
    const stopListening = this.parts.probes.askIfAlive([...awaited], (id) => {
      this.heardFrom(id, true);
      denied.delete(id);
      if (awaited.delete(id) && awaited.size === 0) answered.abort();
    });
    await sleep(CONFIRM_MS, undefined, { signal: answered.signal, ref: false }).catch(() => {});
    stopListening();
    return [...denied];
  }

  /** A denial that cannot be stored is still a denial, so this only logs its failure. */
  async note(id: string, acceptedPem: string): Promise<void> {
    await this.parts.history
      .addDenial({ id, accepted: keyDigestOf(acceptedPem) })
      .catch((error) => this.#failed(id, error));
    this.#standing.add(id);
    this.#unasked.add(id);
    if (!this.#pausing) this.#ask();
  }

  /** With `inStore` the store is asked too, as another master or an earlier run may have made the denial. */
  heardFrom(id: string, inStore: boolean): void {
    if (this.#standing.delete(id) || inStore) this.parts.history.removeDenial(id).catch((e) => this.#failed(id, e));
  }

  #ask(): void {
    this.#pausing = this.#unasked.size > 0;
    if (!this.#pausing) return;
    const stopListening = this.parts.probes.askIfAlive(this.#reachable(this.#unasked), (id) =>
      this.heardFrom(id, false),
    );
    this.#unasked.clear();
    setTimeout(stopListening, ANSWER_MS).unref();
    setTimeout(() => this.#ask(), PROBE_GAP_MS).unref();
  }

  #reachable(ids: Iterable<string>): string[] {
    return [...ids].filter((id) => this.parts.presence.status(id) !== 'gone');
  }

  #failed(id: string, error: unknown): void {
    this.parts.log.child({ minion: id }).error(`Cannot record whether ${id} is being denied.`, error);
  }
}
