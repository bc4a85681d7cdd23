import { ArgumentError } from '../core/errors.js';
import { didYouMean } from '../core/suggest.js';
import { equal } from '../value/compare.js';
import { str } from '../value/repr.js';
import { Dict, truthy, type Value } from '../value/value.js';
import type { Args, Param, Params } from './params.js';

export interface Call {
  readonly args: readonly Value[];
  readonly kwargs: Dict;
}

export interface BindPolicy {
  /** Told of each argument that has no effect. */
  readonly warn: (message: string) => void;
  /** Whether a keyword that matches no parameter gets a warning instead of an error. */
  readonly toleratesUnknown?: boolean;
}

/** Matches a call to declared parameters by Python's rules. The wire, templates, states and runners all use it. */
export function bind<P extends Params>(params: P, call: Call, policy: BindPolicy): Args<P> {
  // `Object.entries` would be half the cost of binding a state, which may have sixty parameters.
  const names = Object.keys(params);
  const given = assignPositional(params, names, call.args);
  const extraName = names.find((name) => params[name]?.kind === 'extra');
  const extra = new Dict();
  for (const [key, value] of call.kwargs) {
    const name = str(key);
    if (Object.hasOwn(params, name) && !isVariadic(params[name])) {
      if (given.has(name)) throw new ArgumentError(`got multiple values for argument '${name}'`);
      given.set(name, value);
    } else if (extraName !== undefined) extra.set(name, value);
    else if (policy.toleratesUnknown) {
      policy.warn(`The argument '${name}' is unknown and has no effect.${didYouMean(name, Object.keys(params))}`);
    } else {
      throw new ArgumentError(`got an unexpected keyword argument '${name}'.${didYouMean(name, Object.keys(params))}`);
    }
  }
  if (extraName !== undefined) given.set(extraName, extra);
  const bound: Record<string, unknown> = {};
  for (const name of names) bound[name] = settle(name, params[name] as Param<unknown>, given.get(name), policy);
  return bound as Args<P>;
}

function isVariadic(param: Param<unknown> | undefined): boolean {
  return param?.kind === 'rest' || param?.kind === 'extra';
}

function assignPositional(params: Params, names: readonly string[], args: readonly Value[]): Map<string, Value> {
  const given = new Map<string, Value>();
  for (const [at, value] of args.entries()) {
    const name = names[at];
    if (name === undefined || params[name]?.kind === 'extra') break;
    if (params[name]?.kind === 'rest') return given.set(name, args.slice(at));
    given.set(name, value);
  }
  if (args.length > given.size) {
    throw new ArgumentError(`takes ${given.size} positional arguments but ${args.length} were given`);
  }
  return given;
}

function settle(name: string, param: Param<unknown>, value: Value | undefined, policy: BindPolicy): unknown {
  if (value === undefined) {
    if (param.fallback === undefined) throw new ArgumentError(`missing 1 required positional argument: '${name}'`);
    return param.absent();
  }
  if (param.kind === 'unsupported' && differsFromDefault(value, param)) {
    throw new ArgumentError(`The argument '${name}' is not supported. ${param.doc}`);
  }
  if (param.kind === 'ignored' && differsFromDefault(value, param)) {
    policy.warn(`The argument '${name}' has no effect. ${param.doc}`);
  }
  try {
    return param.coerce(value);
  } catch (error) {
    throw error instanceof ArgumentError ? new ArgumentError(`The argument '${name}' ${error.message}.`) : error;
  }
}

function differsFromDefault(value: Value, { fallback = null }: Param<unknown>): boolean {
  return (truthy(value) || truthy(fallback)) && !equal(value, fallback);
}
