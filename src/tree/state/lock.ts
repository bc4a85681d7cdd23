import { accessSync, constants } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Opts } from '../../config/opts.js';
import { CommandError, messageOf } from '../../core/errors.js';
import { isNoRoom, locateNoRoom } from '../../core/full-disk.js';
import { Lock, type Ticket } from '../../core/lock.js';
import type { Context } from '../../plugin/context.js';
import { findSetting, settingSources } from '../../plugin/settings.js';
import { strftime, utcFields } from '../../value/strftime.js';
import { truthy, type Value } from '../../value/value.js';
import { claimRunMark } from './run-mark.js';
import { type SaltRun, SaltRuns } from './salt-runs.js';

const POLL_MS = 50;

/** A state run's ticket carries what the message about a conflict says of it. */
export interface StateRunNote {
  readonly fun: string;
  readonly jid: string;
  readonly started: string;
}

export function stateLockFolder(opts: Opts): string {
  return join(opts.get('cachedir'), 'state_runs');
}

export function stateLock(opts: Opts): StateLock {
  return new StateLock(stateLockFolder(opts), opts.role === 'minion' ? new SaltRuns(opts) : undefined);
}

/** One run's request for the lock. */
interface Turn {
  readonly job: Context['job'];
  readonly concurrent: boolean;
  readonly signal: AbortSignal;
  /** This is told of the runs ahead each time that there are any, and throws if the run is not to wait for them. */
  readonly beforeWaiting: (ahead: readonly string[]) => Promise<void>;
}

/**
 * Keeps a minion's state runs from overlapping, whichever process they are in. Tickets put the runs in order and
 * describe them. A run also holds a mark in the kernel, which keeps runs apart when the disk has no room for tickets.
 * Salt's runs have no tickets, and go ahead of all that have not begun.
 */
export class StateLock extends Lock<StateRunNote> {
  constructor(
    private readonly ticketFolder: string,
    readonly salt: SaltRuns | undefined,
  ) {
    super(ticketFolder);
  }

  /** On a read-only disk no ticket counts, since its holder could not have removed it. */
  override tickets(aheadOf?: Ticket<StateRunNote>): Ticket<StateRunNote>[] {
    try {
      accessSync(this.ticketFolder, constants.W_OK);
    } catch (error) {
      if (isNoRoom(error)) return [];
    }
    return super.tickets(aheadOf);
  }

  /** Does the work when no other run is ahead. */
  async inTurn<T>(turn: Turn, work: () => Promise<T>): Promise<T> {
    let [ticket, noRoom]: [Ticket<StateRunNote> | undefined, unknown] = [undefined, undefined];
    try {
      // The daemon draws the ticket of a job that it knows to be a state run.
      ticket = this.tickets().find((one) => isOwnTicket(one, turn)) ?? this.draw(noteOf(turn.job));
    } catch (error) {
      if (!isNoRoom(error)) throw error;
      noRoom = locateNoRoom(error, this.ticketFolder);
    }
    let releaseMarks: (() => Promise<void>) | undefined;
    try {
      releaseMarks = await (turn.concurrent
        ? this.salt?.announce(turn.job, false)
        : this.#awaitTurn(turn, ticket, noRoom));
      return await work();
    } finally {
      await releaseMarks?.();
      if (ticket) this.releaseWhenPossible(ticket);
    }
  }

  describeSaltRuns(): string[] {
    return this.salt?.running().map(describeSaltRun) ?? [];
  }

  /** A disk that has become read-only keeps the ticket, which must not count again once the disk is writable. */
  releaseWhenPossible(ticket: Ticket<StateRunNote>): void {
    try {
      this.release(ticket);
    } catch (error) {
      if (!isNoRoom(error)) throw error;
      setTimeout(() => this.releaseWhenPossible(ticket), 10 * POLL_MS).unref();
    }
  }

  /** Returns the function that releases the marks. A run without a ticket comes after all that have one. */
  async #awaitTurn(
    turn: Turn,
    ticket: Ticket<StateRunNote> | undefined,
    noRoom: unknown,
  ): Promise<() => Promise<void>> {
    for (; ; await sleep(POLL_MS, undefined, { signal: turn.signal })) {
      const ahead = [...this.describeSaltRuns(), ...this.tickets(ticket).map(describeRun)];
      const mark = ahead.length === 0 ? await claimRunMark(this.ticketFolder) : undefined;
      if (mark && 'unusable' in mark && !ticket) {
        throw new CommandError(`${messageOf(noRoom)}. Nor can this run be locked without a file: ${mark.unusable}`);
      }
      if (mark && 'holder' in mark) ahead.push(`A state run is in progress as PID ${mark.holder}`);
      else if (mark) {
        const withdraw = await this.salt?.announce(turn.job, true);
        const release = async (): Promise<void> => {
          await withdraw?.();
          if ('release' in mark) mark.release();
        };
        // Salt may have looked just before our mark was there. A run that waits has no mark, or both would wait for ever.
        ahead.push(...this.describeSaltRuns());
        if (ahead.length === 0) return release;
        await release();
      }
      await turn.beforeWaiting(ahead);
    }
  }
}

/** The time is as Salt prints a job's: `2026, Dec 25 03:45:50.123000`, in UTC. */
export function noteOf({ fun, jid }: Pick<StateRunNote, 'fun' | 'jid'>, started: Date = new Date()): StateRunNote {
  return { fun, jid, started: strftime(utcFields(started), '%Y, %b %d %H:%M:%S.%f') };
}

/** Returns how many runs may be ahead of one with this `queue` argument, for it to wait instead of being refused. */
export function mostRunsAhead(queue: Value, settings: Pick<Context, 'opts' | 'grains' | 'pillar'>): number {
  const wanted = queue ?? findSetting(settingSources(settings), 'state_queue') ?? false;
  if (typeof wanted === 'number' && wanted > 0) return wanted - 1;
  return wanted === 0 || truthy(wanted) ? Number.POSITIVE_INFINITY : 0;
}

/** The ticket stays in the daemon's name if the disk had no room to put it in that of the job's process. */
export function isOwnTicket({ holder }: Ticket<StateRunNote>, { job }: Pick<Context, 'job'>): boolean {
  return [process.pid, process.ppid].includes(holder.pid) && holder.jid === job.jid;
}

function describeSaltRun(run: SaltRun): string {
  return `${describeRun({ holder: { ...noteOf(run, run.started), pid: run.pid } })}, under Salt`;
}

export function describeRun({ holder }: { readonly holder: StateRunNote & { readonly pid: number } }): string {
  const { fun, pid, started, jid } = holder;
  return `The function "${fun}" is running as PID ${pid} and was started at ${started} with jid ${jid}`;
}
