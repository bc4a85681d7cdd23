import type { EnvironmentChanges } from '../../plugin/context.js';
import type { MasterAddress } from '../link/masters.js';
import type { Grant } from '../link/sign-in.js';

export interface Assignment {
  readonly kind: 'job';
  /** The packed `[opts, load, grains, pillar]`. */
  readonly data: Uint8Array;
  /** The daemon's, which a job may have changed since the process started. */
  readonly environment: NodeJS.ProcessEnv;
  readonly master: MasterAddress;
  readonly grant: Grant | undefined;
  /** Whether the master is owed the result. */
  readonly owed: boolean;
}

/** Something that a job needs the daemon for. */
export type Favour =
  | { readonly name: 'refreshPillar' | 'refreshGrains' }
  | { readonly name: 'setEnvironment'; readonly changes: EnvironmentChanges }
  | { readonly name: 'signalJob'; readonly jid: string; readonly signal: number };

export type ToJobProcess =
  Assignment | { readonly kind: 'answer'; readonly id: number; readonly pid?: number; readonly error?: string };

export interface Completion {
  readonly kind: 'done';
  /** As the outbox stores it. */
  readonly encoded: Uint8Array;
  /** Whether it is in the outbox's folder already. */
  readonly saved: boolean;
}

export type FromJobProcess = Completion | { readonly kind: 'ask'; readonly id: number; readonly favour: Favour };
