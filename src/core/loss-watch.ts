import { existsSync } from 'node:fs';
import type { Awaitable } from './awaitable.js';
import type { Logger } from './logger.js';
import { LOSS_CHECK_MS } from './own-files.js';

/** Makes a running daemon's files again when they are removed, and says so. It has a timer only while it has files. */
export class LossWatch {
  readonly #restorers = new Map<string, () => Awaitable<void>>();
  #timer: NodeJS.Timeout | undefined;
  #checking: Promise<void> | undefined;
  #failing = false;

  constructor(private readonly log: Logger) {}

  watch(path: string, restore: () => Awaitable<void>): void {
    this.#restorers.set(path, restore);
    this.#timer ??= setInterval(() => this.check(), LOSS_CHECK_MS).unref();
  }

  forget(path: string): void {
    this.#restorers.delete(path);
    if (this.#restorers.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  /** This never rejects. A file that cannot be made is tried again at the next check. */
  check(): Promise<void> {
    if (this.#checking || [...this.#restorers.keys()].every(existsSync)) return this.#checking ?? Promise.resolve();
    this.#checking = this.#restoreMissing().finally(() => {
      this.#checking = undefined;
    });
    return this.#checking;
  }

  /** Forgets every file, and resolves once none is being made. */
  async close(): Promise<void> {
    for (const path of this.#restorers.keys()) this.forget(path);
    await this.#checking;
  }

  async #restoreMissing(): Promise<void> {
    const restored: string[] = [];
    let failed = false;
    for (const [path, restore] of this.#restorers) {
      if (existsSync(path)) continue;
      try {
        await restore();
        restored.push(path);
      } catch (error) {
        if (!this.#failing && !failed) this.log.error(`${path} was removed, and cannot be made again`, error);
        failed = true;
      }
    }
    this.#failing = failed;
    const others = restored.length > 1 ? `, with ${restored.length - 1} more` : '';
    if (restored.length > 0) this.log.warn(`${restored[0]} was removed while in use, and was made again${others}.`);
  }
}
