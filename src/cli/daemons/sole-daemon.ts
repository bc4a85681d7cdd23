import { mkdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { daemonLockFolder } from '../../config/daemon-lock.js';
import type { Opts } from '../../config/opts.js';
import { isExplained, messageOf, SaltError } from '../../core/errors.js';
import { locateNoRoom } from '../../core/full-disk.js';
import { HEARTBEAT_MS, isInOtherNamespace, Lock, type Ticket } from '../../core/lock.js';
import type { Logger } from '../../core/logger.js';

/** Lets only one daemon of a role use a folder: two minions would run every job twice, and two masters share a store. */
export class SoleDaemon {
  readonly #lock: Lock;
  #ticket: Ticket<object> | undefined;
  #warned = false;

  constructor(
    private readonly opts: Opts,
    private readonly log: Logger,
    private readonly folder: string,
  ) {
    this.#lock = new Lock(daemonLockFolder(opts, folder));
  }

  /** Throws if another daemon has the folder. The lock is kept until the work has ended. */
  async run<T>(signal: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    await this.#keep(signal);
    const [ended, ousted] = [new AbortController(), new AbortController()];
    const keeping = this.#keepUntil(ended.signal).catch((error) => ended.signal.aborted || ousted.abort(error));
    try {
      const result = await work(AbortSignal.any([signal, ousted.signal]));
      ousted.signal.throwIfAborted();
      return result;
    } finally {
      ended.abort();
      await keeping;
      this.#release();
    }
  }

  async #keepUntil(signal: AbortSignal): Promise<never> {
    for (;;) {
      await sleep(HEARTBEAT_MS, undefined, { signal });
      await this.#keep(signal);
    }
  }

  /** Takes the lock, and takes it again if its file has been deleted. */
  async #keep(signal: AbortSignal): Promise<void> {
    const name = `salt-${this.opts.role}`;
    try {
      if (this.#ticket && this.#lock.renew(this.#ticket)) return;
      // The lock would make the folder private, like its own.
      mkdirSync(this.folder, { recursive: true });
      const claim = await this.#lock.claim({}, signal);
      if ('heldBy' in claim) {
        const where = isInOtherNamespace(claim.heldBy) ? ' of another container' : '';
        throw new SaltError(
          `An instance is already running as process ${claim.heldBy.pid}${where}, and uses ${this.folder}. ` +
            `Stop it first, or give each ${name} its own 'cachedir'.`,
        );
      }
      [this.#ticket, this.#warned] = [claim, false];
    } catch (error) {
      if (error instanceof SaltError || !isExplained(error)) throw error;
      // A minion on a broken disk must still start, as a job is how an operator mends it.
      if (!this.#warned)
        this.log.warn(
          `Cannot lock ${this.folder} against a second ${name}: ${messageOf(locateNoRoom(error, this.folder))}`,
        );
      this.#warned = true;
    }
  }

  #release(): void {
    try {
      if (this.#ticket) this.#lock.release(this.#ticket);
    } catch (error) {
      // The ticket of a process that has ended counts for nothing.
      if (!isExplained(error)) throw error;
    }
  }
}
