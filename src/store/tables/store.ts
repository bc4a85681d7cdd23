import type { JobStore, Retention } from './jobs.js';
import type { JoinTokenStore } from './join-tokens.js';
import type { KeyHistory } from './key-history.js';
import type { MineStore } from './mine.js';
import type { MinionStore } from './minions.js';
import type { TokenStore } from './tokens.js';
import type { WaitingStore } from './waiting.js';

/**
 * All that a master keeps, apart from keys and pushed files. A write resolves once it would survive a power cut, and
 * otherwise throws a StoreError and is made whole or not at all.
 * Times are milliseconds since the epoch.
 */
export interface Store {
  readonly jobs: JobStore;
  readonly waiting: WaitingStore;
  readonly minions: MinionStore;
  readonly mine: MineStore;
  readonly tokens: TokenStore;
  readonly joinTokens: JoinTokenStore;
  readonly keyHistory: KeyHistory;
  /** Drops expired tokens, and jobs past the limits, oldest first. A job that still waits for a minion is kept. */
  prune(limits: Retention, now: number): Promise<void>;
  /** Finishes the writes in progress. */
  close(): Promise<void>;
}
