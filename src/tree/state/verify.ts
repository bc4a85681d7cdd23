import { repr, str } from '../../value/repr.js';
import { Dict, typeName, type Value } from '../../value/value.js';
import { declared, type High, splitFunction, throwIfAny } from './high.js';
import { REQUISITES } from './keywords.js';
import type { Origin } from './origin.js';

/** Checks the shape of every declaration. Throws a CompileError that lists the faults. */
export function verifyHigh(high: High): void {
  throwIfAny(declared(high.data).flatMap(([id, body]) => [...faultsOfId(high, id, body)]));
}

function* faultsOfId(high: High, id: Value, body: Value): Generator<string> {
  if (!(body instanceof Dict)) return yield `The type ${str(id)} in ${str(body)} is not formatted as a dictionary`;
  const origin = high.originOf(body);
  const subject = `'${str(id)}' in SLS '${str(body.get('__sls__') ?? null)}'`;
  if (typeof id !== 'string') {
    yield origin.explain(
      `ID ${subject} is not formed as a string, but is type ${typeName(id)}. It may need to be quoted.`,
    );
  }
  for (const [module, items] of declared(body)) {
    if (Array.isArray(items)) yield* faultsOfDeclaration(str(module), items, subject, high.originOf(items));
    else if (items !== null) {
      const hint = items instanceof Dict ? "\n  Start each argument with '- '." : '';
      yield origin.at(module).explain(`State ${subject} is not formed as a list`) + hint;
    } else {
      const advice = 'When not passing any arguments to a state, the colon must be omitted.';
      const fault = `ID ${subject} contains a short declaration (${str(module)}) with a trailing colon. ${advice}`;
      yield origin.at(module).explain(fault);
    }
  }
}

function* faultsOfDeclaration(module: string, items: Value[], subject: string, origin: Origin): Generator<string> {
  const funs = [splitFunction(module)[1], ...items].filter((item) => typeof item === 'string');
  for (const [at, item] of items.entries()) {
    if (item instanceof Dict) yield* faultsOfArgument(item, subject, origin.at(at));
    else if (typeof item === 'string' && item.trim().includes(' ')) {
      const advice = 'a function with whitespace is not supported, perhaps this is an argument that is missing a ":"';
      const fault = `The function "${item}" in state ${subject.replaceAll("'", '"')} has whitespace, ${advice}`;
      yield origin.at(at).explain(fault);
    }
  }
  if (funs.length === 0) yield origin.explain(`No function declared in state ${subject}`);
  if (funs.length > 1) {
    const fault = `Too many functions declared in state ${subject}. Please choose one of the following: ${funs.join(', ')}`;
    const joined = items.findIndex((item) => typeof item === 'string' && item.includes(':'));
    const at = joined === -1 ? items.findIndex((item) => typeof item === 'string') : joined;
    yield origin.at(at).explain(fault) +
      (joined === -1 ? '' : "\n  An argument needs a space after its ':'. A no-break space (U+00A0) is not one.");
  }
}

export function* faultsOfArgument(argument: Dict, subject: string, origin: Origin): Generator<string> {
  const [key, value] = [...argument][0] ?? ['', null];
  if (key === 'names' && !Array.isArray(value)) {
    yield origin.at(key).explain(`The 'names' argument in state ${subject} needs to be formed as a list`);
  }
  if (typeof key !== 'string' || !REQUISITES.has(key)) return;
  if (argument.size > 1) yield origin.explain(`Multiple dictionaries defined in argument of state ${subject}`);
  if (!Array.isArray(value)) {
    const hint = value === null ? `\n  It is empty. Its items must be indented further than '- ${key}:'.` : '';
    return yield origin.at(key).explain(`The ${key} statement in state ${subject} needs to be formed as a list`) + hint;
  }
  for (const [at, reference] of value.entries()) {
    const fault = faultOfReference(reference, subject);
    if (fault) yield origin.at(key, at).explain(fault);
  }
}

function faultOfReference(reference: Value, subject: string): string | undefined {
  if (typeof reference === 'string') return undefined;
  if (!(reference instanceof Dict) || reference.size !== 1) {
    const where = subject.replaceAll("'", '');
    return `Requisite declaration ${repr(reference)} in state ${where} is not formed as a single key dictionary`;
  }
  const [type, target] = [...reference][0] ?? ['', null];
  const [module, fun] = splitFunction(str(type));
  if (fun !== undefined) {
    const advice = `Requisite types must not contain dots, did you mean '${module}'?`;
    return `Invalid requisite type '${str(type)}' in state ${subject.replace(' in SLS', ', in SLS')}. ${advice}`;
  }
  if (!(target instanceof Dict) && !Array.isArray(target)) return undefined;
  return `Illegal requisite "${repr(target)}" in state ${subject}, please check your syntax.`;
}
