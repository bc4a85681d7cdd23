import type { Dict, Value } from '../value/value.js';
import type { JobProgress } from './context.js';

export interface Target {
  /** Text, or a list of IDs. */
  readonly expression: Value;
  /** Salt's `tgt_type`: glob, list, pcre, grain, grain_pcre, pillar, pillar_pcre, ipcidr, compound or nodegroup. */
  readonly type: string;
  readonly delimiter?: string;
}

export interface JobRequest {
  readonly target: Target;
  /** A list runs several functions in one job; `arg` then holds a list for each. */
  readonly fun: string | readonly string[];
  /** In Salt's wire form, where keyword arguments are a last item marked `__kwarg__`. */
  readonly arg: readonly Value[];
  /** Seconds to wait for a minion that is not known to be running the job. */
  readonly timeout: number;
  /** End the stream once the job is published. */
  readonly detach?: boolean;
  /** Seconds for which the master keeps the job for targeted minions that are offline. */
  readonly deliverWithin?: number;
  /** Ask for `progress` events. */
  readonly live?: boolean;
  /** Further fields of Salt's publish load, such as `metadata`. */
  readonly extra?: Dict;
}

export interface JobReturn {
  readonly id: string;
  readonly value: Value;
  readonly retcode: number;
  readonly success: boolean;
  readonly outputter?: string;
}

export type SilenceCause =
  | 'not-connected'
  | 'no-response'
  | 'key-not-accepted'
  | 'still-running'
  | 'died'
  /** The master keeps the job for it. */
  | 'waiting'
  /** It is offline, and the master cannot safely keep a job for this kind of minion. */
  | 'cannot-wait';

export interface Silence {
  readonly id: string;
  readonly cause: SilenceCause;
  /** Milliseconds since the epoch. */
  readonly lastSeen?: number;
}

/** A stream starts with `published`, and gives each minion one `return` or one `silent`. No match gives no jid. */
export type JobEvent =
  | { readonly type: 'published'; readonly jid: string | undefined; readonly minions: readonly string[] }
  | ({ readonly type: 'return' } & JobReturn)
  | ({ readonly type: 'silent' } & Silence)
  | { readonly type: 'progress'; readonly id: string; readonly progress: JobProgress };

/** A function that runs on the master itself. */
export interface MasterCall {
  readonly client: 'runner' | 'wheel';
  readonly fun: string;
  /** In Salt's wire form. */
  readonly arg: readonly Value[];
}

export interface CallOutcome {
  readonly value: Value;
  readonly retcode: number;
  readonly success: boolean;
  readonly outputter?: string;
  /** The function gave no result, and `value` is only the message. */
  readonly threw?: boolean;
}

export interface CallResult extends CallOutcome {
  readonly jid: string;
}

export interface FleetEvent {
  readonly tag: string;
  readonly data: Dict;
}

/** The master as an operator's command or a runner sees it. A refusal or a lost master throws a SaltError. */
export interface Fleet {
  run(request: JobRequest, signal: AbortSignal): AsyncIterable<JobEvent>;
  /** One of the master's fixed table of operator commands, such as a query of the job store. */
  ask(command: string, body: Dict): Promise<Value>;
  /** Has the master run a runner or wheel function. Aborting ends the wait, not the function. */
  call(call: MasterCall, signal: AbortSignal): Promise<CallResult>;
  /** As `call`, but gives the job ID at once. */
  start(call: MasterCall): Promise<string>;
  /** The events whose tag matches a glob, from the moment that this resolves until the signal aborts. */
  follow(tag: string, signal: AbortSignal): Promise<AsyncIterable<FleetEvent>>;
  fire(tag: string, data: Dict): Promise<void>;
}
