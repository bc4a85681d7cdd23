import { join } from 'node:path';
import type { Opts } from '../../config/opts.js';
import { Lock, type Ticket } from '../../core/lock.js';
import type { Context } from '../../plugin/context.js';
import { findSetting, settingSources } from '../../plugin/settings.js';
import { strftime, utcFields } from '../../value/strftime.js';
import { truthy, type Value } from '../../value/value.js';

/** A state run's ticket carries what the message about a conflict says of it. */
export interface StateRunNote {
  readonly fun: string;
  readonly jid: string;
  readonly started: string;
}

export function stateLockFolder(opts: Opts): string {
  return join(opts.get('cachedir'), 'state_runs');
}

/** Returns the lock that keeps a minion's state runs from overlapping, whichever process they are in. */
export function stateLock(opts: Opts): Lock<StateRunNote> {
  return new Lock(stateLockFolder(opts));
}

/** The time is as Salt prints a job's: `2026, Dec 25 03:45:50.123000`, in UTC. */
export function noteOf({ fun, jid }: Pick<StateRunNote, 'fun' | 'jid'>): StateRunNote {
  return { fun, jid, started: strftime(utcFields(new Date()), '%Y, %b %d %H:%M:%S.%f') };
}

/** Returns how many runs may be ahead of one with this `queue` argument, for it to wait instead of being refused. */
export function mostRunsAhead(queue: Value, settings: Pick<Context, 'opts' | 'grains' | 'pillar'>): number {
  const wanted = queue ?? findSetting(settingSources(settings), 'state_queue') ?? false;
  if (typeof wanted === 'number' && wanted > 0) return wanted - 1;
  return wanted === 0 || truthy(wanted) ? Number.POSITIVE_INFINITY : 0;
}

export function isOwnTicket({ holder }: Ticket<StateRunNote>, { job }: Context): boolean {
  return holder.pid === process.pid && holder.jid === job.jid;
}

export function describeRun({ holder: { fun, pid, started, jid } }: Ticket<StateRunNote>): string {
  return `The function "${fun}" is running as PID ${pid} and was started at ${started} with jid ${jid}`;
}
