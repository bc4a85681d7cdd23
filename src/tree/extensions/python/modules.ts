import { SaltError } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { type Declaration, type FunctionSpec, Outcome } from '../../../plugin/function.js';
import { type Param, p } from '../../../plugin/params.js';
import { type Plan, type Report, type StateSite, type StateSpec, succeeded } from '../../../plugin/state.js';
import { Dict, dict } from '../../../value/value.js';
import type { Loaded } from '../contract/language.js';
import { readReport } from '../contract/report.js';
import { PythonException } from './interpreter.js';
import { askPython, type PythonTarget } from './request.js';
import { fromWire, toWire, type Wire } from './wire.js';

interface Parameter {
  readonly name: string;
  readonly kind: 'named' | 'rest' | 'extra';
  /** A required parameter has no default. */
  readonly default?: Wire;
}

interface Description {
  readonly name: string;
  readonly doc: string;
  readonly params: readonly Parameter[];
  readonly outputter: string | null;
}

interface Described {
  readonly name: string;
  readonly aliases?: readonly string[];
  readonly functions: readonly Description[];
  /** What `__virtual__` gave as its reason for declining. */
  readonly declined?: string;
  readonly provider?: string;
}

/** One function of a loaded module. */
interface Member {
  readonly target: PythonTarget;
  readonly fullName: string;
  readonly description: Description;
  readonly siblings: readonly Description[];
}

/** A module of the tree's or of Salt's. */
export interface PythonModule {
  readonly target: PythonTarget;
  /** What errors call it. */
  readonly label: string;
}

export function pythonFunctions(module: PythonModule, ctx: Context): Promise<Loaded<FunctionSpec>> {
  return load(module, ctx, functionOf);
}

export function pythonStates(module: PythonModule, ctx: Context): Promise<Loaded<StateSpec>> {
  return load(module, ctx, stateOf);
}

async function load<Spec>(
  { target, label }: PythonModule,
  ctx: Context,
  adapt: (member: Member) => Spec,
): Promise<Loaded<Spec>> {
  const reply = await askPython({ op: 'describe', target }, { ctx, kind: target.kind, label }).catch(
    (error: unknown) => {
      throw error instanceof PythonException ? new SaltError(error.message) : error;
    },
  );
  const { name, aliases, functions, declined, provider } = reply as Described;
  const members = functions.map((described): [string, Spec] => {
    const description = target.inSalt ? { ...described, doc: `Served by ${label}.\n\n${described.doc}` } : described;
    const member = { target: { ...target, member: described.name }, fullName: `${name}.${described.name}` };
    return [described.name, adapt({ ...member, description, siblings: functions })];
  });
  if (declined === undefined) return { name, aliases, provider, members: new Map(members) };
  const unavailable = `'${target.stem}' __virtual__ returned False${declined && `: ${declined}`}`;
  return { unavailable, members: new Map(members) };
}

function declarationOf({ description, target }: Member): Declaration & { readonly target: PythonTarget } {
  const params = Object.fromEntries(description.params.map((parameter) => [parameter.name, paramOf(parameter)]));
  return { summary: description.doc, params, target };
}

function paramOf({ kind, default: fallback }: Parameter): Param<unknown> {
  if (kind !== 'named') return p[kind]('');
  return fallback === undefined ? p.any('') : p.any('').default(fromWire(fallback));
}

/** The `__pub_*` keywords of the job's own function. Salt's `salt-call` makes up a few. */
function publishedWith({ job, command }: Context): Dict {
  if (command !== 'salt-call') return job.published;
  return dict({ __pub_fun: job.fun, __pub_pid: process.pid, __pub_jid: job.jid, __pub_tgt: 'salt-call' });
}

function functionOf(member: Member): FunctionSpec {
  const { target, fullName, description } = member;
  const takesAny = description.params.some(({ kind }) => kind === 'extra');
  return {
    ...declarationOf(member),
    run: async ({ args, kwargs }, ctx) => {
      const published = takesAny && ctx.job.fun === fullName ? publishedWith(ctx) : [];
      const jid = target.kind === 'runners' ? ctx.job.jid : undefined;
      const call = { jid, args: args.map(toWire), kwargs: toWire(new Dict(kwargs).update(published)) };
      const reply = await askPython({ op: 'call', target, ...call }, { ctx, kind: target.kind, label: fullName });
      const { value, retcode } = reply as { value: Wire; retcode: number };
      return new Outcome(fromWire(value), retcode, description.outputter ?? undefined);
    },
  };
}

function stateOf(member: Member): StateSpec {
  const { target, description, siblings } = member;
  const watcher = siblings.find(({ name }) => name === 'mod_watch');
  const declaration = declarationOf(member);
  return {
    ...declaration,
    // Python's `*args` can be given nothing in a state.
    params: Object.fromEntries(Object.entries(declaration.params).filter(([, { kind }]) => kind !== 'rest')),
    plan: (kwargs, ctx, site) => planOf(member, kwargs, ctx, site),
    planWatch:
      watcher &&
      ((kwargs, ctx, site) => {
        const offered = new Dict(kwargs).set('sfun', description.name);
        const takesAny = watcher.params.some(({ kind }) => kind === 'extra');
        const given = takesAny ? new Dict(offered) : new Dict();
        for (const { name } of watcher.params) {
          const value = offered.has(name) ? offered.get(name) : site.chunk.get(name);
          if (value !== undefined) given.set(name, value);
        }
        return planOf({ ...member, target: { ...target, member: watcher.name } }, given, ctx, site);
      }),
    aggregateLow: siblings.some(({ name }) => name === 'mod_aggregate')
      ? async (chunks, ctx, site) => {
          const label = `${target.stem}.mod_aggregate`;
          const message = { op: 'aggregate', target, chunks: chunks.map(toWire), low: toWire(site.chunk) };
          const reply = await askPython(message, { ctx, kind: 'states', label, site });
          const { low, taken } = reply as { low: Wire; taken: number[] };
          const merged = fromWire(low);
          if (!(merged instanceof Dict)) throw new SaltError(`${label} must return the low chunk.`);
          return { low: merged, taken };
        }
      : undefined,
  };
}

/** A Python state looks and acts in one call, and reads `__opts__['test']` to know which. So planning calls nothing. */
function planOf({ target, fullName }: Member, kwargs: Dict, base: Context, site: StateSite): Plan {
  const run = async (test: boolean): Promise<Report> => {
    const ctx = base.derive({ opts: base.opts.with(dict({ test })) });
    const message = { op: 'state', target, kwargs: toWire(kwargs), low: toWire(site.chunk), saltenv: site.saltenv };
    const returned = await askPython(message, { ctx, kind: 'states', label: fullName, site });
    return readReport(fromWire(returned as Wire), fullName);
  };
  return { predicted: succeeded(''), predict: () => run(true), apply: () => run(false) };
}
