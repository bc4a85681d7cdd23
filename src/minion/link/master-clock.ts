import { DEADLINE_FIELD } from '../../protocol/extensions.js';
import type { Dict } from '../../value/value.js';

/** The master's clock may run this much faster than ours. Quartz is off by half of this at worst. */
const DRIFT = 1e-4;
/** After a key rotation each minion signs in before it can read a publish, which takes a large fleet about a minute. */
const LONGEST_HOLD_MS = 120_000;

/** A moment by both of this machine's clocks: the steady one stops while it sleeps, and the other can be set back. */
export class Stopwatch {
  readonly #steady = performance.now();
  readonly #wall = Date.now();

  get elapsedMs(): number {
    return Math.max(performance.now() - this.#steady, Date.now() - this.#wall);
  }
}

/** The moment at which a publish came off the wire. */
export interface Arrival {
  /** The master's clock can have shown no later time than this. */
  readonly latest: number;
  readonly since: Stopwatch;
}

/** Says whether the job was certainly delivered in time, and has not waited long in the minion since. */
export function arrivedInTime(load: Dict, { latest, since }: Arrival): boolean {
  return !isPast(load, latest) && since.elapsedMs < LONGEST_HOLD_MS;
}

function isPast(load: Dict, time: number): boolean {
  const deadline = load.get(DEADLINE_FIELD);
  return typeof deadline === 'number' && time > deadline;
}

/** Tracks the latest time that the master's clock can show now. It never compares that clock's time with ours. */
export class MasterClock {
  #reading: { readonly shown: number; readonly asked: Stopwatch } | undefined;

  /** `shown` came in the sealed reply to a request made when `asked` was started. */
  note(shown: number, asked: Stopwatch): void {
    this.#reading = { shown, asked };
  }

  get latest(): number {
    return this.#reading ? this.#reading.shown + this.#reading.asked.elapsedMs * (1 + DRIFT) : Infinity;
  }

  mayBeLate(load: Dict): boolean {
    return isPast(load, this.latest);
  }

  /** Says whether the job's time had already passed when the master last showed its clock. */
  wasLate(load: Dict): boolean {
    return this.#reading !== undefined && isPast(load, this.#reading.shown);
  }
}
