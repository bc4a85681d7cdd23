import { type Awaitable, andThen } from '../../core/awaitable.js';
import { messageOf, UnavailableError } from '../../core/errors.js';
import { didYouMean } from '../../core/suggest.js';
import { LookupObject, NativeFunction, TemplateObject, Undefined } from '../../languages/jinja/runtime/objects.js';
import type { TemplateRun } from '../../languages/jinja/runtime/run.js';
import type { Context } from '../../plugin/context.js';
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';

/** With these, a template can change what the master serves, and then read it. */
const CHANGES_FILES = /^(?:cmd|git|http|publish|saltutil)\.|^cp\.push|^file\.(?:write|append|copy|rename|remove|touch)/;

/** The `salt` variable: `salt['cmd.run']`, `salt.cmd.run` and `'cmd.run' in salt`. */
export class SaltFunctions extends LookupObject {
  readonly typeName = 'salt';

  /** With a module's name, the object stands for that module, as `salt.cmd` does. */
  constructor(
    private readonly ctx: Context,
    private readonly module?: string,
  ) {
    super();
  }

  lookup(key: string, run: TemplateRun): Awaitable<Value> {
    if (this.module !== undefined) return this.#function(`${this.module}.${key}`, run);
    if (key.includes('.')) return this.#function(key, run);
    if (key === 'get')
      return new NativeFunction(key, (_, [name = null, fallback = null]) => this.#get(str(name), fallback));
    const modules = this.ctx.catalog.functions.modules();
    if (modules.includes(key)) return new SaltFunctions(this.ctx, key);
    return this.ctx.catalog.functions
      .members(key)
      .then((inSalt) =>
        inSalt.size > 0
          ? new SaltFunctions(this.ctx, key)
          : run.undefined(() => `'salt' has no module '${key}'.${didYouMean(key, modules)}`),
      );
  }

  #get(name: string, fallback: Value): Awaitable<Value> {
    return andThen(this.ctx.catalog.functions.find(name), (found) => (found ? callable(name, this.ctx) : fallback));
  }

  #function(name: string, run: TemplateRun): Awaitable<Value> {
    return andThen(this.ctx.catalog.functions.find(name), (found) =>
      found ? callable(name, this.ctx) : this.#missing(name, run),
    );
  }

  async #missing(name: string, run: TemplateRun): Promise<Value> {
    try {
      await this.ctx.catalog.functions.get(name);
      return callable(name, this.ctx);
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
      return run.undefined(() => `'salt' has no attribute '${name}': ${messageOf(error)}`);
    }
  }
}

export function callable(name: string, ctx: Context): NativeFunction {
  return new NativeFunction(name, (_, args, kwargs) => {
    const named = kwargs && new Dict(Array.from(kwargs, ([key, value]) => [key, asArgument(value)]));
    const result = ctx.call(name, args.map(asArgument), named);
    const { lookAhead } = ctx.files;
    return lookAhead && CHANGES_FILES.test(name) ? Promise.resolve(result).finally(lookAhead.forget) : result;
  });
}

/** Lists and dicts are passed as they are, so that a function can change them. */
function asArgument(value: Value): Value {
  // An undefined value is harmless as a default that turns out not to be needed.
  return value instanceof TemplateObject && !(value instanceof Undefined) ? value.plain() : value;
}
