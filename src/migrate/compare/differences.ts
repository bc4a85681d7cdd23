import { textOrBytes } from '../../core/text.js';
import { parseReference } from '../../tree/state/arguments.js';
import { type Chunk, keyOf } from '../../tree/state/chunk.js';
import { ChunkIndex } from '../../tree/state/chunk-index.js';
import { REFERENCE_LISTS, REQUISITES } from '../../tree/state/keywords.js';
import type { Origin } from '../../tree/state/origin.js';
import { repr, str } from '../../value/repr.js';
import { Dict, sequenceOf, typeName, type Value } from '../../value/value.js';
import { type Finding, type StatePlace, withoutExcerpt } from './findings.js';
import { lookupsOf, type MinionData } from './lookups.js';

/** These are judged by their effect, on the order or on other states' requisites, or are the compiler's own notes. */
const NOT_COMPARED = /^(?:__.*|state|order|name_order|names|prerequired)$/;

/** What a template gave under one product. */
export type Rendering = { readonly text: string | Uint8Array } | { readonly error: string };

/** Our compiled states, by which the requisites of both products are read. */
export interface Compiled {
  readonly chunks: readonly Chunk[];
  /** The states, such as `file.managed`, for which a `watch` is only a `require`. */
  readonly unreactive: ReadonlySet<string>;
}

/** Compares two lists of low chunks, each in the order in which it runs. */
export function stateDifferences(salt: readonly Dict[], ours: readonly Dict[], compiled: Compiled): Finding[] {
  const keyFor = matchingKeys(salt, ours);
  const byKey = (lows: readonly Dict[]): Lows => new Map(lows.map((low) => [keyFor(low), low]));
  const [theirs, own] = [byKey(salt), byKey(ours)];
  const argumentsOf = argumentReader(compiled);
  const findings: Finding[] = [];
  for (const [key, low] of theirs) {
    const other = own.get(key);
    if (other) findings.push(...argumentDifferences(placeOf(low), argumentsOf(low), argumentsOf(other)));
    else findings.push({ kind: 'only_salt', at: placeOf(low), message: 'Only Salt has it.', salt: nameOf(low) });
  }
  for (const [key, low] of own) {
    if (theirs.has(key)) continue;
    findings.push({ kind: 'only_saltpan', at: placeOf(low), message: 'Only Saltpan has it.', saltpan: nameOf(low) });
  }
  return [...findings, ...orderDifference(theirs, own)];
}

type Lows = ReadonlyMap<string, Dict>;

/** A state is known by its module and ID. Only where `names` has made several does the name count too. */
function matchingKeys(...sides: readonly (readonly Dict[])[]): (low: Dict) => string {
  const short = (low: Dict): string => repr([low.get('state') ?? null, str(low.get('__id__') ?? null)]);
  const repeated = new Set<string>();
  for (const lows of sides) {
    const seen = new Set<string>();
    for (const key of lows.map(short)) (seen.has(key) ? repeated : seen).add(key);
  }
  return (low) => (repeated.has(short(low)) ? `${short(low)} ${nameOf(low)} ${placeOf(low).fun}` : short(low));
}

function nameOf(low: Dict): string {
  return repr(low.get('name') ?? null);
}

function placeOf(low: Dict): StatePlace {
  const text = (key: string): string => str(low.get(key) ?? '');
  return { sls: text('__sls__'), id: text('__id__'), module: text('state'), fun: text('fun') };
}

/** A requisite becomes the states that it names, as there are many ways to write the same one. */
function argumentReader({ chunks, unreactive }: Compiled): (low: Dict) => Map<string, Value> {
  const index = new ChunkIndex(chunks);
  const named = (written: Value, origin: Origin): string[] => {
    const found = index.find(parseReference(written, origin));
    return found.length > 0 ? found.map(keyOf) : [repr(written)];
  };
  return (low) => {
    const { module, fun } = placeOf(low);
    const read = new Map<string, Value>([['saltenv', low.get('__env__') ?? null]]);
    const requisites = new Map<string, string[]>();
    for (const [key, value] of low) {
      const name = str(key);
      if (REQUISITES.has(name) || name === 'listen_in') {
        const kind = unreactive.has(`${module}.${fun}`) ? name.replace('watch', 'require') : name;
        const origin = chunks[0]?.args.origin;
        const states = origin ? (sequenceOf(value) ?? [value]).flatMap((written) => named(written, origin)) : [];
        requisites.set(kind, [...(requisites.get(kind) ?? []), ...states]);
      } else if (!NOT_COMPARED.test(name) && !REFERENCE_LISTS.has(name)) read.set(name, value);
    }
    for (const [kind, states] of requisites) if (states.length > 0) read.set(kind, [...new Set(states)].sort());
    return read;
  };
}

function argumentDifferences(at: StatePlace, salt: Map<string, Value>, ours: Map<string, Value>): Finding[] {
  return [...new Set([...salt.keys(), ...ours.keys()])].sort().flatMap((argument): Finding[] => {
    const values = [salt.get(argument), ours.get(argument)];
    const [theirs, own] = values.map((value) => (value === undefined ? undefined : canonical(value)));
    if (theirs === own) return [];
    const [saltType, ourType] = values.map((value) => (value === undefined ? 'not given' : typeName(value)));
    const message =
      saltType === ourType ? 'The values differ.' : `It is ${saltType} under Salt, and ${ourType} under Saltpan.`;
    return [{ kind: 'argument', at, argument, message, salt: theirs, saltpan: own }];
  });
}

/** Compares what a state would read through arguments such as `contents_pillar`. */
export function lookupDifferences(chunk: Chunk, salt: MinionData, ours: MinionData): Finding[] {
  return lookupsOf(chunk).flatMap(({ argument, read }) =>
    argumentDifferences(chunk, new Map([[argument, read(salt)]]), new Map([[argument, read(ours)]])),
  );
}

/** Tells `1` from `1.0` and `True`, but not a mapping from one in another order. */
function canonical(value: Value): string {
  if (value instanceof Dict) {
    const entries = Array.from(value, ([key, item]) => `${canonical(key)}: ${canonical(item)}`);
    return `{${entries.sort().join(', ')}}`;
  }
  const items = sequenceOf(value);
  return items ? `[${items.map(canonical).join(', ')}]` : repr(value);
}

/** Only the first is named, as one state that moves shifts all that follow. */
function orderDifference(salt: Lows, ours: Lows): Finding[] {
  const theirs = [...salt].filter(([key]) => ours.has(key));
  const own = [...ours].filter(([key]) => salt.has(key));
  const first = theirs.findIndex(([key], at) => key !== own[at]?.[0]);
  const [earlier, later] = [theirs[first]?.[1], own[first]?.[1]];
  if (!earlier || !later) return [];
  const { module, id } = placeOf(later);
  const message = `Salt runs it before '${module}: ${id}', and Saltpan after. The order may differ from here on.`;
  return [{ kind: 'order', at: placeOf(earlier), message }];
}

/** A template that fails under both is no difference: of a list of sources, only one need exist. */
export function templateDifference(at: StatePlace, argument: string, salt: Rendering, ours: Rendering): Finding[] {
  if ('error' in salt && 'error' in ours) return [];
  if ('error' in salt) return [{ kind: 'salt_error', at, argument, message: withoutExcerpt(salt.error) }];
  if ('error' in ours) return [{ kind: 'saltpan_error', at, argument, message: withoutExcerpt(ours.error) }];
  const [theirs = [], own = []] = [salt, ours].map(({ text }) =>
    Buffer.from(text)
      .toString('latin1')
      .split(/(?<=\n)/),
  );
  const line = (theirs.length > own.length ? theirs : own).findIndex((_, number) => theirs[number] !== own[number]);
  if (line === -1) return [];
  const [saltLine, ourLine] = [theirs, own].map((lines) => repr(textOrBytes(Buffer.from(lines[line] ?? '', 'latin1'))));
  const message = `The rendered template differs, first in line ${line + 1}.`;
  return [{ kind: 'template', at, argument, message, salt: saltLine, saltpan: ourLine }];
}
