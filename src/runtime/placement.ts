import { parseSimpleArgument } from '../languages/yaml/simple-argument.js';
import { SUBJECTS } from '../migrate/subjects.js';
import { moduleOf } from '../plugin/catalog.js';
import type { Place } from '../plugin/function.js';
import { parseWireArgs, splitKeyword } from '../plugin/wire-args.js';
import { mayBeCustom } from '../tree/extensions/overlay.js';
import { truthy, type Value } from '../value/value.js';
import type { Host } from './local.js';
import { type IndexEntry, PLACEMENT_INDEX } from './placement-index.js';
import type { FunctionCall } from './run-function.js';

/** Each place can also run the functions of those before it. */
const PLACES: readonly Place[] = ['daemon', 'shared process', 'job process', 'state run'];

/** Returns the place that suits all of a job's functions. It loads none of them. */
export function placeOfJob(calls: readonly FunctionCall[], host: Host): Place {
  const needed = calls.map(placeOf);
  const replaceable = calls.filter((call) => !controlsJobs(call)).map(({ fun }) => fun);
  const mayBeSalts = host.opts.get('salt_fallback') && calls.some(({ fun }) => !Object.hasOwn(SUBJECTS, moduleOf(fun)));
  if (mayBeSalts || mayBeCustom(replaceable, host)) needed.push('job process');
  return PLACES.findLast((place) => needed.includes(place)) ?? 'daemon';
}

export function controlsJobs({ fun }: FunctionCall): boolean {
  return entryOf(fun).controlsJobs === true;
}

export function runsStates({ fun }: FunctionCall): boolean {
  return entryOf(fun).runsIn === 'state run';
}

/** Returns one of the arguments that decide where and when a function runs, or null if the call leaves it out. */
export function decidingArgument({ fun, arg }: FunctionCall, name: 'template' | 'queue' | 'concurrent'): Value {
  const keywords = arg.map((item) => (typeof item === 'string' ? splitKeyword(item) : undefined));
  const text = keywords.findLast((keyword) => keyword?.[0] === name)?.[1];
  const { args, kwargs } = parseWireArgs(arg.filter((_, at) => !keywords[at]));
  const given = text === undefined ? kwargs.get(name) : parseSimpleArgument(text);
  return (given === undefined ? (text ?? args[entryOf(fun).positions?.[name] ?? -1]) : given) ?? null;
}

function placeOf(call: FunctionCall): Place {
  const { runsIn = 'job process' } = entryOf(call.fun);
  return runsIn === 'shared process' && truthy(decidingArgument(call, 'template')) ? 'job process' : runsIn;
}

function entryOf(fun: string): IndexEntry {
  const module = moduleOf(fun);
  // Unless the tree or Salt may provide the name, it only needs its error message.
  if (!Object.hasOwn(SUBJECTS, module)) return { runsIn: 'daemon' };
  return PLACEMENT_INDEX[module]?.[fun.slice(module.length + 1)] ?? {};
}
