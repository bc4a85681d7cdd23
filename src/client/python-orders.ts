/** Carries out what Salt's client classes ask for inside our Python process. Its other half is `clients.py`. */

import { ArgumentError, CommandError, DeniedError, isExplained, messageOf } from '../core/errors.js';
import { isJid } from '../core/jid.js';
import { parseArgument } from '../languages/yaml/argument.js';
import type { Context } from '../plugin/context.js';
import type { Fleet, JobEvent, MasterCall, OperatorCommand } from '../plugin/fleet.js';
import { parseWireArgs, splitKeyword, toWireArgs } from '../plugin/wire-args.js';
import * as commands from '../protocol/operator/commands.js';
import { CALL_RESULT, JOB_REQUEST, MASTER_CALL } from '../protocol/operator/messages.js';
import { flag, mapping, number, optional, record, type TypeOf, text } from '../value/shape.js';
import { Dict, dict, type Value } from '../value/value.js';
import type { BatchEvent } from './batch.js';
import { connectToMaster } from './connect.js';
import { logIn, logOut, resumeSession } from './login.js';
import { runReportedBatch } from './reported-batch.js';
import { describeAbsence, describeSilence } from './silence.js';

/** An order has one of `job`, `call` and `query`. */
const ORDER = record({
  job: optional(JOB_REQUEST),
  batch: optional(
    record({ size: optional(text), wait: optional(number), failhard: optional(flag), subset: optional(number) }),
  ),
  call: optional(MASTER_CALL),
  detach: optional(flag),
  token: optional(text),
  login: optional(record({ eauth: text, username: text, password: text })),
  query: optional(text),
  body: optional(mapping),
});
type Order = TypeOf<typeof ORDER>;

type Query = (body: Dict, fleet: Fleet) => Promise<Value>;

/** These stand for the caches that Salt's code opens by itself. */
const QUERIES: ReadonlyMap<string, Query> = new Map([
  queryFor(commands.CLEAR_MINION_DATA),
  queryFor(commands.FIND_JOBS),
  queryFor(commands.GET_JOB),
  queryFor(commands.GET_RETURNS),
  queryFor(commands.LIST_PRESENCE),
  queryFor(commands.MATCH_MINIONS),
  queryFor(commands.READ_MINION_DATA),
]);

function queryFor<Request, Reply>(command: OperatorCommand<Request, Reply>): [name: string, query: Query] {
  const { name, request, reply } = command;
  return [name, async (body, fleet) => reply.write(await fleet.ask(command, request.read(body, name))) ?? null];
}

/** Yields mappings. A failure is a last one, with the name of Salt's exception for it. */
export async function* carryOut(fields: Dict, ctx: Context): AsyncGenerator<Dict> {
  try {
    if (ctx.opts.role !== 'master') throw new CommandError("Salt's clients work only in code that the master runs.");
    const order = ORDER.read(fields, 'The call');
    const fleet = ctx.fleet ?? (await connectToMaster(ctx.opts, { signal: ctx.signal }));
    const query = QUERIES.get(order.query ?? '');
    if (query) yield dict({ value: await query(order.body ?? new Dict(), fleet) });
    else yield* asItsUser(order, fleet, ctx);
  } catch (error) {
    if (!isExplained(error)) throw error;
    yield dict({ error: exceptionFor(error), message: messageOf(error) });
  }
}

function exceptionFor(error: unknown): string {
  if (error instanceof DeniedError)
    return error.message.startsWith('Authentication') ? 'AuthenticationError' : 'AuthorizationError';
  return error instanceof ArgumentError ? 'SaltInvocationError' : 'SaltClientError';
}

/** Code that passes on a user's credentials means to have only that user's rights. */
async function* asItsUser(order: Order, fleet: Fleet, { opts, signal }: Context): AsyncGenerator<Dict> {
  if (order.token !== undefined) return yield* run(order, (await resumeSession(opts, order.token)).fleet, signal);
  if (!order.login) return yield* run(order, fleet, signal);
  const user = await logIn(opts, order.login);
  try {
    yield* run(order, user.fleet, signal);
  } finally {
    // Nobody else has seen this token, so one that cannot be revoked may be left to expire.
    await logOut(user).catch(() => {});
  }
}

async function* run({ job, batch, call, detach }: Order, fleet: Fleet, signal: AbortSignal): AsyncGenerator<Dict> {
  if (call && detach) yield dict({ jid: await fleet.start(withParsedText(call)) });
  else if (call) yield CALL_RESULT.write(await fleet.call(withParsedText(call), signal));
  if (!job) return;
  let jid: string | undefined;
  for await (const event of batch ? runReportedBatch(fleet, job, batch, signal) : fleet.run(job, signal)) {
    if ('jid' in event) jid = event.jid;
    const reply = replyFor(event, jid);
    if (reply) yield reply.set('jid', jid ?? null);
  }
}

function replyFor(event: Exclude<BatchEvent, { jid: unknown }> | JobEvent, jid = ''): Dict | undefined {
  if (event.type === 'published') return dict({ minions: [...event.minions] });
  if (event.type === 'silent') return dict({ id: event.id, silence: describeSilence(event, jid) });
  if (event.type === 'absent') return dict({ id: event.id, silence: describeAbsence(event), absent: true });
  if (event.type !== 'return') return undefined;
  return dict({ id: event.id, ret: event.value, retcode: event.retcode, success: event.success, out: event.outputter });
}

/** Salt reads a runner's text arguments as it does a command line. */
function withParsedText(call: MasterCall): MasterCall {
  const given = parseWireArgs(call.arg);
  const [args, kwargs]: [Value[], Dict] = [[], new Dict()];
  for (const item of given.args) {
    const [name, written] = (typeof item === 'string' && splitKeyword(item)) || [undefined, item];
    const value = typeof written === 'string' && !isJid(written) ? parseArgument(written) : written;
    if (name === undefined) args.push(value);
    else kwargs.set(name, value);
  }
  return { ...call, arg: toWireArgs({ args, kwargs: kwargs.update(given.kwargs) }) };
}
