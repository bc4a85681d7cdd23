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

const RUNS_COMMAND = /^cmd\.(?:run|retcode|shell$|script|exec_code)/;

/** Where Python finds one of a module's functions. */
export interface PythonTarget {
  readonly kind: ModuleKind;
  /** A module of Salt's has `inSalt` instead. */
  readonly path?: string;
  readonly stem: string;
  readonly member?: string;
  /** The names of the files of Salt's that may provide the module. */
  readonly inSalt?: readonly string[];
  /** The file of Salt's is a named provider, and so serves whatever its `__virtual__` says. */
  readonly asProvider?: boolean;
  /** The interpreter, where that is not `python_executable`. */
  readonly python?: string;
}

export interface PythonCaller {
  readonly ctx: Context;
  readonly kind: ModuleKind;
  /** What errors call the work. */
  readonly label: string;
  readonly site?: StateSite;
  /** A request that never ends has its callbacks served in the context of their own time. */
  readonly currentContext?: () => Promise<Context>;
  /** Runs another renderer for the one that is being called. */
  readonly render?: (name: string, data: Value, variables: Dict, ctx: Context) => Promise<Value>;
}

/** The `target` of a request decides which interpreter gets it. */
type Message = { readonly target?: PythonTarget; readonly [field: string]: unknown };

/** Runs one request in the job's Python process, which is started if need be, and serves its callbacks. */
export function askPython(message: Message, caller: PythonCaller): Promise<unknown> {
  const { ctx, label } = caller;
  const interpreters = ctx.memo.of(Interpreters.create);
  const { frames } = interpreters;
  const python = pythonOf(message.target, ctx);
  return interpreters.use(
    ctx,
    python,
    () => new Interpreter(ctx, python),
    (interpreter) => {
      const shared = {
        grains: toWire(ctx.grains),
        pillar: toWire(ctx.pillar),
        opts: toWire(ctx.opts.data),
        role: ctx.opts.role,
        environment: { ...process.env },
        umask: process.umask(),
        modules: { generation: interpreters.generation, utils: foldersOf(ctx.opts, 'utils') },
      };
      const answer = async (callback: Callback): Promise<unknown> => {
        // What Python started through us stops when Python does, as it does when the caller's signal aborts.
        const signal = interpreter.ended;
        const asking = { ...caller, ctx: ((await caller.currentContext?.()) ?? ctx).derive({ signal }) };
        if (callback.op === 'order') return interpreter.orders.serve(callback, asking.ctx);
        return interpreters.within(interpreter, frames, () => serve(callback, asking, python));
      };
      return interpreter.request({ ...message, runas: ctx.runas }, shared, { ctx, label, answer });
    },
  );
}

function pythonOf(target: PythonTarget | undefined, { opts }: Context): string {
  return target?.python ?? opts.get('python_executable');
}

async function serve(
  callback: Exclude<Callback, { op: 'order' }>,
  caller: PythonCaller,
  python: string,
): Promise<unknown> {
  const { ctx, site } = caller;
  if (callback.op === 'event') return fireForRunner(ctx, callback.tag, fromWire(callback.data));
  if (callback.op === 'run')
    return toWire(callback.part === 'running' ? (site?.results ?? new Dict()) : [...(site?.chunks ?? [])]);
  if (callback.op === 'render') {
    if (!caller.render) throw new CommandError('`renderers` can be used only while a renderer runs.');
    return toWire(await caller.render(callback.name, fromWire(callback.data), fromWire(callback.kwargs) as Dict, ctx));
  }
  if (callback.op === 'state') {
    const [args, kwargs] = [callback.args.map(fromWire), fromWire(callback.kwargs) as Dict];
    return toWire(await callState(callback.name, args, kwargs, callback.test, caller));
  }
  const kind = callback.table === 'functions' ? caller.kind : callback.table;
  if (callback.op === 'call') {
    const call = { args: callback.args.map(fromWire), kwargs: fromWire(callback.kwargs) as Dict };
    return callFunction(callback.name, call, { ...caller, kind });
  }
  const table: Namespace<Declaration> = callback.table === 'states' ? ctx.catalog.states : callableFrom(kind, ctx);
  if (callback.op === 'list') return allNames(table);
  const spec = await ((!callback.withSalt && table.withoutSalt) || table).find(callback.name);
  const target = spec && 'target' in spec ? (spec.target as PythonTarget) : undefined;
  // A tree's functions in one process call each other directly, so that they can pass objects that are not data.
  // A runner that an engine calls needs a `__salt__` of its own, though.
  const isAlike = (target?.kind === 'runners') === (caller.kind === 'runners');
  return target?.path && isAlike && pythonOf(target, ctx) === python ? target : spec !== undefined;
}

/**
 * Also gives what a caller in the same process would notice: a mapping that was changed in place, as by
 * `defaults.merge` or `grains.set`; a command's status in `__context__`; and a default that came back.
 */
async function callFunction(name: string, call: Call, { ctx, kind }: PythonCaller): Promise<object> {
  const given = [...call.args, ...call.kwargs.values()];
  const before = given.map((value) => (value instanceof Dict ? deepCopy(value) : value));
  const { value, retcode } = await callFrom(kind, ctx, name, call);
  const altered = given.flatMap((now, at) =>
    now instanceof Dict && !equal(now, before[at] ?? null) ? [[at, toWire(now)]] : [],
  );
  // The first argument is what the function works on, such as a Path, which must come back as text.
  const same = given.lastIndexOf(value);
  return {
    value: toWire(value),
    altered,
    same: same > 0 || (same === 0 && value instanceof Dict) ? same : undefined,
    retcode: retcode !== 0 || RUNS_COMMAND.test(name) ? retcode : undefined,
    grains: /^grains\.(set|del|append|remove)/.test(name) ? toWire(ctx.grains) : undefined,
  };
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
