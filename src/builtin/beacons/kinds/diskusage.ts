import { ConfigError } from '../../../core/errors.js';
import { compileRegex } from '../../../value/regex.js';
import { repr, str } from '../../../value/repr.js';
import { type Dict, dict, numberOf } from '../../../value/value.js';
import { diskUsage, partitions } from '../../ps/machine.js';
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
      for (const mount of new Set(partitions(true).map((one) => str(one.get('mountpoint') ?? '')))) {
        const matching = limits.filter(({ mounts }) => mounts.match(mount));
        const usage = matching.length > 0 ? await diskUsage(mount).catch(() => undefined) : undefined;
        const used = usage?.get('percent');
        if (matching.some(({ percent }) => Number(numberOf(used)) >= percent)) {
          events.push({ data: dict({ diskusage: used, mount }) });
        }
      }
      return events;
    },
  };
}
