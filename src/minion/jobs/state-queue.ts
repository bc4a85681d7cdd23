import { isExplained } from '../../core/errors.js';
import { untilAborted } from '../../core/lifecycle.js';
import type { Lock, Ticket } from '../../core/lock.js';
import type { Context } from '../../plugin/context.js';
import { decidingArgument, runsStates } from '../../runtime/placement.js';
import { mostRunsAhead, noteOf, type StateRunNote } from '../../tree/state/lock.js';
import { truthy } from '../../value/value.js';
import type { Job } from './job.js';

type Settings = Pick<Context, 'opts' | 'grains' | 'pillar'>;

/**
 * Keeps state runs waiting in the daemon. Each has a ticket for the lock that `salt-call` also uses, and the ticket
 * passes to the job's process when the run starts.
 */
export class StateQueue {
  /** This promise resolves when no earlier job waits any more, so that only the first of them polls the lock. */
  #earlierWaits: Promise<void> = Promise.resolve();

  constructor(private readonly lock: Lock<StateRunNote>) {}

  /** Calls `start` when the job need wait no longer. It must pass `handTo` the ID of the job's process. */
  async run(
    job: Job,
    settings: Settings,
    signal: AbortSignal,
    start: (handTo?: (pid: number) => void) => Promise<void>,
  ): Promise<void> {
    const admitted = this.#admit(job, settings);
    if (!admitted) return start();
    let { ticket } = admitted;
    try {
      if (admitted.waits) await this.#wait(ticket, signal);
      await start((pid) => {
        ticket = this.lock.transfer(ticket, pid);
      });
    } finally {
      // A job that goes on after this daemon stops keeps its ticket.
      if (ticket === admitted.ticket || !signal.aborted) this.lock.release(ticket);
    }
  }

  /** A run that is to be refused, or whose ticket cannot be written, gets none. Its function then reports why. */
  #admit({ jid, calls }: Job, settings: Settings): { ticket: Ticket<StateRunNote>; waits: boolean } | undefined {
    const call = calls.find(runsStates);
    try {
      if (!call) return undefined;
      const concurrent = truthy(decidingArgument(call, 'concurrent'));
      const mostAhead = concurrent
        ? Number.POSITIVE_INFINITY
        : mostRunsAhead(decidingArgument(call, 'queue'), settings);
      if (Number.isFinite(mostAhead) && this.lock.tickets().length > mostAhead) return undefined;
      return { ticket: this.lock.draw(noteOf({ fun: call.fun, jid })), waits: !concurrent && mostAhead > 0 };
    } catch (error) {
      if (isExplained(error)) return undefined;
      throw error;
    }
  }

  #wait(ticket: Ticket<StateRunNote>, signal: AbortSignal): Promise<void> {
    const earlier = this.#earlierWaits;
    const own = Promise.race([earlier, untilAborted(signal)]).then(() => this.lock.wait(ticket, signal));
    this.#earlierWaits = Promise.allSettled([earlier, own]).then(() => {});
    return own;
  }
}
