import { type Awaitable, andThen } from '../../../core/awaitable.js';
import { ValueError } from '../../../core/errors.js';
import { didYouMean } from '../../../core/suggest.js';
import { str } from '../../../value/repr.js';
import { Dict, Tuple, type Value } from '../../../value/value.js';
import { Markup, TemplateObject } from '../runtime/objects.js';
import type { TemplateRun } from '../runtime/run.js';
import type { Evaluate, Execute, Scope } from '../runtime/scope.js';
import { mapInTurn } from '../runtime/waiting.js';
import type { MacroDefinition } from '../syntax/ast.js';
import { compileExpression } from './expressions.js';

interface MacroParameter {
  readonly name: string;
  readonly fallback: Evaluate | undefined;
}

interface MacroCode {
  readonly name: string;
  readonly params: readonly MacroParameter[];
  readonly body: Execute;
  readonly takes: { readonly varargs: boolean; readonly kwargs: boolean; readonly caller: boolean };
}

/** Compiles a macro into a function that defines it within a scope. */
export function compileMacro({ name, params, reads }: MacroDefinition, body: Execute): (scope: Scope) => Value {
  const takes = (special: string): boolean => reads.has(special) && !params.some((param) => param.name === special);
  const code: MacroCode = {
    name,
    body,
    takes: { varargs: takes('varargs'), kwargs: takes('kwargs'), caller: takes('caller') },
    params: params.map((param) => ({
      name: param.name,
      fallback: param.fallback && compileExpression(param.fallback),
    })),
  };
  return (scope) => new Macro(code, scope);
}

class Macro extends TemplateObject {
  readonly typeName = 'Macro';

  constructor(
    private readonly code: MacroCode,
    private readonly home: Scope,
  ) {
    super();
  }

  override repr(): string {
    return `<Macro '${this.code.name}'>`;
  }

  override attribute(name: string): Value | undefined {
    const { params, takes } = this.code;
    if (name === 'name') return this.code.name;
    if (name === 'arguments') return new Tuple(params.map((param) => param.name));
    if (name === 'catch_kwargs') return takes.kwargs;
    if (name === 'catch_varargs') return takes.varargs;
    return name === 'caller' ? takes.caller : undefined;
  }

  override call(run: TemplateRun, args: readonly Value[], kwargs?: Dict): Awaitable<Value> {
    const autoescape = run.callingScope?.autoescape;
    const scope = this.home.inner();
    const omitted = this.#bind(scope, args, kwargs && new Dict(kwargs));
    const output = run.enter(() => {
      const defaults = mapInTurn(
        omitted,
        ({ name, fallback }) => fallback && andThen(fallback(scope), (value) => scope.set(name, value)),
      );
      return andThen(defaults, () => run.capture(() => this.code.body(scope)));
    });
    return andThen(output, ({ text }) => (autoescape ? new Markup(text) : text));
  }

  /** Sets the parameters, using up `named`, and lists those that were not given. */
  #bind(scope: Scope, args: readonly Value[], named: Dict | undefined): MacroParameter[] {
    const { name, params, takes } = this.code;
    const take = (key: string): Value | undefined => {
      const value = named?.get(key);
      named?.delete(key);
      return value;
    };
    const omitted = params.filter((param, at) => {
      const value = at < args.length ? args[at] : take(param.name);
      scope.set(
        param.name,
        value === undefined ? scope.run.undefined(() => `parameter '${param.name}' was not provided`) : value,
      );
      return value === undefined;
    });
    if (takes.caller) scope.set('caller', take('caller') ?? scope.run.undefined(() => 'No caller defined'));
    if (takes.kwargs) scope.set('kwargs', named ?? new Dict());
    else if (named?.size) {
      const [unknown = ''] = Array.from(named.keys(), str);
      const names = params.map((param) => param.name);
      if (names.includes(unknown))
        throw new ValueError(`macro '${name}' got multiple values for argument '${unknown}'`);
      throw new ValueError(`macro '${name}' takes no keyword argument '${unknown}'.${didYouMean(unknown, names)}`);
    }
    if (takes.varargs) scope.set('varargs', new Tuple(args.slice(params.length)));
    else if (args.length > params.length) {
      throw new ValueError(`macro '${name}' takes not more than ${params.length} argument(s)`);
    }
    return omitted;
  }
}
