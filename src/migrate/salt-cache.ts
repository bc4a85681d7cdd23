import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { undefinedIfMissing } from '../core/errors.js';
import { unpack } from '../protocol/codec.js';
import { Dict } from '../value/value.js';

/** Reads the grains that Salt's master has cached: in `minions/ID/data.p` before 3008, and since then in `grains/ID.p`. */
export async function* cachedGrains(cachedir: string): AsyncGenerator<[id: string, grains: Dict]> {
  for (const bank of ['minions', 'grains']) {
    const [folder, isOlder] = [join(cachedir, bank), bank === 'minions'];
    for (const name of (await readdir(folder).catch(undefinedIfMissing)) ?? []) {
      const bytes = await readFile(join(folder, name, isOlder ? 'data.p' : '')).catch(undefinedIfMissing);
      const stored = bytes && unpack(bytes);
      const grains = isOlder && stored instanceof Dict ? stored.get('grains') : stored;
      if (grains instanceof Dict) yield [isOlder ? name : name.replace(/\.p$/, ''), grains];
    }
  }
}
