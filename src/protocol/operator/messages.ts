/**
 * What passes over the operator socket, as back-to-back packed mappings. A connection carries one exchange: a greeting,
 * one request, and replies up to one that has `end` or `error`. Closing it early cancels the request.
 */
import {
  ArgumentError,
  DeniedError,
  isExplained,
  OutageError,
  RefusedError,
  SaltError,
  ThrottledError,
} from '../../core/errors.js';
import type { CallResult, JobEvent, JobRequest, MasterCall, SilenceCause } from '../../plugin/fleet.js';
import { str } from '../../value/repr.js';
import { Dict, dict, Float, numberOf, sequenceOf, type Value } from '../../value/value.js';
import { readProgress, writeProgress } from '../extensions.js';

export const OPERATOR_PROTOCOL_VERSION = 1;

/** The kinds of failure that a client can tell apart, each before those that it is a case of. */
const FAILURES = [
  ['denied', DeniedError],
  ['throttled', ThrottledError],
  ['refused', RefusedError],
  ['outage', OutageError],
  ['request', SaltError],
] as const;

export function writeFailure(error: unknown): Dict {
  return dict({
    error: isExplained(error) ? error.message : "The master failed unexpectedly. See the master's log.",
    kind: FAILURES.find(([, kind]) => error instanceof kind)?.[0] ?? 'outage',
  });
}

export function readFailure(reply: Dict): SaltError | undefined {
  const message = textField(reply, 'error');
  if (message === undefined) return undefined;
  return new (FAILURES.find(([name]) => name === reply.get('kind'))?.[1] ?? SaltError)(message);
}

export function writeJobRequest(request: JobRequest): Dict {
  const { target, fun, arg, timeout, detach, deliverWithin, live, extra } = request;
  return dict({
    tgt: target.expression,
    tgt_type: target.type,
    delimiter: target.delimiter,
    fun: typeof fun === 'string' ? fun : [...fun],
    arg: [...arg],
    timeout: new Float(timeout),
    deliver_within: deliverWithin === undefined ? undefined : new Float(deliverWithin),
    detach,
    live,
    extra,
  });
}

export function readJobRequest(fields: Dict): JobRequest {
  const [fun, extra] = [fields.get('fun') ?? null, fields.get('extra')];
  const timeout = numberField(fields, 'timeout');
  const type = textField(fields, 'tgt_type');
  if (timeout === undefined || type === undefined) throw new ArgumentError('A job needs a target and a timeout.');
  return {
    target: { expression: fields.get('tgt') ?? null, type, delimiter: textField(fields, 'delimiter') },
    fun: sequenceOf(fun)?.map(str) ?? str(fun),
    arg: sequenceOf(fields.get('arg')) ?? [],
    timeout,
    deliverWithin: numberField(fields, 'deliver_within'),
    detach: fields.get('detach') === true,
    live: fields.get('live') === true,
    extra: extra instanceof Dict ? extra : undefined,
  };
}

export function writeJobEvent(event: JobEvent): Dict {
  if (event.type === 'published') return dict({ ...event, minions: [...event.minions] });
  if (event.type === 'progress') return dict({ ...event, progress: writeProgress(event.progress) });
  return dict({ ...event });
}

/** Undefined for a kind of event that this version does not know. */
export function readJobEvent(fields: Dict): JobEvent | undefined {
  const [type, id = ''] = [fields.get('type'), textField(fields, 'id')];
  if (type === 'published') {
    return { type, jid: textField(fields, 'jid'), minions: (sequenceOf(fields.get('minions')) ?? []).map(str) };
  }
  if (type === 'silent') {
    return { type, id, cause: fields.get('cause') as SilenceCause, lastSeen: numberField(fields, 'lastSeen') };
  }
  if (type === 'return') {
    const [value, retcode] = [fields.get('value') ?? null, numberField(fields, 'retcode') ?? 0];
    const [success, outputter] = [fields.get('success') === true, textField(fields, 'outputter')];
    return { type, id, value, retcode, success, outputter };
  }
  const progress = readProgress(fields.get('progress'));
  return progress && { type: 'progress', id, progress };
}

export function writeMasterCall({ client, fun, arg }: MasterCall): Dict {
  return dict({ client, fun, arg: [...arg] });
}

export function readMasterCall(fields: Dict): MasterCall {
  const [client, fun] = [fields.get('client'), textField(fields, 'fun')];
  if ((client !== 'runner' && client !== 'wheel') || !fun) throw new ArgumentError('Name a runner or wheel function.');
  return { client, fun, arg: sequenceOf(fields.get('arg')) ?? [] };
}

export function writeCallResult({ jid, value, retcode, success, outputter, threw }: CallResult): Dict {
  return dict({ jid, value, retcode, success, outputter, threw });
}

export function readCallResult(fields: Dict): CallResult {
  return {
    jid: textField(fields, 'jid') ?? '',
    value: fields.get('value') ?? null,
    retcode: numberField(fields, 'retcode') ?? 0,
    success: fields.get('success') === true,
    outputter: textField(fields, 'outputter'),
    threw: fields.get('threw') === true,
  };
}

export function textField(fields: Dict, name: string): string | undefined {
  const value: Value | undefined = fields.get(name);
  return typeof value === 'string' ? value : undefined;
}

export function numberField(fields: Dict, name: string): number | undefined {
  const n = numberOf(fields.get(name));
  return n === undefined ? undefined : Number(n);
}
