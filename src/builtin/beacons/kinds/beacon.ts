import type { Awaitable } from '../../../core/awaitable.js';
import { ConfigError, UnavailableError } from '../../../core/errors.js';
import type { Logger } from '../../../core/logger.js';
import { didYouMean } from '../../../core/suggest.js';
import { filesNamed } from '../../../tree/extensions/contract/files.js';
import type { SaltHost } from '../../../tree/extensions/salt/installed.js';
import { repr, str } from '../../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../../value/value.js';

export interface BeaconEvent {
  /** This text follows the beacon's name in the event's tag. */
  readonly tag?: string;
  readonly data: Dict;
}

export interface Beacon {
  /** A poll gives the events since the poll before. */
  poll(): Awaitable<BeaconEvent[]>;
  /** The beacon forgets what it has noticed since the last poll. */
  discard?(): Awaitable<void>;
  close?(): Awaitable<void>;
  /** False if the last poll could not reach the beacon. */
  readonly ran?: boolean;
}

export interface BeaconHost {
  warn(message: string): void;
  call(fun: string, args: readonly Value[]): Awaitable<Value>;
}

/** An opener throws a ConfigError if the settings are faulty. */
type BeaconOpener = (settings: Dict, host: BeaconHost) => Beacon;

const COMMON_KEYS: readonly Value[] = ['enabled', 'interval', 'disable_during_state_run', 'beacon_module', 'run_once'];

const BEACONS: ReadonlyMap<string, () => Promise<BeaconOpener>> = new Map([
  ['cert_info', async () => (await import('./cert-info.js')).openCertInfo],
  ['diskusage', async () => (await import('./diskusage.js')).openDiskUsage],
  ['inotify', async () => (await import('./inotify.js')).openInotify],
  ['load', async () => (await import('./load.js')).openLoad],
  ['log', async () => (await import('./log.js')).openLog],
  ['memusage', async () => (await import('./memory.js')).openMemUsage],
  ['ps', async () => (await import('./ps.js')).openPs],
  ['service', async () => (await import('./service.js')).openService],
  ['swapusage', async () => (await import('./memory.js')).openSwapUsage],
]);

export const BEACON_NAMES: readonly string[] = [...BEACONS.keys()];

/** A beacon's list of settings, split into those that every beacon has and its own. */
export function beaconSettings(config: Value): { common: Dict; own: Dict } {
  const [common, own] = [new Dict(), new Dict()];
  for (const item of sequenceOf(config) ?? [config]) {
    if (!(item instanceof Dict)) throw new ConfigError(`Expected a setting as 'name: value', not ${repr(item)}.`);
    for (const [key, value] of item) (COMMON_KEYS.includes(key) ? common : own).set(key, value);
  }
  return { common, own };
}

export function beaconModule(name: string, config: Value): string {
  return str(beaconSettings(config).common.get('beacon_module') ?? name);
}

/** The tree's own goes before ours, and ours before Salt's. */
export function isBuiltIn(module: string, host: SaltHost): boolean {
  return BEACONS.has(module) && filesNamed('beacons', module, host).length === 0;
}

/** Opens a built-in beacon. It throws a SaltError if that would not run with this config. */
export async function openBeacon(name: string, config: Value, log: Logger, call: BeaconHost['call']): Promise<Beacon> {
  const [{ own }, module] = [beaconSettings(config), beaconModule(name, config)];
  const load = BEACONS.get(module);
  if (!load) throw new UnavailableError(`There is no built-in beacon '${module}'.`);
  return (await load())(own, { warn: (message) => log.warn(`The beacon '${name}': ${message}`), call });
}

/** A mapping of settings, which may be absent. An unknown setting gets a warning. */
export function knownSettings(given: Value | undefined, known: readonly string[], host: BeaconHost): Dict {
  const settings = given ?? new Dict();
  if (!(settings instanceof Dict)) throw new ConfigError(`Expected a mapping of settings, not ${repr(settings)}.`);
  for (const key of Array.from(settings.keys(), str)) {
    if (!known.includes(key)) host.warn(`'${key}' has no effect.${didYouMean(key, known)}`);
  }
  return settings;
}

/** The duration is in milliseconds, and 0 if it is not set. A template may have made text of the number. */
export function durationAt(settings: Dict, key: string): number {
  const given = settings.get(key) ?? 0;
  const seconds = Number(str(given));
  if (!(seconds >= 0)) throw new ConfigError(`'${key}' must be a number of seconds, not ${repr(given)}.`);
  return seconds * 1000;
}

export function requiredMapping(settings: Dict, key: string): Dict {
  const value = settings.get(key);
  if (!(value instanceof Dict)) throw new ConfigError(`It needs a mapping under '${key}'.`);
  return value;
}
