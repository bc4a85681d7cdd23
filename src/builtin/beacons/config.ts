import { messageOf, UnavailableError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { unifiedDiff } from '../../system/files/diff.js';
import { moduleFiles, possibleNames } from '../../tree/extensions/contract/files.js';
import { installedSalt } from '../../tree/extensions/salt/installed.js';
import { loadPlugin, openedHere } from '../../tree/extensions/supervised/opened.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import {
  BEACON_NAMES,
  type Beacon,
  beaconModule,
  beaconSettings,
  durationAt,
  isBuiltIn,
  openBeacon,
} from './kinds/beacon.js';
import { openPluginBeacon } from './kinds/plugin.js';

/** The reason why the beacon would not run with these settings, if there is one. */
export async function faultIn(name: string, config: readonly Value[], ctx: Context): Promise<string | undefined> {
  try {
    durationAt(beaconSettings([...config]).common, 'interval');
    await (await openHere(name, [...config], ctx)).close?.();
    return undefined;
  } catch (error) {
    if (error instanceof UnavailableError) return `Beacon "${name}" is not available. ${error.message}`;
    ctx.signal.throwIfAborted();
    return `Beacon ${name} configuration invalid, not adding.\n${messageOf(error)}`;
  }
}

async function openHere(name: string, config: Value, ctx: Context): Promise<Beacon> {
  const module = beaconModule(name, config);
  if (isBuiltIn(module, ctx)) return openBeacon(name, config, ctx.log, ctx.call);
  return openPluginBeacon(name, config, openedHere(await loadPlugin('beacons', module, ctx), ctx));
}

/** Ours, and those of the tree and of Salt that load on this machine. */
export async function availableBeacons(ctx: Context): Promise<string[]> {
  const ofTree = moduleFiles(ctx.opts, 'beacons', ctx.log).flatMap(possibleNames);
  const names = new Set([...BEACON_NAMES, ...ofTree, ...((await installedSalt(ctx))?.modules('beacons') ?? [])]);
  const available: string[] = [];
  for (const name of names) {
    try {
      if (isBuiltIn(name, ctx) || (await loadPlugin('beacons', name, ctx)).functions.has('beacon'))
        available.push(name);
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
    }
  }
  return available.sort();
}

export function isEnabled(config: Value): boolean {
  return truthy(beaconSettings(config).common.get('enabled') ?? true);
}

export function switchedTo(enabled: boolean, config: Value): Value {
  const others = settingsIn(config).filter(([key]) => key !== 'enabled');
  return [...others.map((setting) => new Dict([setting])), dict({ enabled })];
}

export function changeBetween(before: Value, after: Value): Dict {
  const lines = (config: Value): string[] => settingsIn(config).map(([key, value]) => `${str(key)}:${str(value)}\n`);
  return dict({ diff: unifiedDiff(lines(before), lines(after)).join('') });
}

function settingsIn(config: Value): [Value, Value][] {
  return [config].flat().flatMap((item) => (item instanceof Dict ? [...item] : []));
}
