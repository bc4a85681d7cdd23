import { readFile, statfs } from 'node:fs/promises';
import { ConfigError } from '../../../core/errors.js';
import { compileRegex } from '../../../value/regex.js';
import { repr, str } from '../../../value/repr.js';
import { type Dict, dict, Float } from '../../../value/value.js';
import type { Beacon, BeaconEvent } from './beacon.js';

/** This beacon reports each mount point that matches a pattern, while its use reaches that pattern's limit. */
export function openDiskUsage(settings: Dict): Beacon {
  const limits = Array.from(settings, ([mounts, limit]) => {
    const percent = Number(str(limit).replace('%', ''));
    if (Number.isNaN(percent))
      throw new ConfigError(`The limit for ${repr(mounts)} must be a percentage, such as 90%.`);
    return { mounts: compileRegex(`${str(mounts).replace(/\$$/, '')}$`), percent };
  });
  return {
    poll: async () => {
      const events: BeaconEvent[] = [];
      for (const mount of await mountPoints()) {
        const matching = limits.filter(({ mounts }) => mounts.match(mount));
        const used = matching.length > 0 ? await percentUsed(mount) : undefined;
        if (used !== undefined && matching.some(({ percent }) => used >= percent)) {
          events.push({ data: dict({ diskusage: new Float(used), mount }) });
        }
      }
      return events;
    },
  };
}

async function mountPoints(): Promise<Set<string>> {
  const lines = (await readFile('/proc/self/mounts', 'utf8')).trim().split('\n');
  const unescaped = (path: string): string =>
    path.replace(/\\([0-7]{3})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 8)));
  return new Set(lines.map((line) => unescaped(line.split(' ')[1] ?? '')));
}

/** As in `df`, the share is of the space that an ordinary user can have. It is undefined if it cannot be read. */
async function percentUsed(mount: string): Promise<number | undefined> {
  const blocks = await statfs(mount).catch(() => undefined);
  if (!blocks) return undefined;
  const used = blocks.blocks - blocks.bfree;
  return used === 0 ? 0 : Math.round((used / (used + blocks.bavail)) * 1000) / 10;
}
