import { stat } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LiveConfig } from '../config/live.js';
import { LONGEST_TIMER_MS } from '../core/lifecycle.js';
import type { Logger } from '../core/logger.js';
import type { EventBus } from '../protocol/events/bus.js';
import { Roots } from '../tree/fileserver/backends/roots.js';
import { dict } from '../value/value.js';

/** Each file's time and size, by its path. */
type Versions = ReadonlyMap<string, string>;

/** Fires `salt/fileserver/roots/update` every `roots_update_interval`, with what has changed since the last. */
export async function announceRoots(
  config: LiveConfig,
  log: Logger,
  bus: EventBus,
  signal: AbortSignal,
): Promise<void> {
  let before: Versions | undefined;
  for (;;) {
    const { opts } = config;
    try {
      const now = await versionsIn(new Roots(opts, 'file_roots'));
      if (before) {
        const files = differences(before, now);
        const changed = Object.values(files).some((paths) => paths.length > 0);
        bus.fire('salt/fileserver/roots/update', dict({ changed, files: dict(files), backend: 'roots' }));
      }
      before = now;
    } catch (error) {
      log.error('Looking for changes in file_roots failed.', error);
    }
    await sleep(Math.min(opts.get('roots_update_interval') * 1000, LONGEST_TIMER_MS), undefined, { signal });
  }
}

async function versionsIn(roots: Roots): Promise<Versions> {
  const versions = new Map<string, string>();
  for (const path of await roots.allPaths()) {
    const stats = await stat(path).catch(() => undefined);
    if (stats) versions.set(path, `${stats.mtimeMs} ${stats.size}`);
  }
  return versions;
}

function differences(before: Versions, now: Versions): Record<'changed' | 'removed' | 'added', string[]> {
  return {
    changed: [...now.keys()].filter((path) => before.has(path) && before.get(path) !== now.get(path)),
    removed: [...before.keys()].filter((path) => !now.has(path)),
    added: [...now.keys()].filter((path) => !before.has(path)),
  };
}
