import { DEADLINE_FIELD } from '../../protocol/extensions.js';
import type { Dict } from '../../value/value.js';

/** How much faster than ours the master's clock may run. Quartz is off by half of this at worst. */
const DRIFT = 1e-4;

/** A moment by both of this machine's clocks: the steady one stops while it sleeps, and the other can be set back. */
export class Stopwatch {
  readonly #steady = performance.now();
  readonly #wall = Date.now();

  get elapsedMs(): number {
    return Math.max(performance.now() - this.#steady, Date.now() - this.#wall);
  }
}

/** The latest that the master's clock can show now. It never compares that clock's time with ours. */
export class MasterClock {
  #reading: { readonly shown: number; readonly asked: Stopwatch } | undefined;

  /** `shown` came in the sealed reply to a request made when `asked` was started. */
  note(shown: number, asked: Stopwatch): void {
    this.#reading = { shown, asked };
  }

  mayBeLate(load: Dict): boolean {
    const deadline = load.get(DEADLINE_FIELD);
    if (typeof deadline !== 'number') return false;
    return !this.#reading || this.#reading.shown + this.#reading.asked.elapsedMs * (1 + DRIFT) > deadline;
  }

  /** Whether the job's time had already passed when the master last showed its clock. */
  wasLate(load: Dict): boolean {
    const deadline = load.get(DEADLINE_FIELD);
    return typeof deadline === 'number' && this.#reading !== undefined && this.#reading.shown > deadline;
  }
}
