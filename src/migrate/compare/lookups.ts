import type { Context } from '../../plugin/context.js';
import type { Chunk } from '../../tree/state/chunk.js';
import { traverse } from '../../value/lookup.js';
import { str } from '../../value/repr.js';
import { sequenceOf, truthy, type Value } from '../../value/value.js';

export type MinionData = Pick<Context, 'pillar' | 'grains'>;

const SOURCES = { contents_pillar: 'pillar', dataset_pillar: 'pillar', contents_grains: 'grains' } as const;

interface Lookup {
  readonly argument: string;
  readonly read: (data: MinionData) => Value;
}

/** Lists the values that a state reads from pillar or grains only when it is applied. */
export function lookupsOf({ args }: Chunk): Lookup[] {
  const delimiter = str(args.get('contents_delimiter') ?? ':');
  return Object.entries(SOURCES).flatMap(([argument, source]) => {
    const given = args.get(argument) ?? null;
    return (sequenceOf(given) ?? [given]).filter(truthy).map((key) => ({
      argument,
      read: (data: MinionData) => traverse(data[source], str(key), delimiter) ?? null,
    }));
  });
}
