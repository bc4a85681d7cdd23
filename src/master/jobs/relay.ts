import type { BusEvent } from '../../protocol/events/bus.js';
import type { StoredReturn } from '../../store/store.js';
import type { Dict, Value } from '../../value/value.js';
import type { DeliveryWindow } from './deliveries.js';

/** A job or probe, as one master hands it to the others. */
export interface Offer extends DeliveryWindow {
  readonly jid: string;
  /** As it goes on the wire. */
  readonly load: Dict;
  readonly minions: readonly string[];
  /** Those for which it waits in the store. */
  readonly keptFor: readonly string[];
  /** Those that were reported as not connected, and so must not run it now. */
  readonly gone: readonly string[];
  /** Those that the first master has sent it to. */
  readonly sent: readonly string[];
}

/** What the job side tells the other masters of a cluster. A single master has none. */
export interface Relay {
  /** Gives whether it is committed for them to read. Never rejects. */
  offer(offer: Offer): Promise<boolean>;
  withdraw(jid: string): void;
  /** These minions were handed the job after it was first sent. */
  reached(jid: string, ids: readonly string[]): void;
  /** As the store's own. The first result of a minion reaches the others, with its event, by the same commit. */
  addReturn(result: StoredReturn, event: BusEvent): Promise<boolean>;
  /** To a probe that is not this master's. */
  answered(jid: string, id: string, value: Value): void;
  progressed(jid: string, id: string, steps: readonly Value[]): void;
}
