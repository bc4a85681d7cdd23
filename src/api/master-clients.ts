import { LONGEST_TIMER_MS, onAbort } from '../core/lifecycle.js';
import { parseArgument } from '../languages/yaml/argument.js';
import { bind } from '../plugin/bind.js';
import type { CallResult, MasterCall } from '../plugin/fleet.js';
import { p } from '../plugin/params.js';
import { parseWireArgs, splitKeyword, toWireArgs } from '../plugin/wire-args.js';
import { eventStamp } from '../protocol/events/bus.js';
import { str } from '../value/repr.js';
import { Dict, dict, type Value } from '../value/value.js';
import type { ApiClient, CommandScope } from './command.js';
import { HttpError } from './http-error.js';
import { keepingJobIds } from './local-clients.js';

const CALL = {
  fun: p.str('The function'),
  arg: p.list('Arguments, where text is read as on a command line').default([]),
  kwarg: p.dict('Keyword arguments').optional(),
  timeout: p.number('Seconds to wait for the result').optional(),
  full_return: p.bool("Give a runner's whole event").default(false),
  rest: p.extra('Further keyword arguments'),
};

interface Command {
  readonly call: MasterCall;
  readonly timeout: number | null;
  readonly full: boolean;
}

function commandOf(client: MasterCall['client'], fields: Dict): Command {
  const given = bind(CALL, { args: [], kwargs: fields }, { warn: () => {} });
  const [args, kwargs]: [Value[], Dict] = [[], new Dict()];
  for (const item of given.arg) {
    const [name, text] = (typeof item === 'string' && splitKeyword(item)) || [undefined, item];
    const value = keepingJobIds(typeof text === 'string' ? parseArgument(text) : text);
    if (name === undefined) args.push(value);
    else kwargs.set(name, value);
  }
  for (const [name, value] of [...(given.kwarg ?? []), ...given.rest]) kwargs.set(name, keepingJobIds(value));
  const call = { client, fun: given.fun, arg: toWireArgs({ args, kwargs }) };
  return { call, timeout: given.timeout, full: given.full_return };
}

/** Past the timeout only the wait ends: the master finishes the function and stores its result. */
export async function awaitCall(call: MasterCall, scope: CommandScope, timeout?: number | null): Promise<CallResult> {
  const seconds = timeout ?? scope.opts.get('rest_timeout');
  const waiting = new AbortController();
  const late = new HttpError(504, `${call.fun} is still running after ${seconds} s. Its result will be in /jobs.`);
  const timer = setTimeout(() => waiting.abort(late), Math.min(seconds * 1000, LONGEST_TIMER_MS));
  const release = onAbort(scope.signal, () => waiting.abort(scope.signal.reason));
  try {
    return await scope.user.fleet.call(call, waiting.signal);
  } finally {
    clearTimeout(timer);
    release();
  }
}

export const runner: ApiClient = async (fields, scope) => {
  const { call, timeout, full } = commandOf('runner', fields);
  const { jid, value, success, threw } = await awaitCall(call, scope, timeout);
  // The bare message could be taken for a result.
  if (threw && !full) throw new HttpError(400, str(value));
  if (!full) return [value];
  const { args, kwargs } = parseWireArgs(call.arg);
  const data = dict({
    fun: `runner.${call.fun}`,
    jid,
    user: scope.user.session.name,
    fun_args: [...args, ...(kwargs.size > 0 ? [kwargs] : [])],
    _stamp: eventStamp(),
    return: value,
    success,
  });
  return [dict({ data, tag: `salt/run/${jid}/ret` })];
};

export const wheel: ApiClient = async (fields, scope) => {
  const { call, timeout } = commandOf('wheel', fields);
  const { jid, value, success } = await awaitCall(call, scope, timeout);
  const [tag, user] = [`salt/wheel/${jid}`, scope.user.session.name];
  return [dict({ tag, data: dict({ fun: `wheel.${call.fun}`, jid, tag, user, return: value, success }) })];
};

export function starting(client: MasterCall['client']): ApiClient {
  return async (fields, { user }) => {
    const jid = await user.fleet.start(commandOf(client, fields).call);
    return [dict({ tag: `salt/${client === 'wheel' ? 'wheel' : 'run'}/${jid}`, jid })];
  };
}
