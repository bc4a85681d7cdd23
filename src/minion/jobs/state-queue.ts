import { isExplained } from '../../core/errors.js';
import { isNoRoom } from '../../core/full-disk.js';
import { untilAborted } from '../../core/lifecycle.js';
import type { Ticket } from '../../core/lock.js';
import type { Context } from '../../plugin/context.js';
import { decidingArgument, runsStates } from '../../runtime/placement.js';
import { mostRunsAhead, noteOf, type StateLock, type StateRunNote } from '../../tree/state/lock.js';
import { truthy } from '../../value/value.js';
import type { Job } from './job.js';

type Settings = Pick<Context, 'opts' | 'grains' | 'pillar'>;
type Start = (handTo?: (pid: number) => void) => Promise<void>;

/**
 * Keeps state runs waiting in the daemon. Each has a ticket for the lock that `salt-call` also uses, and the ticket
 * passes to the job's process when the run starts.
 */
export class StateQueue {
  /** This promise resolves when no earlier job waits any more, so that only the first of them polls the lock. */
  #earlierWaits: Promise<void> = Promise.resolve();
  /** The runs that wait or are in progress. Each promise resolves when its run has ended. */
  readonly #runs = new Set<Promise<unknown>>();
  /** Each ticket that was drawn here, as it is now. The two are the same until its job has a process. */
  readonly #tickets = new Map<Ticket<StateRunNote>, Ticket<StateRunNote>>();
  /** This many runs have no ticket, as the disk had no room for one. */
  #withoutTicket = 0;

  constructor(private readonly lock: StateLock) {
    lock.salt?.clearAbandoned();
  }

  /** Calls `start` when the job need wait no longer. It must pass `handTo` the ID of the job's process. */
  run(job: Job, settings: Settings, signal: AbortSignal, start: Start): Promise<void> {
    const admitted = this.#admit(job, settings);
    if (!admitted) return start();
    const { ticket, waits } = admitted;
    const run = ticket
      ? this.#runWithTicket(ticket, waits, signal, start)
      : this.#runWithoutTicket(waits, signal, start);
    const ended: Promise<unknown> = Promise.allSettled([run]).then(() => {
      this.#runs.delete(ended);
      this.lock.salt?.clearAbandoned();
    });
    this.#runs.add(ended);
    return run;
  }

  async #runWithTicket(drawn: Ticket<StateRunNote>, waits: boolean, signal: AbortSignal, start: Start): Promise<void> {
    let ticket = drawn;
    this.#tickets.set(drawn, ticket);
    try {
      if (waits) await this.#wait(ticket, signal);
      await start((pid) => {
        try {
          ticket = this.lock.transfer(ticket, pid);
          this.#tickets.set(drawn, ticket);
        } catch (error) {
          if (!isNoRoom(error)) throw error;
        }
      });
    } finally {
      this.#tickets.delete(drawn);
      // A job that goes on after this daemon stops keeps its ticket.
      if (ticket === drawn || !signal.aborted) this.lock.releaseWhenPossible(ticket);
    }
  }

  /** The run keeps its place among this daemon's runs. Its function then takes the lock, as `salt-call` does. */
  async #runWithoutTicket(waits: boolean, signal: AbortSignal, start: Start): Promise<void> {
    this.#withoutTicket++;
    try {
      if (waits) await Promise.race([Promise.all(this.#runs), untilAborted(signal)]);
      signal.throwIfAborted();
      await start();
    } finally {
      this.#withoutTicket--;
    }
  }

  /** A run that is to be refused is not queued. Its function then reports why. */
  #admit({ jid, calls }: Job, settings: Settings): { ticket?: Ticket<StateRunNote>; waits: boolean } | undefined {
    const call = calls.find(runsStates);
    let waits = false;
    try {
      if (!call) return undefined;
      this.#restoreTickets();
      const concurrent = truthy(decidingArgument(call, 'concurrent'));
      const mostAhead = concurrent
        ? Number.POSITIVE_INFINITY
        : mostRunsAhead(decidingArgument(call, 'queue'), settings);
      if (Number.isFinite(mostAhead) && this.lock.tickets().length > mostAhead) return undefined;
      waits = !concurrent && mostAhead > 0;
      // A ticket would put this run ahead of those that have none.
      if (waits && this.#withoutTicket > 0) return { waits };
      return { ticket: this.lock.draw(noteOf({ fun: call.fun, jid })), waits };
    } catch (error) {
      if (isNoRoom(error)) return { waits };
      if (isExplained(error)) return undefined;
      throw error;
    }
  }

  /** A job's process releases its own ticket, so only the loss of a waiting one shows that the folder was cleared. */
  #restoreTickets(): void {
    if ([...this.#tickets].every(([drawn, ticket]) => drawn !== ticket || this.lock.hasFile(ticket))) return;
    try {
      for (const ticket of this.#tickets.values()) this.lock.restore(ticket);
    } catch (error) {
      // Runs without tickets may lose their order, but their marks still keep them apart.
      if (!isExplained(error)) throw error;
    }
  }

  #wait(ticket: Ticket<StateRunNote>, signal: AbortSignal): Promise<void> {
    const earlier = this.#earlierWaits;
    const own = Promise.race([earlier, untilAborted(signal)]).then(() =>
      this.lock.wait(ticket, signal, () => this.#restoreTickets()),
    );
    this.#earlierWaits = Promise.allSettled([earlier, own]).then(() => {});
    return own;
  }
}
