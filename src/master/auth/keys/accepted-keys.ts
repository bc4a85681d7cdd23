import { KeyedQueue } from '../../../core/keyed-queue.js';
import type { Logger } from '../../../core/logger.js';
import { normalisePem } from '../../../protocol/crypto/keys.js';
import type { KeyStore } from '../../../store/key-store.js';
import { compareText } from '../../../value/compare.js';

/** The minions whose keys are accepted right now. The set follows the key store, whoever changes that. */
export type AcceptedMinions = Pick<AcceptedKeys, 'has' | 'ids' | 'onRevoked'>;

/** The master's view of the accepted keys. It notices when one goes, whoever removes it. */
export class AcceptedKeys {
  /** A key's text is here once its minion has signed in, which is when a change to it starts to matter. */
  readonly #keys = new Map<string, string | undefined>();
  readonly #listeners: ((id: string) => void)[] = [];
  readonly #keyedQueue = new KeyedQueue();
  #sorted: readonly string[] | undefined;

  private constructor(
    private readonly store: KeyStore,
    private readonly log: Logger,
  ) {}

  static async load(store: KeyStore, log: Logger): Promise<AcceptedKeys> {
    const accepted = new AcceptedKeys(store, log);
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

  /** Calls back once a minion's key is deleted, rejected or replaced. */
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
      this.#record(id, pem);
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
      if (pem === undefined || this.#keys.get(id) !== undefined) return this.#record(id, pem);
      // The file may be only half written, so its text is not remembered yet.
      if (!this.has(id)) this.#sorted = undefined;
      this.#keys.set(id, undefined);
    });
  }

  async #stored(id: string): Promise<string | undefined> {
    const text = await this.store.read('accepted', id);
    return text === undefined ? undefined : normalisePem(text);
  }

  #record(id: string, pem: string | undefined): void {
    const known = this.#keys.get(id);
    if (this.has(id) && (pem === undefined || (known !== undefined && known !== pem))) {
      this.#keys.delete(id);
      this.#sorted = undefined;
      this.log.child({ minion: id }).info(`The key of ${id} is no longer accepted.`);
      for (const listener of this.#listeners) listener(id);
    }
    if (pem === undefined) return;
    if (!this.has(id)) this.#sorted = undefined;
    this.#keys.set(id, pem);
  }
}
