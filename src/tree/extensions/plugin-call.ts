import { isExplained, SaltError, UnavailableError } from '../../core/errors.js';
import type { Call } from '../../plugin/bind.js';
import type { Context } from '../../plugin/context.js';
import { Outcome } from '../../plugin/function.js';
import { Dict, type Value } from '../../value/value.js';
import type { PluginKind } from './contract/files.js';
import type { Registered } from './contract/jinja.js';
import { type PluginModule, saltPlugin, treePlugin } from './plugins.js';
import { PythonException } from './python/interpreter.js';
import { askPython, type PythonCaller } from './python/request.js';
import { fromWire, toWire, type Wire } from './python/wire.js';
import { hasPackagedSalt, installedSalt } from './salt/installed.js';

/** Salt never replaces a name that is built in. */
export async function findPlugin(
  kind: PluginKind,
  name: string,
  ctx: Context,
  isBuiltIn: boolean,
): Promise<CallablePlugin | undefined> {
  const module =
    (await treePlugin(kind, name, ctx, isBuiltIn)) ?? (isBuiltIn ? undefined : await saltPlugin(kind, name, ctx));
  return module && new CallablePlugin(name, module, ctx);
}

/** A plugin of the tree's or of Salt's that supplies or shapes data, for the job that loaded it. */
export class CallablePlugin {
  constructor(
    readonly name: string,
    private readonly module: PluginModule,
    private readonly ctx: Context,
  ) {}

  /** Undefined if the plugin has no such function. */
  parameters(member: string): string[] | undefined {
    const spec = this.module.functions.get(member);
    return spec && Object.keys(spec.params);
  }

  /** Whatever goes wrong in the plugin comes back as one of our errors. `render` serves a renderer's `renderers`. */
  async call(member: string, call: Call, render?: PythonCaller['render']): Promise<Value> {
    const { ctx } = this;
    const { functions, source, target } = this.module;
    const spec = functions.get(member);
    if (!spec) throw new UnavailableError(`'${this.name}' (${source}) has no function '${member}'.`);
    try {
      if (!target) {
        const result = await spec.run(call, ctx);
        return result instanceof Outcome ? result.value : result;
      }
      const message = {
        op: 'plugin',
        target: { ...target, member },
        args: call.args.map(toWire),
        kwargs: toWire(call.kwargs),
      };
      const reply = await askPython(message, { ctx, kind: target.kind, label: `${this.name}.${member}`, render });
      const { value, altered } = reply as { value: Wire; altered: [number, Wire][] };
      for (const [at, now] of altered) refill(call.args[at], fromWire(now));
      return fromWire(value);
    } catch (error) {
      ctx.signal.throwIfAborted();
      if (isExplained(error)) throw error;
      throw new SaltError(error instanceof PythonException ? error.message : `${source}: ${String(error)}`);
    }
  }
}

/** Calls a Jinja filter, test or global of the tree's. Its file imports Salt, and so runs in Salt's Python. */
export async function callRegistered(
  { kind, name, folder, file }: Registered,
  args: readonly Value[],
  kwargs: Dict | undefined,
  ctx: Context,
): Promise<Value> {
  const python = hasPackagedSalt(ctx) ? (await ctx.memo.of(createSaltSlot)(ctx))?.python : undefined;
  const target = { kind: file.kind, path: file.path, stem: file.stem, member: name, python };
  const call = { args: args.map(toWire), kwargs: toWire(kwargs ?? new Dict()) };
  const message = { op: 'jinja', target, kind, folder, ...call };
  try {
    return fromWire((await askPython(message, { ctx, kind: 'modules', label: `The Jinja ${kind} '${name}'` })) as Wire);
  } catch (error) {
    throw error instanceof PythonException ? new SaltError(error.message) : error;
  }
}

/** A template may call a filter thousands of times, and a job looks for Salt only once. */
function createSaltSlot(): typeof installedSalt {
  let found: ReturnType<typeof installedSalt> | undefined;
  return (host) => {
    found ??= installedSalt(host);
    return found;
  };
}

function refill(given: Value | undefined, now: Value): void {
  if (!(given instanceof Dict && now instanceof Dict)) return;
  for (const key of [...given.keys()]) if (!now.has(key)) given.delete(key);
  given.update(now);
}
