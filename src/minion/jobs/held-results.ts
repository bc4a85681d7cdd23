import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import type { Logger } from '../../core/logger.js';
import { LossWatch } from '../../core/loss-watch.js';
import type { ResultFiles } from './result-files.js';

/** Each takes a descriptor. The files of further results are not held, and are lost if they are removed. */
const MOST_HELD = 512;

interface Held {
  /** This is the open file or, if it could not be opened, its bytes. */
  source: number | Buffer;
  writing?: Promise<void>;
}

/** Keeps the files of waiting results open, so that one which is removed can still be read, and is written again. */
export class HeldResults {
  readonly #held = new Map<string, Held>();
  readonly #losses: LossWatch;

  constructor(
    private readonly files: ResultFiles,
    log: Logger,
  ) {
    this.#losses = new LossWatch(log);
  }

  /** The job's file has just been written with these bytes. */
  hold(jid: string, encoded: Buffer): void {
    if (this.#held.size >= MOST_HELD) return;
    const path = this.files.pathOf(jid);
    const held: Held = { source: openOr(path, encoded) };
    this.#held.set(jid, held);
    this.#losses.watch(path, () => {
      const bytes = bytesOf(held);
      held.writing = this.files.write(jid, bytes).then(() => {
        close(held);
        held.source = openOr(path, bytes);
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
    this.#losses.forget(this.files.pathOf(jid));
    await Promise.allSettled([held?.writing]);
    if (held) close(held);
  }

  async close(): Promise<void> {
    await this.#losses.check();
    await Promise.all(Array.from(this.#held.keys(), (jid) => this.release(jid)));
  }
}

function openOr(path: string, bytes: Buffer): number | Buffer {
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
