import { ConfigError, messageOf } from '../../../core/errors.js';
import type { MasterCall } from '../../../plugin/fleet.js';
import { parseWireArgs, splitKeyword } from '../../../plugin/wire-args.js';
import { compileRegex, type Regex } from '../../../value/regex.js';
import { repr, str } from '../../../value/repr.js';
import { Dict, type Value } from '../../../value/value.js';
import { listOf, type PublishedCall } from '../../jobs/calls.js';

/** Null stands for any value, which must still be given. */
interface ArgumentPatterns {
  readonly args: readonly (Regex | null)[];
  readonly kwargs: readonly (readonly [name: string, pattern: Regex | null])[];
}

/** One permission from a list in the form that `publisher_acl` and `external_auth` share. */
export interface Rule {
  /** A rule for functions on the master names `runner`, `wheel`, or a module of either. */
  readonly on?: string;
  /** A compound target. Without one, the rule covers every minion. */
  readonly target?: string;
  readonly fun: Regex;
  /** A call must fit one of these. Without them, any arguments are allowed. */
  readonly arguments?: readonly ArgumentPatterns[];
}

/** `where` names the list in messages. */
export function parseRules(entries: Value, where: string): Rule[] {
  return listOf(entries).flatMap((entry): Rule[] => {
    if (typeof entry === 'string') {
      return [entry.startsWith('@') ? { on: placeOf(entry), fun: pattern('', where) } : { fun: pattern(entry, where) }];
    }
    const [target, functions] = onlyEntry(entry, where);
    if (target.startsWith('@')) {
      return listOf(functions).map((item) => ({ on: placeOf(target), ...functionRule(item, where) }));
    }
    return listOf(functions).map((item) => ({
      target: target === '*' ? undefined : target,
      ...functionRule(item, where),
    }));
  });
}

function placeOf(entry: string): string {
  return entry.slice(1).replace(/^(runner|wheel)s$/, '$1');
}

function functionRule(item: Value, where: string): Rule {
  if (typeof item === 'string') return { fun: pattern(item, where) };
  const [fun, alternatives] = onlyEntry(item, where);
  return { fun: pattern(fun, where), arguments: listOf(alternatives).map((one) => argumentPatterns(one, where)) };
}

function argumentPatterns(item: Value, where: string): ArgumentPatterns {
  const kwargs = item instanceof Dict ? (item.get('kwargs') ?? new Dict()) : null;
  // A misspelt key would otherwise allow every argument.
  if (
    !(item instanceof Dict && kwargs instanceof Dict) ||
    [...item.keys()].some((k) => k !== 'args' && k !== 'kwargs')
  ) {
    throw new ConfigError(`${where}: expected a list under 'args' or a mapping under 'kwargs', not ${repr(item)}.`);
  }
  const optional = (value: Value): Regex | null => (value === null ? null : pattern(str(value), where));
  return {
    args: listOf(item.get('args') ?? null).map(optional),
    kwargs: [...kwargs].map(([name, value]) => [str(name), optional(value)]),
  };
}

function onlyEntry(item: Value, where: string): [string, Value] {
  const [entry, other] = item instanceof Dict ? item : [];
  if (entry && !other) return [str(entry[0]), entry[1]];
  throw new ConfigError(`${where}: expected a pattern or a mapping with one key, not ${repr(item)}.`);
}

export function pattern(text: string, where: string): Regex {
  try {
    return compileRegex(text);
  } catch (error) {
    throw new ConfigError(`${where}: ${messageOf(error)}`, { cause: error });
  }
}

/** As in Salt, a pattern need only match the start of a function's name or an argument. */
export function permitsCall(rule: Rule, call: PublishedCall): boolean {
  return rule.on === undefined && fitsCall(rule, call);
}

/** Under a module's entry, such as `@jobs`, patterns are for the name within the module. */
export function permitsOnMaster(rule: Rule, { client, fun, arg }: MasterCall): boolean {
  if (rule.on === 'runner' || rule.on === 'wheel') return rule.on === client && fitsCall(rule, { fun, arg });
  const prefix = `${rule.on}.`;
  return rule.on !== undefined && fun.startsWith(prefix) && fitsCall(rule, { fun: fun.slice(prefix.length), arg });
}

function fitsCall(rule: Rule, { fun, arg }: PublishedCall): boolean {
  return (
    rule.fun.match(fun) !== undefined && (rule.arguments?.some((patterns) => permitsArguments(patterns, arg)) ?? true)
  );
}

/** A keyword can be given twice, so every occurrence must fit. */
function permitsArguments({ args, kwargs }: ArgumentPatterns, arg: readonly Value[]): boolean {
  const positional: Value[] = [];
  const keywords: (readonly [Value, Value])[] = [];
  for (const item of arg) {
    // A minion would read this text as a keyword and its value as YAML, which shifts and hides what is checked here.
    if (typeof item === 'string' && splitKeyword(item)) return false;
    const call = parseWireArgs([item]);
    if (call.args.some((value) => value instanceof Dict && value.has('__kwarg__'))) return false;
    positional.push(...call.args);
    keywords.push(...call.kwargs);
  }
  const fits = (wanted: Regex | null, value: Value | undefined): boolean =>
    value !== undefined && (wanted === null || wanted.match(str(value)) !== undefined);
  return (
    args.every((wanted, index) => fits(wanted, positional[index])) &&
    kwargs.every(([name, wanted]) => {
      const given = keywords.filter(([key]) => key === name);
      return given.length > 0 && given.every(([, value]) => fits(wanted, value));
    })
  );
}
