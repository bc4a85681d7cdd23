import type { CallResult, OperatorCommand, OperatorStream, Target } from '../../plugin/fleet.js';
import {
  anyValue,
  byName,
  flag,
  inline,
  list,
  mapping,
  number,
  oneOf,
  optional,
  pair,
  type RecordShape,
  record,
  type Shape,
  storedAs,
  type TypeOf,
  text,
  withDefault,
} from '../../value/shape.js';
import { Dict } from '../../value/value.js';
import { CALL_RESULT, JOB_REQUEST, JOB_ID as jid, MASTER_CALL } from './messages.js';

function command<Request, Reply>(
  name: string,
  request: RecordShape<Request>,
  reply: Shape<Reply>,
): OperatorCommand<Request, Reply> {
  return { name, request, reply };
}

function stream<Request, Item>(
  name: string,
  request: RecordShape<Request>,
  item: Shape<Item>,
): OperatorStream<Request, Item> {
  return { name, request, reply: list(item), item };
}

const noFields = record({});
const noReply: Shape<void> = { read: () => {}, write: () => null };
const texts = list(text);

/** The reply is the job's publish load, with `minions`. */
export const GET_JOB = command('jobs.get', record({ jid }), optional(mapping));
/** Each item is a minion's ID and its return load. */
export const GET_RETURNS = stream('jobs.returns', record({ jid }), pair(mapping));

const jobSearch = record({
  minion: optional(text),
  user: optional(text),
  failed: optional(flag),
  /** Both times are milliseconds since the epoch. */
  since: optional(number),
  until: optional(number),
  limit: optional(number),
  /** A job must fit one glob of each list, and have one entry of `metadata`. */
  functions: optional(texts),
  targets: optional(texts),
  metadata: optional(mapping),
  withoutFindJob: storedAs('without_find_job', optional(flag)),
});
export type JobSearch = TypeOf<typeof jobSearch>;
/** The items are publish loads, newest first. */
export const FIND_JOBS = stream('jobs.find', jobSearch, mapping);

const waitingFilter = record({ jid: optional(jid), id: storedAs('minion', optional(text)) });
export const LIST_WAITING = stream(
  'waiting.list',
  waitingFilter,
  record({ load: inline(mapping), waiting: texts, expires: number }),
);
/** The reply lists, by job, the minions that will not get it. */
export const CANCEL_WAITING = command('waiting.cancel', waitingFilter, mapping);

export const STORED_KINDS = ['grains', 'pillar', 'mine'] as const;
export type StoredKind = (typeof STORED_KINDS)[number];

const kind = oneOf(...STORED_KINDS);
const targetFields: RecordShape<Target> = record({
  expression: storedAs('tgt', withDefault(anyValue, '*')),
  type: storedAs('tgt_type', withDefault(text, 'glob')),
  delimiter: optional(text),
});
const target = inline(targetFields);
const minionPresence = record({
  status: storedAs('whereabouts', oneOf('connected', 'gone', 'unknown')),
  lastSeen: storedAs('last_seen', optional(number)),
});

export const MATCH_MINIONS = command('minions.match', targetFields, texts);
export const LIST_PRESENCE = command('minions.presence', noFields, byName(minionPresence));
export const REMOVE_KEYS = command('minions.remove', record({ ids: texts }), noReply);
/** Each item is a minion's ID and its data, which is None if the master has none. */
export const READ_MINION_DATA = stream('minions.data', record({ target, kind }), pair(anyValue));
/** `fun` limits it to one entry of the mine. The reply lists the minions that matched. */
export const CLEAR_MINION_DATA = command('minions.clear', record({ target, kind, fun: optional(text) }), texts);
export const READ_MINE = command('mine.get', record({ target, fun: text }), mapping);

/** The accepted minions that have been silent since another key was denied under their ID. */
export const LIST_DENIED = command('minions.denied', noFields, texts);

const joinTerms = { match: text, uses: number };
/** Times are milliseconds since the epoch. */
const joinToken = record({ id: text, ...joinTerms, expires: number, user: text, revoked: flag, minions: texts });
export const CREATE_JOIN_TOKEN = command(
  'join.create',
  record({ ...joinTerms, seconds: number }),
  record({ token: text, id: text, expires: number }),
);
export const LIST_JOIN_TOKENS = command('join.list', noFields, list(joinToken));
export const REVOKE_JOIN_TOKEN = command('join.revoke', record({ id: text }), flag);

const masterKeyStatus = record({
  /** The public keys that the master serves, oldest first. */
  keys: texts,
  /** The accepted minions that have not used the newest, with what each was when it last used an older one. */
  behind: byName(oneOf('stock', 'ours', 'unseen')),
});
export type MasterKeyStatus = TypeOf<typeof masterKeyStatus>;
export const GET_MASTER_KEYS = command('master_key.status', noFields, masterKeyStatus);
export const ROTATE_MASTER_KEY = command('master_key.rotate', record({ signingKey: optional(text) }), text);
/** The reply has the keys that were retired, and who was behind. */
export const RETIRE_MASTER_KEYS = command('master_key.retire', record({ force: flag }), masterKeyStatus);

const call = inline(MASTER_CALL);
const jidOrResult: Shape<string | CallResult> = {
  read: (value, where) => (value instanceof Dict ? CALL_RESULT : text).read(value, where),
  write: (item) => (typeof item === 'string' ? item : CALL_RESULT.write(item)),
};

/** The master runs the function. The items are the job ID and then, unless `detach` is set, the result. */
export const CALL_ON_MASTER = stream('runs.call', record({ call, detach: optional(flag) }), jidOrResult);
/** These two record a function that runs in the caller's own process. */
export const BEGIN_RUN = command('runs.begin', record({ call, pid: optional(number) }), jid);
export const END_RUN = command('runs.end', record({ call, result: inline(CALL_RESULT) }), noReply);
export const LIST_RUNS = command('runs.list', noFields, list(mapping));

/** The first item is empty, and says that the master listens. Each later one is an event's tag and data. */
export const FOLLOW_EVENTS = stream('events.follow', record({ tag: withDefault(text, '*') }), optional(pair(mapping)));
export const FIRE_EVENT = command('events.fire', record({ tag: text, data: optional(mapping) }), noReply);
export const FIRE_HOOK = command('hook.fire', record({ path: optional(text), data: optional(mapping) }), noReply);

/** Each item maps one tag to its files. */
export const LIST_REACTORS = command('reactor.list', noFields, list(mapping));
/** These two reply with whether they changed anything. */
export const ADD_REACTOR = command('reactor.add', record({ tag: text, locations: texts }), flag);
export const DELETE_REACTOR = command('reactor.delete', record({ tag: text }), flag);
/** The reply says whether this master reacts, after `value` has been set. */
export const REACTOR_LEADER = command('reactor.leader', record({ value: optional(flag) }), flag);

/** Each wave holds a connection to the master. Beyond this many, a batch saves up its free slots for a larger wave. */
export const MOST_OPEN_JOBS = 128;

/** `reason` says why the batch halted, and is absent if it ran to its end. */
const batchEnding = record({ reason: optional(text), running: texts, unstarted: texts });
export type BatchEnding = TypeOf<typeof batchEnding>;

const lastReportOnly: Shape<BatchEnding | undefined> = {
  ...optional(batchEnding),
  read: (value, where) => (mapping.read(value, where).has('running') ? batchEnding.read(value, where) : undefined),
};
const batchReport = record({
  /** How many minions have answered the batch's ping. */
  total: number,
  size: number,
  /** How many returned, with whatever status. */
  completed: number,
  /** How many were sent the job and gave no result. */
  failed: number,
  active: number,
  /** The job IDs of the waves in progress. */
  jobs: texts,
  ending: inline(lastReportOnly),
});
/** How far a batch has come, as its driver tells the master. */
export type BatchReport = TypeOf<typeof batchReport>;

/** These two record a batch that the caller drives. The reply to a report is true if the batch is to stop. */
export const BEGIN_BATCH = command(
  'batches.begin',
  record({ job: JOB_REQUEST, report: batchReport, pid: optional(number) }),
  jid,
);
export const REPORT_BATCH = command('batches.report', record({ jid: text, report: inline(batchReport) }), flag);

const batchSettings = record({
  size: optional(text),
  wait: optional(number),
  subset: optional(number),
  failhard: optional(flag),
});
/** There is no `jid` if no minion answered the ping. */
const startedBatch = record({ jid: optional(jid), absent: texts });
export type StartedBatch = TypeOf<typeof startedBatch>;
/** The master drives this batch, so it goes on without its caller. */
export const START_BATCH = command(
  'batches.start',
  record({ job: JOB_REQUEST, settings: inline(batchSettings) }),
  startedBatch,
);
export const LIST_BATCHES = command('batches.list', noFields, list(mapping));
export const GET_BATCH = command('batches.status', record({ jid: text }), optional(mapping));
/** The reply lists the jobs of the waves in progress, and is empty if there is no such batch. */
export const STOP_BATCH = command('batches.stop', record({ jid: text }), optional(texts));

const login = record({
  /** A section of `external_auth`, such as `pam`. */
  eauth: text,
  username: text,
  password: text,
  /** The token's life in seconds, where `token_expire_user_override` allows a choice. */
  expiresIn: optional(number),
  /** The network address that the login came from, for the log and the limit on failures. */
  source: optional(text),
});
export type Login = TypeOf<typeof login>;

/** Times are milliseconds since the epoch. `perms` holds the entries of `external_auth` that apply. */
const loginSession = record({
  token: text,
  eauth: text,
  name: text,
  start: number,
  expires: number,
  perms: list(anyValue),
});
export type LoginSession = TypeOf<typeof loginSession>;

export const OPEN_SESSION = command('session.open', login, loginSession);
export const GET_SESSION = command('session.get', noFields, loginSession);
export const CLOSE_SESSION = command('session.close', noFields, noReply);
