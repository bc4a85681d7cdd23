import { KeyedQueue } from '../../../core/keyed-queue.js';
import type { Logger } from '../../../core/logger.js';
import { normalisePem } from '../../../protocol/crypto/keys.js';
import type { KeyStore } from '../../../store/key-store.js';
import { type KeyHistory, keyDigestOf } from '../../../store/tables/key-history.js';
import { compareText } from '../../../value/compare.js';

/** The minions whose keys are accepted right now. The set follows the key store, whoever changes that. */
export type AcceptedMinions = Pick<AcceptedKeys, 'has' | 'ids' | 'onRevoked'>;

/** The master's view of the accepted keys. It notices when one goes, whoever removes it. */
export class AcceptedKeys {
  /** A key's text is here once its minion has signed in, which is when a change to it starts to matter. */
  readonly #keys = new Map<string, string | undefined>();
  readonly #listeners: ((id: string) => void)[] = [];
  readonly #goneListeners: ((id: string) => void)[] = [];
  readonly #keyedQueue = new KeyedQueue();
  #sorted: readonly string[] | undefined;

  private constructor(
    private readonly store: KeyStore,
    private readonly history: KeyHistory,
    private readonly log: Logger,
  ) {}

  static async load(store: KeyStore, history: KeyHistory, log: Logger): Promise<AcceptedKeys> {
    const accepted = new AcceptedKeys(store, history, log);
    for (const id of await store.ids('accepted')) accepted.#keys.set(id, undefined);
    return accepted;
  }

  has(id: string): boolean {
    return this.#keys.has(id);
  }

  /** Returns the IDs sorted, in the same array until something changes. */
  ids(): readonly string[] {
    this.#sorted ??= [...this.#keys.keys()].sort(compareText);
    return this.#sorted;
  }

  /** Calls back once a key stops being accepted: as `onRevoked` does, and also when its minion has rotated it. */
  onKeyGone(listener: (id: string) => void): void {
    this.#goneListeners.push(listener);
  }

  /** Calls back once a minion's key is deleted, rejected, or replaced by one that may be another machine's. */
  onRevoked(listener: (id: string) => void): void {
    this.#listeners.push(listener);
  }

  /** Returns whether this key, once given by `read` or `accept`, is still the accepted one. */
  holds(id: string, pem: string): boolean {
    return this.#keys.get(id) === pem;
  }

  /** Returns the accepted key as the store has it now. */
  read(id: string): Promise<string | undefined> {
    return this.#keyedQueue.run(id, async () => {
      const pem = await this.#stored(id);
      await this.#update(id, pem);
      return pem;
    });
  }

  /** Returns false if another master has meanwhile filed another key for this ID. */
  acceptFirst(id: string, pem: string): Promise<boolean> {
    return this.#keyedQueue.run(id, async () => {
      const first = await this.store.writeFirst('accepted', id, pem);
      if (first) this.#record(id, pem);
      return first;
    });
  }

  accept(id: string, pem: string): Promise<void> {
    return this.#keyedQueue.run(id, async () => {
      await this.store.write('accepted', id, pem);
      this.#record(id, pem);
    });
  }

  /** Replaces a key by one that it has vouched for. Returns false if it is no longer the accepted one. */
  rotate(id: string, former: string, pem: string): Promise<boolean> {
    return this.#keyedQueue.run(id, async () => {
      // This goes first, as it is how each master tells the change from a new machine's key.
      await this.history.addRotation(id, keyDigestOf(former), keyDigestOf(pem));
      const replaced = await this.store.replace(id, former, pem);
      if (replaced) await this.#update(id, pem);
      return replaced;
    });
  }

  follow(signal: AbortSignal): Promise<void> {
    const failed = (error: unknown): void => this.log.error('The accepted keys could not be read.', error);
    return this.store.watchAccepted((id) => (id ? this.#review(id) : this.#reviewAll()).catch(failed), signal);
  }

  async #reviewAll(): Promise<void> {
    const listed = new Set(await this.store.ids('accepted'));
    const gone = this.ids().filter((id) => !listed.has(id));
    const added = [...listed].filter((id) => !this.has(id));
    for (const id of [...gone, ...added]) await this.#review(id);
  }

  #review(id: string): Promise<void> {
    return this.#keyedQueue.run(id, async () => {
      const pem = await this.#stored(id);
      if (pem === undefined || this.#keys.get(id) !== undefined) return this.#update(id, pem);
      // The file may be only half written, so its text is not remembered yet.
      if (!this.has(id)) this.#sorted = undefined;
      this.#keys.set(id, undefined);
    });
  }

  async #stored(id: string): Promise<string | undefined> {
    const text = await this.store.read('accepted', id);
    return text === undefined ? undefined : normalisePem(text);
  }

  async #update(id: string, pem: string | undefined): Promise<void> {
    const known = this.#keys.get(id);
    if (known && pem && known !== pem && (await this.history.wasRotated(id, keyDigestOf(known), keyDigestOf(pem)))) {
      this.#keys.set(id, pem);
      for (const listener of this.#goneListeners) listener(id);
    } else this.#record(id, pem);
  }

  #record(id: string, pem: string | undefined): void {
    const known = this.#keys.get(id);
    if (this.has(id) && (pem === undefined || (known !== undefined && known !== pem))) {
      this.#keys.delete(id);
      this.#sorted = undefined;
      this.log.child({ minion: id }).info(`The key of ${id} is no longer accepted.`);
      for (const listener of [...this.#listeners, ...this.#goneListeners]) listener(id);
    }
    if (pem === undefined) return;
    if (!this.has(id)) this.#sorted = undefined;
    this.#keys.set(id, pem);
  }
}
