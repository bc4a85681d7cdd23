import { pack, unpack } from '../protocol/codec.js';
import { type Chunk, lowData } from '../tree/state/chunk.js';
import { str } from '../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../value/value.js';
import {
  type Compiled,
  lookupDifferences,
  type Rendering,
  stateDifferences,
  templateDifference,
} from './compare/differences.js';
import { type Finding, withoutExcerpt } from './compare/findings.js';
import type { MinionData } from './compare/lookups.js';
import { type FileTemplate, hasTemplate } from './compare/templates.js';
import type { Use } from './compare-uses.js';

/** What we make of the highstate. It fills as the work goes on, and has `errors` if that stopped. */
export interface OurSide extends Compiled {
  chunks: Chunk[];
  pillar: Dict;
  grains: Dict;
  errors: readonly string[];
  readonly unreactive: Set<string>;
  readonly uses: Use[];
  readonly refused: Finding[];
  readonly files: (readonly [FileTemplate, Rendering])[];
}

export function lacking({ uses }: OurSide): Use[] {
  return uses.filter(({ servedBy }) => !servedBy);
}

/** `theirs` is the answer of `python/render_with_salt.py`, if there is a Salt. */
export function findingsOf(ours: OurSide, theirs: Dict | undefined): Finding[] {
  const listed = (key: string): readonly Value[] => sequenceOf(theirs?.get(key)) ?? [];
  const advice = "Salt is not installed here. If it is, set 'python_executable' to its Python.";
  const faults: Finding[] = [
    ...(theirs ? [] : [{ kind: 'not_installed', message: advice } as const]),
    ...listed('errors').map((error): Finding => ({ kind: 'salt_error', message: withoutExcerpt(str(error)) })),
    ...ours.errors.map((error): Finding => ({ kind: 'saltpan_error', message: withoutExcerpt(error) })),
  ];
  if (faults.length > 0) return faults;
  // What Salt lacks as well may come with a package that the run installs.
  const missing = lacking(ours).filter((_, at) => listed('has')[at] === true);
  // Salt makes a `require` of the `watch` of a state that it cannot load yet.
  const compiled = { ...ours, unreactive: new Set([...ours.unreactive, ...listed('unloaded').map(str)]) };
  const lows = (values: Value): Dict[] => (sequenceOf(values) ?? []).filter((low) => low instanceof Dict);
  const [saltData, ourData] = [
    dataIn(theirs),
    dataIn(unpack(pack(dict({ pillar: ours.pillar, grains: ours.grains })))),
  ];
  const files = ours.files.map(([{ chunk, argument }, own], at) => {
    return { chunk, argument, own, salt: renderingOf(listed('files')[at]) };
  });
  return [
    ...missing.map(({ chunk, kind, name }): Finding => {
      return { kind: 'unsupported', at: chunk, message: `Saltpan lacks the ${kind} ${name}.` };
    }),
    ...ours.refused,
    // Ours pass through the codec as Salt's did, so that a date or a set has the same form.
    ...stateDifferences(lows([...listed('chunks')]), lows(unpack(pack(ours.chunks.map(lowData)))), compiled),
    ...ours.chunks.flatMap((chunk) => lookupDifferences(chunk, saltData, ourData)),
    ...files.flatMap(({ chunk, argument, salt, own }) => templateDifference(chunk, argument, salt, own)),
    ...unrendered(ours.chunks, files),
  ];
}

function dataIn(answer: Value | undefined): MinionData {
  const part = (key: string): Dict => {
    const value = answer instanceof Dict && answer.get(key);
    return value instanceof Dict ? value : new Dict();
  };
  return { pillar: part('pillar'), grains: part('grains') };
}

/** Nothing shows that such a template gives the same, so its minion is not called ready. */
function unrendered(
  chunks: readonly Chunk[],
  files: readonly { chunk: Chunk; argument: string; salt: Rendering; own: Rendering }[],
): Finding[] {
  const rendered = new Set(files.flatMap(({ chunk, salt, own }) => ('text' in salt || 'text' in own ? chunk : [])));
  const failed = files.flatMap(({ chunk, argument, salt, own }): Finding[] => {
    // A folder needs all its files, and a list of sources only one.
    if ('text' in salt || 'text' in own || (chunk.fun !== 'recurse' && rendered.has(chunk))) return [];
    return [
      { kind: 'not_compared', at: chunk, argument, message: `It fails under both. ${withoutExcerpt(own.error)}` },
    ];
  });
  const tried = new Set(files.map(({ chunk }) => chunk));
  const remote = chunks.filter((chunk) => hasTemplate(chunk) && chunk.fun !== 'recurse' && !tried.has(chunk));
  const message = 'A template that must be downloaded is not rendered.';
  return [...failed, ...remote.map((at): Finding => ({ kind: 'not_compared', at, argument: 'source', message }))];
}

function renderingOf(answer: Value | undefined): Rendering {
  const [text, error] = ['text', 'error'].map((key) => (answer instanceof Dict ? answer.get(key) : undefined));
  return typeof text === 'string' || text instanceof Uint8Array ? { text } : { error: str(error ?? '') };
}
