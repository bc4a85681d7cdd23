import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Opts } from '../../config/opts.js';
import { Backoff } from '../../core/backoff.js';
import { messageOf, RefusedError } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import type { Acknowledgement } from '../../protocol/extensions.js';
import { LARGE_REQUEST_BYTES } from '../../protocol/transport.js';
import { str } from '../../value/repr.js';
import { type Dict, dict } from '../../value/value.js';
import type { Channel } from '../link/channel.js';
import { ReturnSender } from '../link/return-sender.js';
import { HeldResults } from './held-results.js';
import { failureOf } from './job.js';
import { decodeResult, encodeNotice, type Result, ResultFiles } from './result-files.js';
import { keepUnsent } from './unsent-results.js';

const MIB = 1024 * 1024;
/** At most this many results are in flight to one master. Large ones have their own count, so they hold up no small one. */
const MAX_SENDING = Object.freeze({ small: 8, large: 4 });

type SizeClass = keyof typeof MAX_SENDING;

/** A connected master. */
interface Recipient {
  /** Says whether this master takes results meant for the named master. */
  serves(master: string): boolean;
  readonly channel: Channel;
  /** The outbox calls this when the master says that kept jobs wait. */
  onMore(): void;
}

interface Entry {
  readonly master: string;
  readonly size: number;
  readonly sizeClass: SizeClass;
  readonly sender: ReturnSender;
  /** This short failure is sent in place of a result that the master will never take. */
  notice?: Dict;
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
  /** Each class is its own queue, so that finding a large result to send does not walk past every small one. */
  readonly #entries: Record<SizeClass, Map<string, Entry>> = { small: new Map(), large: new Map() };
  /** Each connected master has a count of the results in flight to it. */
  readonly #recipients = new Map<Recipient, Record<SizeClass, number>>();
  readonly #files: ResultFiles;
  readonly #held: HeldResults;
  readonly #capacity: number;
  #size = 0;
  /** Files are flushed one at a time, since a flood of flushes would hold up the journal and the deliveries. */
  #lastFlush: Promise<void> = Promise.resolve();
  #closed = false;

  private constructor(
    private readonly opts: Opts,
    private readonly log: Logger,
    private readonly onSettled: (jid: string) => Promise<void>,
  ) {
    this.#files = new ResultFiles(opts);
    this.#held = new HeldResults(this.#files, log);
    this.#capacity = opts.get('outbox_max_size') * MIB;
  }

  /** `onSettled` is awaited between a result's acknowledgement and the removal of its file. */
  static async open(opts: Opts, log: Logger, onSettled: (jid: string) => Promise<void>): Promise<Outbox> {
    const outbox = new Outbox(opts, log, onSettled);
    for (const jid of await outbox.#files.list()) await outbox.collect(jid);
    return outbox;
  }

  get count(): number {
    return this.#entries.small.size + this.#entries.large.size;
  }

  has(jid: string): boolean {
    return this.#entries.small.has(jid) || this.hasLarge(jid);
  }

  /** Says whether the job has a result that may take long to reach its master. */
  hasLarge(jid: string): boolean {
    return this.#entries.large.has(jid);
  }

  add(jid: string, result: Result): void {
    this.addEncoded(jid, result.master, this.#files.encode(result), false);
  }

  /**
   * Sends a refusal from memory, since the journal has it. A file for each would hold up real results during a flood,
   * and no notice that the job ran may take its place.
   */
  addRefusal(jid: string, result: Result): void {
    if (this.#closed || this.has(jid)) return;
    const unsaved = this.#files.encode(result);
    const sender = new ReturnSender(jid, unsaved.length);
    this.#entries.small.set(jid, { master: result.master, size: 0, sizeClass: 'small', sender, unsaved });
    this.#sendDue();
  }

  /** `saved` says that a job process has already written the file. */
  addEncoded(jid: string, master: string, encoded: Buffer, saved: boolean): void {
    if (this.#closed || this.has(jid)) return;
    const kept = this.#size + encoded.length <= this.#capacity ? encoded : this.#noticeFor(jid, encoded);
    const sizeClass = encoded.length > LARGE_REQUEST_BYTES ? 'large' : 'small';
    const entry: Entry = {
      master,
      size: kept.length,
      sizeClass,
      sender: new ReturnSender(jid, encoded.length),
      fresh: encoded,
    };
    if (!saved || kept !== encoded) entry.saving = this.#save(jid, entry, kept);
    else this.#held.hold(jid, kept);
    this.#entries[sizeClass].set(jid, entry);
    this.#size += entry.size;
    this.#sendDue();
    // What cannot go at once is read back from the disk when it can.
    entry.fresh = undefined;
  }

  /** Takes in the file that a job left, and gives its result if there was a usable one. */
  async collect(jid: string): Promise<Dict | undefined> {
    const encoded = await this.#files.read(jid);
    const result = encoded && decodeResult(encoded);
    if (encoded && result) this.addEncoded(jid, result.master, encoded, true);
    else if (encoded) await this.#setAside(jid);
    return result?.fields;
  }

  /** Sends this master what it is owed, now and until the returned function is called. */
  attach(recipient: Recipient): () => void {
    this.#recipients.set(recipient, { small: 0, large: 0 });
    for (const entry of this.#all()) this.#cancelPause(entry);
    this.#sendDue();
    return () => this.#recipients.delete(recipient);
  }

  async close(): Promise<void> {
    this.#closed = true;
    const entries = this.#all();
    await Promise.all(entries.flatMap(({ saving, sending }) => [saving, sending]));
    for (const entry of entries) this.#cancelPause(entry);
    await this.#lastFlush;
    await this.#held.close();
  }

  #all(): Entry[] {
    return [...this.#entries.small.values(), ...this.#entries.large.values()];
  }

  async #setAside(jid: string): Promise<void> {
    const path = await this.#files.setAside(jid);
    this.log
      .child({ jid })
      .error(
        `A result cannot be read, and was moved to ${path}. It is damaged, or from a later release. ` +
          `Job ${jid} did run, and is not run again: check what it did, and then remove that file.`,
      );
  }

  #noticeFor(jid: string, encoded: Buffer): Buffer {
    const result = decodeResult(encoded);
    this.log.child({ jid }).warn(`The outbox has no room for the result of job ${jid}, so it gets only one try.`);
    const message = `The job ran, but the master was away and its result did not fit in the minion's 'outbox_max_size'.`;
    return result ? encodeNotice(result, message) : encoded;
  }

  /** The file is written after the first try has left, so that the result does not wait for the disk. */
  async #save(jid: string, entry: Entry, encoded: Buffer): Promise<void> {
    entry.unsaved = encoded;
    await nextTurn();
    try {
      this.#files.writeUnflushed(jid, encoded);
    } catch (error) {
      return this.log.child({ jid }).error(`The result of job ${jid} is held only in memory`, error);
    }
    this.#held.hold(jid, encoded);
    entry.unsaved = undefined;
    this.#lastFlush = this.#lastFlush
      .then(() => (this.has(jid) ? this.#files.flush(jid) : undefined))
      .catch((error) => this.log.child({ jid }).error(`Cannot flush the result of job ${jid} to disk`, error));
  }

  #cancelPause(entry: Entry): void {
    clearTimeout(entry.retryTimer);
    entry.retryTimer = undefined;
  }

  #sendDue(): void {
    if (this.#closed) return;
    for (const [recipient, load] of this.#recipients) {
      for (const sizeClass of ['small', 'large'] as const) {
        for (const [jid, entry] of this.#entries[sizeClass]) {
          if (load[sizeClass] >= MAX_SENDING[sizeClass]) break;
          if (entry.sending || entry.retryTimer || !recipient.serves(entry.master)) continue;
          load[sizeClass]++;
          entry.sending = this.#deliver(jid, entry, recipient).finally(() => {
            load[sizeClass]--;
            entry.sending = undefined;
            this.#sendDue();
          });
        }
      }
    }
  }

  async #deliver(jid: string, entry: Entry, recipient: Recipient): Promise<void> {
    try {
      const { outcome, reason = 'it gave no reason', more } = await this.#send(jid, entry, recipient.channel);
      if (more) recipient.onMore();
      if (outcome === 'failed') return this.#postpone(jid, entry, reason);
      if (outcome === 'stored') this.log.child({ jid }).at('info')?.(`Returned the result of job ${jid}`);
      if (outcome === 'refused')
        this.log.child({ jid }).error(`The result of job ${jid} cannot be delivered: ${reason}`);
    } catch (error) {
      return this.#postpone(jid, entry, messageOf(error));
    }
    await Promise.all([entry.saving, this.onSettled(jid)]);
    await this.#held.release(jid);
    await this.#files
      .remove(jid)
      .catch((error) => this.log.child({ jid }).error(`Cannot remove the result of job ${jid}`, error));
    this.#entries[entry.sizeClass].delete(jid);
    this.#size -= entry.size;
  }

  async #send(jid: string, entry: Entry, channel: Channel): Promise<Acknowledgement> {
    if (entry.notice) return new ReturnSender(jid, 0).send(channel, entry.notice);
    const encoded = entry.fresh ?? entry.unsaved ?? (await this.#files.read(jid)) ?? this.#held.read(jid);
    const result = encoded && decodeResult(encoded);
    if (!result) {
      const loss = `The job ran, but the file with its result was ${encoded ? 'damaged' : 'removed'} on the minion.`;
      entry.notice = failureOf(dict({ jid }), loss);
      await this.#held.release(jid);
      if (encoded) await this.#setAside(jid);
      else this.log.child({ jid }).error(`${loss} (${jid})`);
      return this.#send(jid, entry, channel);
    }
    const { held } = entry.sender;
    try {
      return await entry.sender.send(channel, result.fields);
    } catch (error) {
      // A link that is often cut still carries the result, and long pauses would only slow it.
      if (entry.sender.held > held) entry.backoff?.reset();
      if (!(error instanceof RefusedError)) throw error;
      await entry.saving;
      const onDisk = !entry.unsaved && entry.size === encoded.length;
      entry.notice = keepUnsent(this.opts, result.fields, error.message, onDisk ? this.#files.pathOf(jid) : undefined);
      this.log.child({ jid }).error(`${str(entry.notice.get('return') ?? null)} (${jid})`);
      return this.#send(jid, entry, channel);
    }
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
