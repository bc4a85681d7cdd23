import type { Logger } from '../../core/logger.js';
import type { KeyStore } from '../../store/key-store.js';
import { type KeyHistory, keyDigestOf } from '../../store/tables/key-history.js';

/** Strangers can cause a probe, and on zeromq every minion has to read it. */
const PROBE_GAP_MS = 2000;
const ANSWER_MS = 30_000;

/** Asks those of the minions that may be connected for a sign of life. Returns the function that stops listening. */
export type AskIfAlive = (ids: readonly string[], onAnswer: (id: string) => void) => () => void;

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

  constructor(
    private readonly history: KeyHistory,
    private readonly log: Logger,
    private readonly askIfAlive: AskIfAlive,
  ) {}

  /** A denial that cannot be stored is still a denial, so this only logs its failure. */
  async note(id: string, acceptedPem: string): Promise<void> {
    await this.history.addDenial({ id, accepted: keyDigestOf(acceptedPem) }).catch((error) => this.#failed(id, error));
    this.#standing.add(id);
    this.#unasked.add(id);
    if (!this.#pausing) this.#ask();
  }

  /** After a sign-in the store is asked too, as another master or an earlier run may have made the denial. */
  heardFrom(id: string, afterSignIn: boolean): void {
    if (this.#standing.delete(id) || afterSignIn) this.history.removeDenial(id).catch((e) => this.#failed(id, e));
  }

  #ask(): void {
    this.#pausing = this.#unasked.size > 0;
    if (!this.#pausing) return;
    const stopListening = this.askIfAlive([...this.#unasked], (id) => this.heardFrom(id, false));
    this.#unasked.clear();
    setTimeout(stopListening, ANSWER_MS).unref();
    setTimeout(() => this.#ask(), PROBE_GAP_MS).unref();
  }

  #failed(id: string, error: unknown): void {
    this.log.child({ minion: id }).error(`Cannot record whether ${id} is being denied.`, error);
  }
}
