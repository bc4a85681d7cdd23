import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import type { Logger } from '../../core/logger.js';
import { LossWatch } from '../../core/loss-watch.js';
import type { ResultFiles } from './result-files.js';

/** Results beyond these limits are not held, and are lost if their files are removed. */
const MOST_HELD = 2000;
/** Jobs need most of the descriptors, of which the minion may have only 1,024. */
const MOST_LARGE = 100;
/** A result of up to this size is held in memory, and takes no descriptor. */
const SMALL_BYTES = 4096;

interface Held {
  /** This is the open file or, if it is small or could not be opened, its bytes. */
  source: number | Buffer;
  writing?: Promise<void>;
}

/** Holds on to waiting results, so that one whose file is removed can still be read, and is written again. */
export class HeldResults {
  readonly #held = new Map<string, Held>();
  readonly #large = new Set<string>();
  readonly #losses: LossWatch;

  constructor(
    private readonly files: ResultFiles,
    log: Logger,
  ) {
    this.#losses = new LossWatch(log);
  }

  /** The job's file has just been written with these bytes. */
  hold(jid: string, encoded: Buffer): void {
    const large = encoded.length > SMALL_BYTES;
    if (this.#held.size >= MOST_HELD || (large && this.#large.size >= MOST_LARGE)) return;
    if (large) this.#large.add(jid);
    const path = this.files.pathOf(jid);
    const held: Held = { source: sourceOf(path, encoded) };
    this.#held.set(jid, held);
    this.#losses.watch(path, () => {
      const bytes = bytesOf(held);
      held.writing = this.files.write(jid, bytes).then(() => {
        close(held);
        held.source = sourceOf(path, bytes);
      });
      return held.writing;
    });
  }

  read(jid: string): Buffer | undefined {
    const held = this.#held.get(jid);
    return held && bytesOf(held);
  }

  /** Resolves once the job's file will not be written again. */
  async release(jid: string): Promise<void> {
    const held = this.#held.get(jid);
    this.#held.delete(jid);
    this.#large.delete(jid);
    this.#losses.forget(this.files.pathOf(jid));
    await Promise.allSettled([held?.writing]);
    if (held) close(held);
  }

  async close(): Promise<void> {
    await this.#losses.check();
    await Promise.all(Array.from(this.#held.keys(), (jid) => this.release(jid)));
  }
}

function sourceOf(path: string, bytes: Buffer): number | Buffer {
  // The bytes may be a view of a far larger buffer.
  if (bytes.length <= SMALL_BYTES) return Buffer.from(new Uint8Array(bytes).buffer);
  try {
    return openSync(path, 'r');
  } catch {
    return bytes;
  }
}

function bytesOf({ source }: Held): Buffer {
  if (typeof source !== 'number') return source;
  const bytes = Buffer.alloc(fstatSync(source).size);
  return bytes.subarray(0, readSync(source, bytes, 0, bytes.length, 0));
}

function close({ source }: Held): void {
  if (typeof source === 'number') closeSync(source);
}
