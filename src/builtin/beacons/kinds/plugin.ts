import { CommandError, ConfigError, UnavailableError } from '../../../core/errors.js';
import type { OpenedPlugin } from '../../../tree/extensions/supervised/opened.js';
import { str } from '../../../value/repr.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../../../value/value.js';
import type { Beacon, BeaconEvent } from './beacon.js';

/** Salt keeps these settings from a beacon's `beacon` function. */
const WITHHELD: readonly Value[] = ['enabled', 'interval', 'disable_during_state_run'];

/** A tree's beacon or Salt's. It throws a ConfigError if the beacon's `validate` refuses the config. */
export async function openPluginBeacon(
  name: string,
  config: Value,
  { functions, call }: OpenedPlugin,
): Promise<Beacon> {
  if (!functions.has('beacon')) throw new UnavailableError("Its module has no function 'beacon'.");
  const items = (sequenceOf(config) ?? [config]).filter((item) => item instanceof Dict);
  if (functions.has('validate')) {
    const verdict = await call('validate', [items]);
    const [isValid, comment = 'Its validate() refused the settings.'] = sequenceOf(verdict) ?? [verdict];
    if (!truthy(isValid)) throw new ConfigError(str(comment));
  }
  const own = items.map((item) => new Dict([...item].filter(([key]) => !WITHHELD.includes(key))));
  const given = [...own.filter(({ size }) => size > 0), dict({ _beacon_name: name })];
  let isOpen = false;
  const close = async (): Promise<void> => {
    if (!isOpen || !functions.has('close')) return;
    isOpen = false;
    await call('close', [given]);
  };
  const poll = async (): Promise<BeaconEvent[]> => {
    isOpen = true;
    const returned = await call('beacon', [given]);
    return truthy(returned) ? (sequenceOf(returned) ?? [null]).map(eventOf) : [];
  };
  // As in Salt, a beacon forgets what a state run did by being closed.
  return { poll, discard: close, close };
}

function eventOf(data: Value): BeaconEvent {
  if (!(data instanceof Dict)) throw new CommandError('Its beacon() must return a list of mappings.');
  const tag = str(data.get('tag') ?? '');
  data.delete('tag');
  return { tag, data };
}
