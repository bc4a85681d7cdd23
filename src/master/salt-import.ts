// What a minion told Salt's master is newer than ours if Salt wrote it after we last saw that minion. An import counts as
// a sighting at the file's time, so it can be repeated, here or by another master of a cluster, and changes nothing.
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Opts } from '../config/opts.js';
import { writeAtomic } from '../core/atomic-write.js';
import { isExplained, messageOf } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import { type Cached, type CacheFile, cacheFiles, readCacheFile, writtenAt } from '../migrate/salt-cache.js';
import type { Store } from '../store/tables/store.js';
import { str } from '../value/repr.js';
import type { AcceptedMinions } from './auth/keys/accepted-keys.js';
import { checkMineQuota } from './routes/mine.js';

const FORMAT_VERSION = 1;
/** This many minions share a transaction. */
const AT_ONCE = 200;
/** Two times of one event may differ by this much, as on a network file system. */
const CLOCK_SLACK_MS = 60_000;
const REFILL = "salt '*' saltutil.refresh_pillar and salt '*' mine.update";

interface ImportParts {
  readonly opts: Opts;
  readonly log: Logger;
  readonly store: Store;
  readonly accepted: AcceptedMinions;
}

type DatedFile = CacheFile & { readonly time: number };

/** Takes the grains, pillar and mine that Salt's master has cached since the last import. It only reads Salt's files. */
export async function importSaltCache(parts: ImportParts, signal: AbortSignal): Promise<void> {
  const { opts, log, store, accepted } = parts;
  const driver = str(opts.data.get('cache') ?? 'localfs');
  if (driver !== 'localfs') {
    if (accepted.ids().length === 0 || (await store.minions.sightings()).length > 0) return;
    log.warn(
      `Salt's mine, grains and pillar are not imported, as its 'cache' is ${driver}, not localfs. Run ${REFILL}.`,
    );
    return;
  }
  const files = cacheFiles(opts.get('cachedir'));
  if (files.length === 0) return;
  // The record outlasts a deleted key and its sighting, so the next machine with that ID does not inherit the data.
  const record = join(opts.get('cachedir'), 'salt-cache-imported.json');
  const [last, now] = [lastImport(record), Date.now()];
  const fresh = files.flatMap((file): DatedFile[] => {
    const time = orSkip(file, log, () => writtenAt(file));
    const isNew = time !== undefined && (!last || (time > last.time && time < now + CLOCK_SLACK_MS));
    return isNew ? [{ ...file, time: Math.min(time, now) }] : [];
  });
  if (fresh.length === 0 && !last?.isCopy) return;
  if (last?.isCopy) log.warn(`Salt's cache is not imported again: it was copied without the times of its files.`);
  else await importFiles(fresh, parts, signal);
  await writeAtomic(record, JSON.stringify({ version: FORMAT_VERSION, time: Date.now() }), { mode: 0o600 }).catch(
    (error: unknown) => log.warn(`The import of Salt's cache could not be recorded: ${messageOf(error)}`),
  );
}

function lastImport(record: string): { time: number; isCopy: boolean } | undefined {
  try {
    const { time } = JSON.parse(readFileSync(record, 'utf8')) as { time: unknown };
    return typeof time === 'number' ? { time, isCopy: statSync(record).mtimeMs > time + CLOCK_SLACK_MS } : undefined;
  } catch {
    // The sightings still protect what is ours.
    return undefined;
  }
}

async function importFiles(files: readonly DatedFile[], parts: ImportParts, signal: AbortSignal): Promise<void> {
  const { opts, log, store } = parts;
  const seen = new Map((await store.minions.sightings()).map(({ id, lastSeen }) => [id, lastSeen]));
  // Data without a sighting is ours, and of unknown age.
  const known = await store.minions.withData();
  const byMinion = new Map<string, DatedFile[]>();
  for (const file of files.toSorted((a, b) => a.time - b.time)) {
    const id = ownerOf(file, parts);
    if (id === undefined || file.time <= (seen.get(id) ?? (known.has(id) ? Number.POSITIVE_INFINITY : -1))) continue;
    byMinion.set(id, [...(byMinion.get(id) ?? []), file]);
  }
  const counts = { grains: 0, pillar: 0, mine: 0 };
  const adopt = async ([id, own]: [string, DatedFile[]]): Promise<void> => {
    const data: Cached = Object.assign({}, ...own.map((file) => orSkip(file, log, () => readWithinQuota(file))));

    // Targets trust this grain, so it is never the minion's own claim.
    data.grains?.set('id', id);
    const kinds = (['grains', 'pillar', 'mine'] as const).filter((kind) => data[kind]);
    for (const kind of kinds) counts[kind]++;
    if (kinds.length > 0) await store.minions.adopt({ id, ...data }, own.at(-1)?.time ?? 0);
  };
  for (const waiting = [...byMinion]; waiting.length > 0; ) {
    signal.throwIfAborted();
    await Promise.all(waiting.splice(0, AT_ONCE).map(adopt));
  }
  if (byMinion.size === 0) return;
  const { grains, pillar, mine } = counts;
  log.info(
    `Imported from Salt's cache the grains of ${grains} minions, the pillar of ${pillar} and the mine of ${mine}.`,
  );
  if (hasOwnPillarDriver(opts))
    log.warn(`Pillar that Salt keeps in 'pillar.cache_driver' is not imported. Run ${REFILL}.`);
}

function hasOwnPillarDriver(opts: Opts): boolean {
  return (opts.data.get('pillar.cache_driver') ?? 'localfs') !== 'localfs';
}

/** Returns the accepted minion whose file this is, if the master keeps that kind of data. */
function ownerOf({ id, kind }: CacheFile, { opts, accepted }: ImportParts): string | undefined {
  if (!opts.get('minion_data_cache') && !(kind === 'mine' && opts.get('enforce_mine_cache'))) return undefined;
  if (kind === 'pillar' && hasOwnPillarDriver(opts)) return undefined;
  // Salt 3008 files the pillar of a named environment under `ID:pillarenv`, which may be another minion's ID too.
  const [, before = '', pillarenv] = (kind === 'pillar' && /^(.*):(.*)$/.exec(id)) || [];
  if (!accepted.has(before)) return accepted.has(id) ? id : undefined;
  return pillarenv === opts.get('pillarenv') && !accepted.has(id) ? before : undefined;
}

function readWithinQuota(file: CacheFile): Cached {
  const cached = readCacheFile(file);
  if (cached.mine) checkMineQuota(cached.mine);
  return cached;
}

function orSkip<T>({ path }: CacheFile, log: Logger, read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (!isExplained(error)) throw error;
    log.warn(`Salt's cache file ${path} is not imported: ${messageOf(error)}`);
    return undefined;
  }
}
