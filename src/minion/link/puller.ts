import { BoundedQueue } from '../../core/bounded-queue.js';
import { SaltError } from '../../core/errors.js';
import { onAbort } from '../../core/lifecycle.js';
import type { Logger } from '../../core/logger.js';
import { KEPT_FIELD, PULL_COMMAND, type PullReply, readPullReply, writePull } from '../../protocol/extensions.js';
import { str } from '../../value/repr.js';
import type { Dict } from '../../value/value.js';
import { Backoff } from './backoff.js';
import type { Channel } from './channel.js';

interface PullSetup {
  readonly channel: Channel;
  readonly log: Logger;
  readonly topic: string | undefined;
  readonly unfinished: () => string[];
  /** Takes a job. False if no result will ever be sent for it. */
  readonly offer: (load: Dict) => boolean;
}

/** Asks our own master for the jobs that did not arrive by publish, for as long as one subscription lasts. */
export class Puller {
  /** Any number of reasons to pull need only one more pull. */
  readonly #wanted = new BoundedQueue<true>(1);
  #passed: string[] = [];

  constructor(private readonly setup: PullSetup) {}

  wake(): void {
    if (this.setup.channel.extended) this.#wanted.offer(true);
  }

  async run(signal: AbortSignal): Promise<void> {
    const backoff = new Backoff(20, 3000);
    onAbort(signal, () => this.#wanted.close());
    this.wake();
    for await (const _ of this.#wanted) {
      signal.throwIfAborted();
      const { heard, jobs } = await this.#pull(signal);
      if (heard) {
        backoff.reset();
        const unanswered = jobs.filter((load) => !this.setup.offer(load) && load.get(KEPT_FIELD) === true);
        this.#passed = unanswered.map((load) => str(load.get('jid') ?? null));
      } else await backoff.wait(signal);
      if (!heard || this.#passed.length > 0) this.wake();
    }
  }

  async #pull(signal: AbortSignal): Promise<PullReply> {
    const { channel, log, topic, unfinished } = this.setup;
    try {
      const pull = writePull({ topic, unfinished: unfinished(), passed: this.#passed });
      return readPullReply(await channel.attempt(PULL_COMMAND, pull, signal));
    } catch (error) {
      if (!(error instanceof SaltError) || signal.aborted) throw error;
      log.debug(`Could not ask ${channel.master.name} for missed jobs: ${error.message}`);
      return { heard: false, jobs: [] };
    }
  }
}
