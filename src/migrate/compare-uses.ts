import { allFunctions } from '../plugin/catalog.js';
import type { Context } from '../plugin/context.js';
import type { StateSpec } from '../plugin/state.js';
import type { Chunk } from '../tree/state/chunk.js';
import { servesConditions } from '../tree/state/conditions.js';
import { GLOBAL_ARGUMENTS } from '../tree/state/keywords.js';
import { repr, str } from '../value/repr.js';
import { Dict, sequenceOf } from '../value/value.js';
import type { Finding } from './compare/findings.js';
import { judgeKeyword } from './support.js';

/** A state, or a function that a state calls when it is applied. */
export interface Use {
  readonly chunk: Chunk;
  readonly kind: 'state' | 'function';
  readonly name: string;
  readonly servedBy: 'saltpan' | 'salt' | undefined;
}

export async function usesOf(chunk: Chunk, { catalog }: Context): Promise<Use[]> {
  const use = async (kind: Use['kind'], name: string): Promise<Use> => {
    const names = kind === 'state' ? catalog.states : allFunctions(catalog);
    const isOurs = (await (names.withoutSalt ?? names).find(name)) !== undefined;
    return { chunk, kind, name, servedBy: isOurs ? 'saltpan' : (await names.find(name)) && 'salt' };
  };
  // A `mod_watch` is part of the state that it belongs to.
  const uses = chunk.fun === 'mod_watch' ? [] : [await use('state', `${chunk.module}.${chunk.fun}`)];
  for (const name of functionsOf(chunk)) uses.push(await use('function', name));
  return uses;
}

function functionsOf({ module, name, args }: Chunk): Set<string> {
  const listed = args.names().filter((key) => key.includes('.'));
  const called =
    module !== 'module' ? [] : listed.length > 0 ? listed.map((key) => key.replace(/:.*/, '')) : [str(name)];
  const conditions = ['onlyif', 'unless']
    .flatMap((key) => sequenceOf(args.get(key)) ?? [args.get(key) ?? null])
    .flatMap((condition) => (condition instanceof Dict ? str(condition.get('fun') ?? '') : []));
  const slots = Array.from(repr(args.values).matchAll(/__slot__:salt:([\w.]+)\(/g), ([, fun = '']) => fun);
  return new Set([...called, ...conditions, ...slots].filter((fun) => /^\w+\.\w+$/.test(fun)));
}

/** Lists the arguments for which our state would fail. */
export function refusedArguments(chunk: Chunk, spec: StateSpec): Finding[] {
  return [...chunk.args.values].flatMap(([key, given]): Finding[] => {
    const argument = str(key);
    if (GLOBAL_ARGUMENTS.has(argument) || servesConditions(argument, chunk.args)) return [];
    const value = repr(given).includes('__slot__:') ? undefined : given;
    const found = judgeKeyword(`${chunk.module}.${chunk.fun}`, [spec], { name: argument, value });
    if (found?.level !== 'blocker') return [];
    // The binder's message may quote the value.
    const message = spec.params[argument]?.kind === 'named' ? 'Saltpan does not take this value.' : found.message;
    return [{ kind: 'unsupported', at: chunk, argument, message, saltpan: found.message }];
  });
}
