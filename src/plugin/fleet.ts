import type { RecordShape, Shape } from '../value/shape.js';
import type { Dict, Value } from '../value/value.js';
import type { JobProgress } from './context.js';
import type { RenderTime } from './render-times.js';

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
  /** Ask for `renders` with each result. */
  readonly profile?: boolean;
  /** Further fields of Salt's publish load, such as `metadata`. */
  readonly extra?: Dict;
}

export interface JobReturn {
  readonly id: string;
  readonly value: Value;
  readonly retcode: number;
  readonly success: boolean;
  readonly outputter?: string;
  /** These machines all answer to the ID, and the result is that of only one of them. */
  readonly clones?: readonly string[];
  readonly renders?: readonly RenderTime[];
}

export const SILENCE_CAUSES = [
  'not-connected',
  'no-response',
  'key-not-accepted',
  'still-running',
  'died',
  // The job waits on the master until the minion connects.
  'waiting',
  // The minion is offline, and a job cannot safely wait for its kind.
  'cannot-wait',
] as const;
export type SilenceCause = (typeof SILENCE_CAUSES)[number];

export interface Silence {
  readonly id: string;
  readonly cause: SilenceCause;
  /** Milliseconds since the epoch. */
  readonly lastSeen?: number;
  /** Since the minion was last heard from, the master has denied another key under its ID, as after a reinstall. */
  readonly denied?: boolean;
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

/** One command of the operator socket. `protocol/operator/commands.ts` declares them all. */
export interface OperatorCommand<Request, Reply> {
  readonly name: string;
  readonly request: RecordShape<Request>;
  readonly reply: Shape<Reply>;
}

/** A command whose reply can be long, and so is sent an item at a time. */
export interface OperatorStream<Request, Item> extends OperatorCommand<Request, readonly Item[]> {
  readonly item: Shape<Item>;
}

/** The master as an operator's command or a runner sees it. A refusal or a lost master throws a SaltError. */
export interface Fleet {
  run(request: JobRequest, signal: AbortSignal): AsyncIterable<JobEvent>;
  ask<Request, Reply>(command: OperatorCommand<Request, Reply>, request: NoInfer<Request>): Promise<Reply>;
  /** Has the master run a runner or wheel function. Aborting ends the wait, not the function. */
  call(call: MasterCall, signal: AbortSignal): Promise<CallResult>;
  /** As `call`, but gives the job ID at once. */
  start(call: MasterCall): Promise<string>;
  /** The events whose tag matches a glob, from the moment that this resolves until the signal aborts. */
  follow(tag: string, signal: AbortSignal): Promise<AsyncIterable<FleetEvent>>;
  fire(tag: string, data: Dict): Promise<void>;
}
