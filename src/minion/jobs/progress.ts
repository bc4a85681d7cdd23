import { setTimeout as sleep } from 'node:timers/promises';
import type { JobProgress } from '../../plugin/context.js';
import { pack } from '../../protocol/codec.js';
import { PROGRESS_COMMAND, writeProgress } from '../../protocol/extensions.js';
import { type Dict, dict } from '../../value/value.js';
import type { Channel } from '../link/channel.js';

/** Progress is left out while more than this waits to be sent; the result is still whole. */
const MAX_WAITING_BYTES = 1024 * 1024;
/** A finished job's result waits this long for its last progress to go first. */
const LAST_PROGRESS_MS = 1000;

/** Sends a live job's progress in order, one batch at a time, without ever holding up the job. */
export class ProgressSender {
  #waiting: Dict[] = [];
  #waitingBytes = 0;
  #sending: Promise<void> | undefined;

  constructor(
    private readonly jid: string,
    private readonly channel: Channel,
  ) {}

  add(progress: JobProgress): void {
    if (this.#waitingBytes > MAX_WAITING_BYTES) return;
    const item = writeProgress(progress);
    this.#waitingBytes += pack(item).length;
    this.#waiting.push(item);
    this.#sending ??= this.#send();
  }

  async finish(): Promise<void> {
    if (this.#sending) await Promise.race([this.#sending, sleep(LAST_PROGRESS_MS, undefined, { ref: false })]);
    this.#waiting = [];
  }

  async #send(): Promise<void> {
    while (this.#waiting.length > 0) {
      const progress = this.#waiting;
      [this.#waiting, this.#waitingBytes] = [[], 0];
      // Progress is not sent again, as what is lost here is also in the result.
      await this.channel.attempt(PROGRESS_COMMAND, dict({ jid: this.jid, progress })).catch(() => {});
    }
    this.#sending = undefined;
  }
}
