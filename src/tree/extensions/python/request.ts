import { ArgumentError, CommandError, isExplained } from '../../../core/errors.js';
import type { Call } from '../../../plugin/bind.js';
import type { Namespace } from '../../../plugin/catalog.js';
import type { Context } from '../../../plugin/context.js';
import type { Declaration } from '../../../plugin/function.js';
import type { StateSite } from '../../../plugin/state.js';
import { equal } from '../../../value/compare.js';
import { str } from '../../../value/repr.js';
import { Dict, deepCopy, dict, type Value } from '../../../value/value.js';
import { callableFrom, callFrom } from '../contract/call-through.js';
import { foldersOf, type ModuleKind } from '../contract/files.js';
import { type Callback, Interpreter } from './interpreter.js';
import { Interpreters } from './interpreters.js';
import { fromWire, toWire } from './wire.js';

/** Where Python finds one of a module's functions. */
export interface PythonTarget {
  readonly kind: ModuleKind;
  readonly path: string;
  readonly stem: string;
  readonly member?: string;
}

export interface PythonCaller {
  readonly ctx: Context;
  readonly kind: ModuleKind;
  /** What errors call the work. */
  readonly label: string;
  readonly site?: StateSite;
}

/** Runs one request in the job's Python process, which is started if need be, and serves its callbacks. */
export function askPython(message: object, caller: PythonCaller): Promise<unknown> {
  const { ctx, label } = caller;
  ctx.signal.throwIfAborted();
  const interpreters = ctx.memo.of(Interpreters.create);
  const shared = {
    grains: toWire(ctx.grains),
    pillar: toWire(ctx.pillar),
    opts: toWire(ctx.opts.data),
    environment: { ...process.env },
    umask: process.umask(),
    modules: { generation: interpreters.generation, utils: foldersOf(ctx.opts, 'utils') },
  };
  const interpreter = interpreters.take(ctx, () => new Interpreter(ctx));
  let inner: PythonCaller | undefined;
  const answer = (callback: Callback): Promise<unknown> => {
    // What Python started through us stops when Python does.
    inner ??= { ...caller, ctx: ctx.derive({ signal: AbortSignal.any([ctx.signal, interpreter.ended]) }) };
    const asking = inner;
    return interpreters.within(interpreter, () => serve(callback, asking));
  };
  return interpreter.request(message, shared, { ctx, label, answer });
}

async function serve(callback: Callback, caller: PythonCaller): Promise<unknown> {
  const { ctx, kind } = caller;
  if (callback.op === 'find' || callback.op === 'list') {
    const table: Namespace<Declaration> = callback.table === 'states' ? ctx.catalog.states : callableFrom(kind, ctx);
    return callback.op === 'find' ? whereIs(await table.find(callback.name)) : allNames(table);
  }
  if (callback.op === 'event') return fireForRunner(ctx, callback.tag, fromWire(callback.data));
  const [args, kwargs] = [callback.args.map(fromWire), fromWire(callback.kwargs) as Dict];
  if (callback.op === 'call') return callFunction(callback.name, { args, kwargs }, caller);
  return toWire(await callState(callback.name, args, kwargs, callback.test, caller));
}

/** Also gives what the function changed in place, as `defaults.merge` does its argument and `grains.set` the grains. */
async function callFunction(name: string, call: Call, { ctx, kind }: PythonCaller): Promise<object> {
  const given = [...call.args, ...call.kwargs.values()];
  const before = given.map((value) => (value instanceof Dict ? deepCopy(value) : value));
  const value = toWire(await callFrom(kind, ctx, name, call));
  const altered = given.flatMap((now, at) =>
    now instanceof Dict && !equal(now, before[at] ?? null) ? [[at, toWire(now)]] : [],
  );
  return { value, altered, grains: /^grains\.(set|del|append|remove)/.test(name) ? toWire(ctx.grains) : undefined };
}

/** A runner works without a master too, and then its events only reach the operator. */
async function fireForRunner({ fleet, job, log }: Context, suffix: string, data: Value): Promise<null> {
  if (!(data instanceof Dict)) throw new ArgumentError("An event's data must be a mapping.");
  await job.print?.(`${suffix}: ${str(data.get('message') ?? data)}`);
  try {
    await fleet?.fire(`salt/run/${job.jid}/${suffix}`, data);
  } catch (error) {
    if (!isExplained(error)) throw error;
    log.warn(`The event '${suffix}' was not fired. ${error.message}`);
  }
  return null;
}

/** Python calls its own functions directly, so that they can pass each other objects that are not data. */
function whereIs(spec: Declaration | undefined): unknown {
  return spec === undefined ? false : 'target' in spec ? spec.target : true;
}

async function allNames(table: Namespace<Declaration>): Promise<string[]> {
  const names: string[] = [];
  for (const module of table.modules()) names.push(...(await table.members(module)).keys());
  return names;
}

async function callState(
  name: string,
  args: Value[],
  kwargs: Dict,
  test: boolean,
  caller: PythonCaller,
): Promise<Dict> {
  const { site } = caller;
  if (!site) throw new CommandError('__states__ can be used only while a state runs.');
  const ctx = caller.ctx.derive({ opts: caller.ctx.opts.with(dict({ test })) });
  const spec = await ctx.catalog.states.get(name);
  const positional = Object.keys(spec.params);
  if (args.length > positional.length) throw new ArgumentError(`${name} takes ${positional.length} arguments.`);
  const given = new Dict(args.map((value, at) => [positional[at] ?? null, value])).update(kwargs);
  const plan = await spec.plan(given, ctx, site);
  const { result, comment, changes, extra } = await (test ? (plan.predict?.() ?? plan.predicted) : plan.apply());
  return dict({ name: given.get('name') ?? null, changes, result, comment }).update(extra ?? []);
}
