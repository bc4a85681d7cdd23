import type { BusEvent } from '../../protocol/events/bus.js';
import type { StoredReturn } from '../../store/tables/jobs.js';
import type { Dict, Value } from '../../value/value.js';
import type { DeliveryWindow } from './deliveries.js';

/** A job or probe, as one master sends it to the others. The names of its fields are on the wire. */
export interface Offer extends DeliveryWindow {
  readonly jid: string;
  /** The load as it goes to minions. */
  readonly load: Dict;
  readonly minions: readonly string[];
  /** The minions for which the job waits in the store. */
  readonly keptFor: readonly string[];
  /** The minions that were reported as not connected, and so must not run it now. */
  readonly gone: readonly string[];
  /** The minions that the first master has sent it to. */
  readonly sent: readonly string[];
}

/** What the job service tells the other masters of a cluster. A single master has no relay. */
export interface Relay {
  /** Returns whether the offer is committed for them to read. It never rejects. */
  offer(offer: Offer): Promise<boolean>;
  withdraw(jid: string): void;
  /** Reports minions that got the job after it was first sent. */
  reached(jid: string, ids: readonly string[]): void;
  /**
   * Stores a result as `JobStore.addReturn` does. A minion's first one reaches the others, with its event, in that
   * commit.
   */
  addReturn(result: StoredReturn, event: BusEvent): Promise<boolean>;
  /** Returns those of the jobs for which any master has stored this minion's result. */
  returnedAmong(id: string, jids: readonly string[]): Promise<Set<string>>;
  /** Reports an answer to a probe that is not this master's. */
  answered(jid: string, id: string, value: Value): void;
  progressed(jid: string, id: string, steps: readonly Value[]): void;
}
