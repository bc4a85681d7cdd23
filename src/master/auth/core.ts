import type { Opts } from '../../config/opts.js';
import type { Logger } from '../../core/logger.js';
import type { EventBus } from '../../protocol/events/bus.js';
import type { KeyStore } from '../../store/key-store.js';
import type { Dict } from '../../value/value.js';

/** Whose keys are accepted right now. It follows the key store, whoever changes that. */
export interface AcceptedMinions {
  has(id: string): boolean;
  /** Sorted. The same array is returned until something changes. */
  ids(): readonly string[];
  /** Calls back once a minion's key is deleted, rejected or replaced. */
  onRevoked(listener: (id: string) => void): void;
}

/** The holder of the broadcast key and its serial. */
export interface PublishSealer {
  /**
   * The packed and signed envelope of a publish load, which gets the next `serial`.
   * Minions drop a serial that does not rise, so send envelopes in the order they were sealed.
   */
  seal(load: Dict): Buffer;
}

/** What the parts of a running master share. */
export interface MasterCore {
  readonly opts: Opts;
  readonly log: Logger;
  readonly bus: EventBus;
  readonly keyStore: KeyStore;
  readonly accepted: AcceptedMinions;
  readonly broadcast: PublishSealer;
}
