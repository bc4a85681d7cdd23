import { existsSync } from 'node:fs';
import { mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { LONGEST_TIMER_MS, runTogether, type Service } from '../core/lifecycle.js';
import { LOSS_CHECK_MS } from '../core/own-files.js';
import { type Mirror, mirrorOf, mirrorsFolder } from '../tree/fileserver/backends/git/mirror.js';
import { allPillarRemotes, fileRemotes } from '../tree/fileserver/backends/git/remotes.js';
import type { FileHost } from '../tree/fileserver/backends/source.js';
import { usesGitfs } from '../tree/fileserver/server.js';
import { announceFetch } from '../tree/fileserver/update-event.js';

/** Checks the remotes' settings, and returns the service that fetches each at its own interval. */
export async function prepareGitUpdates(host: FileHost): Promise<Service> {
  const { opts, log } = host;
  const intervals = new Map<Mirror, number>();
  const served = usesGitfs(opts) ? fileRemotes(opts) : [];
  for (const { origin } of [...served, ...allPillarRemotes(opts)]) {
    const mirror = mirrorOf(host, origin);
    intervals.set(mirror, Math.min(origin.intervalMs, intervals.get(mirror) ?? LONGEST_TIMER_MS));
  }
  const wanted = Array.from(intervals.keys(), (mirror) => mirror.folder);
  // Readers wait for the first fetch of a mirror whose folder exists.
  for (const folder of wanted) await mkdir(folder, { recursive: true, mode: 0o700 });
  const follow = async (mirror: Mirror, intervalMs: number, signal: AbortSignal): Promise<void> => {
    const isServed = served.some(({ origin }) => mirrorOf(host, origin) === mirror);
    for (;;) {
      const outcome = await mirror.update({ ...host, signal });
      if (isServed) await announceFetch(opts, outcome === 'changed');
      if (await awaitNextFetch(mirror, intervalMs, signal)) continue;
      log.warn(`The git copy ${mirror.folder} was removed while in use, and is fetched again.`);
    }
  };
  return (stop) =>
    runTogether(stop, [
      ...[...intervals].map(
        ([mirror, intervalMs]): Service =>
          (signal) =>
            follow(mirror, intervalMs, signal),
      ),
      () => removeOthers(mirrorsFolder(opts), wanted).catch((error) => log.error('Old git copies remain.', error)),
    ]);
}

/** Returns false, and early, if the copy is removed meanwhile. */
async function awaitNextFetch(mirror: Mirror, intervalMs: number, signal: AbortSignal): Promise<boolean> {
  const existed = mirror.exists;
  let left = intervalMs;
  do {
    await sleep(Math.min(left, LOSS_CHECK_MS), undefined, { signal });
    if (existed && !mirror.exists) return false;
    left -= LOSS_CHECK_MS;
  } while (left > 0);
  return true;
}

async function removeOthers(parent: string, wanted: readonly string[]): Promise<void> {
  for (const name of existsSync(parent) ? await readdir(parent) : []) {
    if (!wanted.includes(join(parent, name))) await rm(join(parent, name), { recursive: true, force: true });
  }
}
