import type { Logger } from '../../core/logger.js';
import type { Dict } from '../../value/value.js';

export interface BusEvent {
  readonly tag: string;
  /** All listeners share the data, so none may change it. */
  readonly data: Dict;
  /** The reactions that led to the event, by which the reactor sees a loop. It never leaves the daemon. */
  readonly cause?: string;
}

/** A listener is called as the event is fired, so it must be quick. It queues any work, within a bound. */
export type EventListener = (event: BusEvent) => void;

/** A daemon's tagged events. They are data: firing one starts nothing but its listeners. */
export class EventBus {
  readonly #listeners = new Set<EventListener>();

  constructor(private readonly log: Logger) {}

  /** Whether anyone listens. If nobody does, a busy path need not build its event. */
  get observed(): boolean {
    return this.#listeners.size > 0;
  }

  /** Takes over `data`, and sets its `_stamp` to now. */
  fire(tag: string, data: Dict, cause?: string): void {
    if (this.observed) this.forward({ tag, data: data.set('_stamp', eventStamp()), cause });
  }

  /** Passes on an event that is already stamped. */
  forward(event: BusEvent): void {
    for (const listener of this.#listeners) {
      try {
        listener(event);
      } catch (error) {
        this.log.error('A listener on the event bus failed.', error);
      }
    }
  }

  /** Returns the function that ends the subscription. */
  subscribe(listener: EventListener): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

/** Returns the present time as Salt writes an event's `_stamp`. */
export function eventStamp(): string {
  return new Date().toISOString().replace('Z', '000+00:00');
}
