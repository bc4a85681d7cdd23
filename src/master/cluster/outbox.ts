import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from '../../core/logger.js';
import type { BusEvent } from '../../protocol/events/bus.js';
import type { Messages } from '../../store/postgres/messages.js';
import type { Statement } from '../../store/tables/table.js';
import type { Value } from '../../value/value.js';
import { type ClusterMessage, writeBundle, writeMessage } from './message.js';

const MOST_BYTES = 64 * 1024 * 1024;
const MOST_MESSAGES = 100_000;
const RETRY_MS = 500;

interface QueuedMessage {
  readonly bytes: Buffer;
  readonly at: number;
  readonly settle: (posted: boolean) => void;
}

/** Posts this master's messages in order, and holds them, within a bound, while the database is away. */
export class ClusterOutbox {
  #queue: QueuedMessage[] = [];
  #bytes = 0;
  #bundles = 0;
  #dropping = false;
  #closing = false;
  #posting: Promise<void> | undefined;
  #lastSent: Promise<boolean> | undefined;

  constructor(
    private readonly messages: Messages,
    private readonly log: Logger,
  ) {}

  /** Returns false if the first attempt fails, though the message is tried again. It never rejects. */
  send(message: ClusterMessage, payload: Value = null): Promise<boolean> {
    if (this.#bytes >= MOST_BYTES || this.#queue.length >= MOST_MESSAGES) {
      if (!this.#dropping) this.log.error('Too many messages wait for the other masters, so new ones are dropped.');
      this.#dropping = true;
      return Promise.resolve(false);
    }
    const bytes = writeMessage(message, payload);
    this.#bytes += bytes.length;
    this.#posting ??= this.#postAll();
    this.#lastSent = new Promise((settle) => this.#queue.push({ bytes, at: performance.now(), settle }));
    return this.#lastSent;
  }

  /** Returns the statement that posts a result's event in the result's own commit, once earlier messages have gone. */
  async announcement(jid: string, id: string, { tag, data }: BusEvent): Promise<Statement> {
    const messages = [writeMessage({ kind: 'returned', jid, id }, null), writeMessage({ kind: 'event', tag }, data)];
    await this.#lastSent;
    return this.messages.announcement(jid, id, writeBundle(messages.map((bytes) => [bytes, 0])));
  }

  /** The queued messages get one more try. */
  async close(): Promise<void> {
    this.#closing = true;
    await this.#posting;
  }

  async #postAll(): Promise<void> {
    await nextTurn();
    while (this.#queue.length > 0) {
      const bundle = this.#queue;
      [this.#queue, this.#bytes, this.#dropping] = [[], 0, false];
      await this.#post(bundle);
    }
    this.#posting = undefined;
  }

  async #post(bundle: readonly QueuedMessage[]): Promise<void> {
    const [number, made] = [++this.#bundles, performance.now()];
    const body = writeBundle(bundle.map(({ bytes, at }) => [bytes, made - at]));
    for (;;) {
      // The heartbeat logs the outage.
      const posted = await this.messages.post(number, body, performance.now() - made).then(
        () => true,
        () => false,
      );
      for (const { settle } of posted ? bundle : [...bundle, ...this.#queue]) settle(posted);
      if (posted || this.#closing) return;
      await sleep(RETRY_MS);
    }
  }
}
