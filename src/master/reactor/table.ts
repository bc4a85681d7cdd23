import { readFileSync } from 'node:fs';
import type { Opts } from '../../config/opts.js';
import { ConfigError } from '../../core/errors.js';
import { decodeSource } from '../../core/text.js';
import { repr, str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';
import { listOf } from '../jobs/calls.js';

export interface ReactorEntry {
  /** A glob for the tags of events. */
  readonly tag: string;
  readonly location: string;
}

/** Reads the `reactor` option, or the file that it names. */
export async function reactorTable(opts: Opts): Promise<ReactorEntry[]> {
  let table: Value = opts.value('reactor');
  if (typeof table === 'string') {
    table = (await import('../../languages/yaml/load.js')).loadYaml(decodeSource(readFileSync(table), table), table);
  }
  return listOf(table).flatMap((item) => {
    if (!(item instanceof Dict)) throw new ConfigError(`reactor: expected a tag and its files, not ${repr(item)}.`);
    return [...item].flatMap(([tag, locations]) =>
      listOf(locations).map((location) => {
        if (typeof location === 'string' && /^(?:\/|salt:\/\/)/.test(location)) return { tag: str(tag), location };
        throw new ConfigError(
          `reactor: ${repr(location)}, for ${repr(tag)}, must be an absolute path or a salt:// URL.`,
        );
      }),
    );
  });
}
