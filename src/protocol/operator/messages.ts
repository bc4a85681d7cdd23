/**
 * The operator socket carries back-to-back packed mappings. A connection holds one exchange: a greeting, one request,
 * and replies up to one that has `end` or `error`. Closing it early cancels the request.
 */

import {
  ArgumentError,
  DeniedError,
  isExplained,
  messageOf,
  OutageError,
  RefusedError,
  SaltError,
  ThrottledError,
} from '../../core/errors.js';
import { isJid } from '../../core/jid.js';
import {
  type CallResult,
  type JobEvent,
  type JobRequest,
  type MasterCall,
  SILENCE_CAUSES,
} from '../../plugin/fleet.js';
import { RENDER_TIMES } from '../../plugin/render-times.js';
import {
  anyValue,
  checked,
  flag,
  inline,
  list,
  mapping,
  number,
  oneOf,
  optional,
  type RecordShape,
  record,
  type Shape,
  storedAs,
  type TypeOf,
  text,
  textField,
  withDefault,
} from '../../value/shape.js';
import { type Dict, dict, sequenceOf } from '../../value/value.js';
import { readProgress, writeProgress } from '../extensions.js';

export const OPERATOR_PROTOCOL_VERSION = 1;

/** The first message, which also has `version`. It holds one of `enrol`, `guest`, `token` and `secret`. */
export const GREETING = record({
  /** The user ID whose secret the master is to write. */
  enrol: optional(number),
  guest: optional(flag),
  token: optional(text),
  secret: optional(text),
  /** The remaining fields count only with the administrator's secret. */
  root: optional(flag),
  sudo: optional(text),
  /** Who used sudo to become the master's own user. It is only recorded. */
  sudoer: optional(text),
  behalf: optional(text),
  cause: optional(text),
});
export type Greeting = TypeOf<typeof GREETING>;

export const JOB_ID: Shape<string> = {
  ...text,
  read: (value, where) => {
    const jid = text.read(value, where);
    if (isJid(jid)) return jid;
    throw new ArgumentError(`'${jid}' is not a job ID, which has 20 digits.`);
  },
};

const functionNames: Shape<string | readonly string[]> = {
  read: (value, where) => (sequenceOf(value) ? list(text) : text).read(value, where),
  write: (fun) => (typeof fun === 'string' ? fun : [...fun]),
};
const wireArgs = withDefault(list(anyValue), []);

export const JOB_REQUEST: RecordShape<JobRequest> = record({
  target: inline(
    record({ expression: storedAs('tgt', anyValue), type: storedAs('tgt_type', text), delimiter: optional(text) }),
  ),
  fun: functionNames,
  arg: wireArgs,
  timeout: number,
  deliverWithin: storedAs('deliver_within', optional(number)),
  detach: optional(flag),
  live: optional(flag),
  profile: optional(flag),
  extra: optional(mapping),
});

/** The second message. It has either a job to run, or the name and body of one of the declared commands. */
export const REQUEST = record({ run: optional(JOB_REQUEST), ask: optional(text), body: optional(mapping) });
export type OperatorRequest = TypeOf<typeof REQUEST>;

export const MASTER_CALL: RecordShape<MasterCall> = record({
  client: oneOf('runner', 'wheel'),
  fun: checked('the name of a runner or wheel function', (fun): fun is string => typeof fun === 'string' && fun !== ''),
  arg: wireArgs,
});

const result = { value: anyValue, retcode: number, success: flag, outputter: optional(text) };

export const CALL_RESULT: RecordShape<CallResult> = record({ jid: JOB_ID, ...result, threw: optional(flag) });

const PUBLISHED = record({ jid: optional(text), minions: list(text) });
const RETURNED = record({ id: text, ...result, clones: optional(list(text)), renders: optional(RENDER_TIMES) });
const SILENT = record({
  id: text,
  cause: oneOf(...SILENCE_CAUSES),
  lastSeen: optional(number),
  denied: optional(flag),
});

export function writeJobEvent(event: JobEvent): Dict {
  if (event.type === 'published') return dict({ ...event, minions: [...event.minions] });
  if (event.type === 'progress') return dict({ ...event, progress: writeProgress(event.progress) });
  if (event.type === 'return') return RETURNED.write(event).set('type', event.type);
  return dict({ ...event });
}

/** Returns undefined for a kind of event that this version does not know. */
export function readJobEvent(fields: Dict): JobEvent | undefined {
  const [type, where] = [fields.get('type'), "A job's event"];
  if (type === 'published') return { type, jid: undefined, ...PUBLISHED.read(fields, where) };
  if (type === 'silent') return { type, ...SILENT.read(fields, where) };
  if (type === 'return') return { type, ...RETURNED.read(fields, where) };
  const progress = readProgress(fields.get('progress'));
  return progress && { type: 'progress', id: text.read(fields.get('id'), where), progress };
}

/** The kinds of failure that a client can tell apart. A subclass comes before its parent. */
const FAILURES = [
  ['denied', DeniedError],
  ['throttled', ThrottledError],
  ['refused', RefusedError],
  ['outage', OutageError],
  ['request', SaltError],
] as const;

export function writeFailure(error: unknown): Dict {
  return dict({
    error: isExplained(error) ? messageOf(error) : "The master failed unexpectedly. See the master's log.",
    kind: FAILURES.find(([, kind]) => error instanceof kind)?.[0] ?? 'outage',
  });
}

export function readFailure(reply: Dict): SaltError | undefined {
  const message = textField(reply, 'error');
  if (message === undefined) return undefined;
  return new (FAILURES.find(([name]) => name === reply.get('kind'))?.[1] ?? SaltError)(message);
}
