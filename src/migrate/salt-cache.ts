import { lstatSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { errorCode, ValueError } from '../core/errors.js';
import { unpack } from '../protocol/codec.js';
import { Dict } from '../value/value.js';

const LARGEST_MIB = 64;

type CachedKind = 'grains' | 'pillar' | 'mine';
export type Cached = Partial<Record<CachedKind, Dict>>;

/** A file in which Salt's master keeps something of one minion. `data` is grains and pillar together. */
export interface CacheFile {
  readonly id: string;
  readonly kind: CachedKind | 'data';
  readonly path: string;
}

/**
 * Lists the files that Salt's cache may have: `minions/ID/data.p` and `minions/ID/mine.p` before 3008, and since then
 * `grains/ID.p`, `pillar/ID.p` and `mine/ID.p`. A Salt that was upgraded leaves both.
 */
export function cacheFiles(cachedir: string): CacheFile[] {
  const older = namesIn(join(cachedir, 'minions')).flatMap((id) =>
    (['data', 'mine'] as const).map((kind) => ({ id, kind, path: join(cachedir, 'minions', id, `${kind}.p`) })),
  );
  const newer = (['grains', 'pillar', 'mine'] as const).flatMap((kind) =>
    namesIn(join(cachedir, kind))
      .filter((name) => name.endsWith('.p'))
      .map((name) => ({ id: name.slice(0, -2), kind, path: join(cachedir, kind, name) })),
  );
  return [...older, ...newer];
}

/** Returns undefined if there is no such file. */
export function writtenAt({ path }: CacheFile): number | undefined {
  return unlessAbsent(() => lstatSync(path, { throwIfNoEntry: false })?.mtime.getTime());
}

/** Throws an error that says what is wrong with the file. */
export function readCacheFile({ kind, path }: CacheFile): Cached {
  const stats = lstatSync(path);
  if (!stats.isFile()) throw new ValueError('it is not a regular file');
  if (stats.size > LARGEST_MIB * 2 ** 20) throw new ValueError(`it is larger than ${LARGEST_MIB} MiB`);
  const stored = unpack(readFileSync(path));
  if (!(stored instanceof Dict)) throw new ValueError('it does not hold a mapping');
  if (kind !== 'data') return { [kind]: stored };
  const cached: Cached = {};
  // Salt leaves one of the two when the other is cleared.
  for (const part of ['grains', 'pillar'] as const) {
    const value = stored.get(part);
    if (value instanceof Dict) cached[part] = value;
  }
  return cached;
}

export function* cachedGrains(cachedir: string): Generator<[id: string, grains: Dict]> {
  for (const file of cacheFiles(cachedir)) {
    if (!['data', 'grains'].includes(file.kind) || writtenAt(file) === undefined) continue;
    const { grains } = readCacheFile(file);
    if (grains) yield [file.id, grains];
  }
}

function namesIn(folder: string): string[] {
  return unlessAbsent(() => readdirSync(folder)) ?? [];
}

function unlessAbsent<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return undefined;
    throw error;
  }
}
