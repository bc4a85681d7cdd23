import type { Opts } from '../../config/opts.js';
import { messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import type { Acknowledgement } from '../../protocol/extensions.js';
import type { Dict } from '../../value/value.js';
import { Backoff } from '../link/backoff.js';
import { decodeResult, encodeNotice, type Result, ResultFiles } from './result-files.js';

const MIB = 1024 * 1024;
/** At most this many results are in flight to one master. */
const MAX_SENDING = 8;

/** A connected master. */
interface Recipient {
  /** Says whether this master takes results meant for the named master. */
  serves(master: string): boolean;
  send(fields: Dict): Promise<Acknowledgement>;
}

interface Entry {
  readonly master: string;
  readonly size: number;
  /** These bytes are sent on the first try, which need not wait for the disk. */
  fresh?: Buffer;
  /** These bytes stay in memory until the file holds them. */
  unsaved?: Buffer;
  saving?: Promise<void>;
  sending?: Promise<void>;
  retryTimer?: NodeJS.Timeout;
  backoff?: Backoff;
}

/** Results that their master has not acknowledged yet. Each is kept on disk and sent until it is. */
export class Outbox {
  readonly #entries = new Map<string, Entry>();
  /** Each connected master has a count of the results in flight to it. */
  readonly #recipients = new Map<Recipient, { sending: number }>();
  readonly #files: ResultFiles;
  readonly #capacity: number;
  #size = 0;
  #closed = false;

  private constructor(
    opts: Opts,
    private readonly log: Logger,
    private readonly onSettled: (jid: string) => Promise<void>,
  ) {
    this.#files = new ResultFiles(opts);
    this.#capacity = opts.get('outbox_max_size') * MIB;
  }

  /** `onSettled` is awaited between a result's acknowledgement and the removal of its file. */
  static async open(opts: Opts, log: Logger, onSettled: (jid: string) => Promise<void>): Promise<Outbox> {
    const outbox = new Outbox(opts, log, onSettled);
    for (const jid of await outbox.#files.list()) await outbox.collect(jid);
    return outbox;
  }

  get count(): number {
    return this.#entries.size;
  }

  has(jid: string): boolean {
    return this.#entries.has(jid);
  }

  add(jid: string, result: Result): void {
    this.addEncoded(jid, result.master, this.#files.encode(result), false);
  }

  /** `saved` says that a job process has already written the file. */
  addEncoded(jid: string, master: string, encoded: Buffer, saved: boolean): void {
    if (this.#closed || this.#entries.has(jid)) return;
    const kept = this.#size + encoded.length <= this.#capacity ? encoded : this.#noticeFor(jid, encoded);
    const entry: Entry = { master, size: kept.length, fresh: encoded };
    if (!saved || kept !== encoded) this.#save(jid, entry, kept);
    this.#entries.set(jid, entry);
    this.#size += entry.size;
    this.#sendDue();
    // What cannot go at once is read back from the disk when it can.
    entry.fresh = undefined;
  }

  /** Takes in the file that a job left, and says whether there was a usable one. */
  async collect(jid: string): Promise<boolean> {
    const encoded = await this.#files.read(jid);
    const result = encoded && decodeResult(encoded);
    if (encoded && result) this.addEncoded(jid, result.master, encoded, true);
    else if (encoded)
      this.log.child({ jid }).error(`A result cannot be read, and was moved to ${await this.#files.setAside(jid)}`);
    return result !== undefined;
  }

  /** Sends this master what it is owed, now and until the returned function is called. */
  attach(recipient: Recipient): () => void {
    this.#recipients.set(recipient, { sending: 0 });
    for (const entry of this.#entries.values()) this.#cancelPause(entry);
    this.#sendDue();
    return () => this.#recipients.delete(recipient);
  }

  async close(): Promise<void> {
    this.#closed = true;
    const entries = [...this.#entries.values()];
    await Promise.all(entries.flatMap(({ saving, sending }) => [saving, sending]));
    for (const entry of entries) this.#cancelPause(entry);
  }

  #noticeFor(jid: string, encoded: Buffer): Buffer {
    const result = decodeResult(encoded);
    this.log.child({ jid }).warn(`The outbox has no room for the result of job ${jid}, so it gets only one try.`);
    const message = `The job ran, but the master was away and its result did not fit in the minion's 'outbox_max_size'.`;
    return result ? encodeNotice(result, message) : encoded;
  }

  #save(jid: string, entry: Entry, encoded: Buffer): void {
    entry.unsaved = encoded;
    entry.saving = this.#files.write(jid, encoded).then(
      () => {
        entry.unsaved = undefined;
      },
      (error) => this.log.child({ jid }).error(`The result of job ${jid} is held only in memory`, error),
    );
  }

  #cancelPause(entry: Entry): void {
    clearTimeout(entry.retryTimer);
    entry.retryTimer = undefined;
  }

  #sendDue(): void {
    if (this.#closed) return;
    for (const [recipient, load] of this.#recipients) {
      for (const [jid, entry] of this.#entries) {
        if (load.sending >= MAX_SENDING) break;
        if (entry.sending || entry.retryTimer || !recipient.serves(entry.master)) continue;
        load.sending++;
        entry.sending = this.#deliver(jid, entry, recipient).finally(() => {
          load.sending--;
          entry.sending = undefined;
          this.#sendDue();
        });
      }
    }
  }

  async #deliver(jid: string, entry: Entry, recipient: Recipient): Promise<void> {
    try {
      const encoded = entry.fresh ?? entry.unsaved ?? (await this.#files.read(jid));
      const result = encoded && decodeResult(encoded);
      const { outcome, reason = 'it gave no reason' } = result
        ? await recipient.send(result.fields)
        : { outcome: 'refused', reason: 'its file was removed or damaged' };
      if (outcome === 'failed') return this.#postpone(jid, entry, reason);
      if (outcome === 'refused')
        this.log.child({ jid }).error(`The result of job ${jid} cannot be delivered: ${reason}`);
    } catch (error) {
      return this.#postpone(jid, entry, messageOf(error));
    }
    await Promise.all([entry.saving, this.onSettled(jid)]);
    await this.#files
      .remove(jid)
      .catch((error) => this.log.child({ jid }).error(`Cannot remove the result of job ${jid}`, error));
    this.#entries.delete(jid);
    this.#size -= entry.size;
  }

  #postpone(jid: string, entry: Entry, reason: string): void {
    const message = `The master has not taken the result of job ${jid}, so it will be sent again: ${reason}`;
    if (entry.backoff || this.#closed) this.log.child({ jid }).debug(message);
    else this.log.child({ jid }).warn(message);
    entry.backoff ??= new Backoff(250, 30_000);
    entry.retryTimer = setTimeout(() => {
      entry.retryTimer = undefined;
      this.#sendDue();
    }, entry.backoff.next());
  }
}
