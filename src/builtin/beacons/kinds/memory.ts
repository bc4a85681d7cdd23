import { ConfigError } from '../../../core/errors.js';
import { str } from '../../../value/repr.js';
import { type Dict, dict, numberOf } from '../../../value/value.js';
import { swapMemory, virtualMemory } from '../../ps/machine.js';
import { type Beacon, type BeaconHost, knownSettings } from './beacon.js';

/** These beacons report the share in use at each poll while it reaches `percent`. */
function openUsage(field: string, read: () => Dict, given: Dict, host: BeaconHost): Beacon {
  const written = str(knownSettings(given, ['percent'], host).get('percent') ?? '').replace('%', '');
  const limit = Number(written);
  if (written.trim() === '' || Number.isNaN(limit)) throw new ConfigError("It needs a 'percent', such as 90%.");
  return {
    poll: () => {
      const used = read().get('percent');
      return Number(numberOf(used)) >= limit ? [{ data: dict({ [field]: used }) }] : [];
    },
  };
}

export function openMemUsage(given: Dict, host: BeaconHost): Beacon {
  return openUsage('memusage', virtualMemory, given, host);
}

export function openSwapUsage(given: Dict, host: BeaconHost): Beacon {
  return openUsage('swapusage', swapMemory, given, host);
}
