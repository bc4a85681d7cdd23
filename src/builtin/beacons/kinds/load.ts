import { loadavg } from 'node:os';
import { ConfigError } from '../../../core/errors.js';
import { Dict, Float, numberOf, sequenceOf, truthy } from '../../../value/value.js';
import { type Beacon, type BeaconHost, knownSettings, requiredMapping } from './beacon.js';

const PERIODS = ['1m', '5m', '15m'];

/** This beacon reports the load averages while one is outside its range or, with `onchangeonly`, as one leaves it. */
export function openLoad(given: Dict, host: BeaconHost, read: () => number[] = loadavg): Beacon {
  const settings = knownSettings(given, ['averages', 'emitatstartup', 'onchangeonly'], host);
  const averages = knownSettings(requiredMapping(settings, 'averages'), PERIODS, host);
  const ranges = PERIODS.map((period) => {
    const [least, most] = (sequenceOf(averages.get(period)) ?? []).map(numberOf);
    if (least !== undefined && most !== undefined) return { least, most };
    if (averages.has(period)) throw new ConfigError(`'${period}' must be a list of the least and the most load.`);
    return undefined;
  });
  if (!ranges.some(Boolean)) throw new ConfigError(`'averages' needs one of ${PERIODS.join(', ')}.`);
  /** At the last poll, each average was below (-1), within (0) or above (1) its range. */
  let before: number[] | undefined;
  return {
    poll: () => {
      const loads = read();
      const sides = ranges.map((range, at) =>
        range ? Number((loads[at] ?? 0) > range.most) - Number((loads[at] ?? 0) < range.least) : 0,
      );
      const known = before ?? (truthy(settings.get('emitatstartup') ?? true) ? [] : sides);
      before = sides;
      if (!sides.some((side, at) => side !== 0 && !(truthy(settings.get('onchangeonly')) && known[at] === side)))
        return [];
      return [{ data: new Dict(PERIODS.map((period, at) => [period, new Float(loads[at] ?? 0)])) }];
    },
  };
}
