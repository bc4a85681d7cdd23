/**
 * What our master and our minion add to Salt's protocol.
 *
 * The minion puts `saltpan: 1` in its `_auth` load. Only then does our master put the same in its signed acceptance,
 * and only after that does the minion use anything below. It then puts the same in each sealed load, since a sign-in
 * proves nothing about who sent it. All commands here are ordinary sealed requests.
 */

import type { JobProgress } from '../plugin/context.js';
import { str } from '../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../value/value.js';

export const EXTENSIONS_FIELD = 'saltpan';
export const EXTENSIONS_VERSION = 1;

/** Whether a sign-in request, its reply or a sealed load says that its sender speaks these extensions. */
export function announcesExtensions(load: Dict): boolean {
  const version = load.get(EXTENSIONS_FIELD);
  return typeof version === 'number' && version >= EXTENSIONS_VERSION;
}

/**
 * A zeromq subscriber never says who it is. So the daemon subscribes, last, to a topic of its own: this prefix and 32
 * random hex digits. Nothing is published there. The master sees it come and go. Each subscription has a new one, or
 * a half-open link would vouch for its successor before that can receive anything.
 */
export const PRESENCE_TOPIC_PREFIX = 'saltpan/';

/**
 * The daemon asks for jobs that did not reach it by publish. It does so:
 * - each time its subscription is made or made again, and after each sign-in;
 * - on a publish marked KEPT_FIELD that matches it, instead of running that publish;
 * - on a publish that may have passed its DEADLINE_FIELD, before running that or any later one;
 * - after a long run of publishes, or one that it dropped, and on one that its journal may have forgotten;
 * - on an acknowledgement with `more`, and each hour.
 * It has one pull in flight at a time, and repeats one that fails or is not `heard`, after a short and growing pause.
 */
export const PULL_COMMAND = '_saltpan_pull';

export interface Pull {
  /** The presence topic, on zeromq. */
  readonly topic?: string;
  /** The minion waits for its first pillar, so it only makes itself known, and pulls again when it can run jobs. */
  readonly starting: boolean;
  /** The jobs that the minion has begun and whose result this master has not acknowledged yet. */
  readonly unfinished: readonly string[];
  /**
   * Kept jobs from the last reply that it will send no result for, because the target does not match it or because
   * its journal has them and they are not unfinished. It pulls again at once to say so.
   */
  readonly passed: readonly string[];
  /**
   * The minion started with its journal missing or damaged. It may have run the jobs that it was sent before it signed
   * in, so it must not get them again. It says this, with `starting`, until it is heard.
   */
  readonly gap?: true;
}

export interface PullReply {
  /** This is false while the master does not see the minion's subscription yet; there are then no jobs. */
  readonly heard: boolean;
  /**
   * Publish loads without `serial`, to be matched, journalled and run like any other. Some may be repeats. At most one
   * is a kept job: the master hands out the next only when that has returned, which keeps them in order.
   */
  readonly jobs: readonly Dict[];
  /** The master's steady clock, in milliseconds from a start of its own. */
  readonly clock: number;
}

export const NOT_HEARD: PullReply = Object.freeze({ heard: false, jobs: [], clock: 0 });

/** A job's load holds here the time, by `PullReply.clock`, after which the minion must ask before starting it. */
export const DEADLINE_FIELD = 'saltpan_deadline';

/** This marks the load of a job that the master keeps for offline minions. Stock minions run it as it arrives. */
export const KEPT_FIELD = 'saltpan_kept';

/** Our master's acceptance gives here the bytes of the largest message that it takes. It hangs up on a larger one. */
export const MESSAGE_LIMIT_FIELD = 'saltpan_max_message';

/**
 * The minion's own ID for a job that it started by itself, in that job's load and in its `_return`, whose `jid` is `req`.
 * By it the master knows a result that is sent again.
 */
export const OWN_JOB_FIELD = 'saltpan_own';

/** Our master answers a clear `ping` that has `saltpan: 1` at once, so the minion can test a quiet request connection. */
export const PROBE_COMMAND = 'ping';

/** This marks the load of a job whose operator is following it. */
export const LIVE_FIELD = 'saltpan_live';

/** This marks the load of a job whose operator wants a profile. Its `_return` then has RENDERS_FIELD beside `return`. */
export const PROFILE_FIELD = 'saltpan_profile';
export const RENDERS_FIELD = 'saltpan_renders';

/** This marks a `_return` that stands in for a job that a crash cut short. It has a non-zero `retcode` and says why. */
export const INTERRUPTED_FIELD = 'interrupted';

/** The failure that stands for a job that our minion turned away starts with these words, by which the master knows it. */
export const NOT_RUN = 'The job was not run: ';

/** The jobs of reactions are recorded under this user. Our minion makes a burst of them wait instead of refusing it. */
export const REACTOR_USER = 'Reactor';

/**
 * The reply to our minion's `_return`.
 * - `stored`: it is on the master's disk, from this request or an earlier one.
 * - `refused`: it never will be, so the minion logs the reason and drops it.
 * - `failed`: it could not be stored now, so the minion keeps it and sends it again later.
 */
export interface Acknowledgement {
  readonly outcome: 'stored' | 'refused' | 'failed';
  readonly reason?: string;
  /** Kept jobs wait for this minion. */
  readonly more?: boolean;
}

/** Our master's acceptance has `true` here if it knows RETURN_PART_COMMAND. */
export const RETURN_PARTS_FIELD = 'saltpan_return_parts';

/**
 * Carries part of a large `_return`: `{jid, sha256, size, offset, data}`, where the hash and the size are those of its
 * packed fields. The master adds `data` only if `offset` is where its copy ends. It replies with one of:
 * - `{held: n}`: it has that many bytes, so the minion goes on from there;
 * - `{held: null}`: it has no room for parts now, so the minion sends an ordinary `_return`;
 * - an acknowledgement, once it has them all.
 */
export const RETURN_PART_COMMAND = '_saltpan_return_part';

/**
 * A minion sends `{jid, progress: [...]}` for a live job, before its return, and never repeats those steps. The reply is
 * empty. The master then offers it that job no more, so one that cannot journal a job sends no steps before it starts.
 */
export const PROGRESS_COMMAND = '_saltpan_progress';

export function writePull({ topic, starting, unfinished, passed, gap }: Pull): Dict {
  return dict({ topic, starting, unfinished: [...unfinished], passed: [...passed], gap });
}

export function readPull(load: Dict): Pull {
  const topic = load.get('topic');
  const jids = (field: string): string[] => (sequenceOf(load.get(field)) ?? []).map(str);
  return {
    topic: typeof topic === 'string' ? topic : undefined,
    starting: load.get('starting') === true,
    unfinished: jids('unfinished'),
    passed: jids('passed'),
    gap: load.get('gap') === true ? true : undefined,
  };
}

export function writePullReply({ heard, jobs, clock }: PullReply): Dict {
  return dict({ heard, jobs: [...jobs], clock });
}

export function readPullReply(reply: Value): PullReply {
  if (!(reply instanceof Dict)) return NOT_HEARD;
  const jobs = (sequenceOf(reply.get('jobs')) ?? []).filter((job) => job instanceof Dict);
  return { heard: reply.get('heard') === true, jobs, clock: Number(reply.get('clock') ?? 0) };
}

export function writeAcknowledgement({ outcome, reason, more }: Acknowledgement): Dict {
  return dict({ outcome, reason, more });
}

/** Anything but an explicit answer is a failure. */
export function readAcknowledgement(reply: Value): Acknowledgement {
  const fields = reply instanceof Dict ? reply : new Dict();
  const [outcome, reason] = [fields.get('outcome'), fields.get('reason')];
  return {
    outcome: outcome === 'stored' || outcome === 'refused' ? outcome : 'failed',
    reason: typeof reason === 'string' ? reason : undefined,
    more: fields.get('more') === true,
  };
}

export function writeProgress(progress: JobProgress): Dict {
  return dict({ ...progress });
}

/** Returns undefined for a kind that this version does not know. */
export function readProgress(item: Value | undefined): JobProgress | undefined {
  if (!(item instanceof Dict)) return undefined;
  const [kind, key, result, text] = ['kind', 'key', 'result', 'text'].map((field) => item.get(field));
  if (kind === 'state' && typeof key === 'string' && result instanceof Dict) return { kind, key, result };
  return kind === 'output' && typeof text === 'string' ? { kind, text } : undefined;
}

/**
 * The request is `{files: [[saltenv, path], …]}`. The reply has, for each in turn, what `_file_hash_and_stat` would
 * give, or null where the minion should ask that way: the master does not hash a large file, or report a fault, for a
 * mere look ahead. Only earlier releases' minions ask in this way; `file-questions.ts` has what replaces it.
 */
export const FILE_STATS_COMMAND = '_saltpan_file_stats';
export const MOST_FILES_AT_ONCE = 256;

/**
 * Our master's `_master_opts` has `true` here if it has `master_tops`. Our minion otherwise saves itself the `_master_tops`
 * request. If one of them fails the reply to that is text, which stops a stock minion's highstate too.
 */
export const MASTER_TOPS_FIELD = 'saltpan_master_tops';

/** A sign-in has `{id, signature}` here if the minion has a join token. See `crypto/join-token.ts`. */
export const JOIN_FIELD = 'saltpan_join';
/** A reply that leaves the key pending says here, in a word, why the token was not honoured. */
export const JOIN_FAULT_FIELD = 'saltpan_join_fault';

/**
 * A minion that can follow a rotation asks here for the master's key with this SHA-256 fingerprint. If that is not one
 * that the master serves, it answers with its newest. Any other minion gets the key that opens its `token`, or the oldest.
 */
export const WANTED_KEY_FIELD = 'saltpan_master_key';

/**
 * Holds the sender's chain of keys, up to the one that it uses now. See `crypto/key-chain.ts`. A minion's sign-in has
 * it once that minion has rotated its key. Every reply to a sign-in with WANTED_KEY_FIELD has it, if only empty, and so
 * tells that the master takes a minion's chain too.
 */
export const KEY_CHAIN_FIELD = 'saltpan_keys';

/**
 * While the master serves several keys, a publish's `sig` is by the oldest, and this field of its envelope by the newest.
 * It is false in a copy that is signed for stock minions that have moved, which our minion passes over.
 */
export const NEWEST_SIGNATURE_FIELD = 'saltpan_sig';
