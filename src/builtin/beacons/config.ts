import { SaltError, UnavailableError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { unifiedDiff } from '../../system/files/diff.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import { beaconSettings, openBeacon } from './kinds/beacon.js';

/** The reason why the beacon would not run with these settings, if there is one. */
export async function faultIn(name: string, config: readonly Value[], ctx: Context): Promise<string | undefined> {
  try {
    const beacon = await openBeacon(name, [...config], ctx.log, ctx.call);
    beacon.close?.();
    return undefined;
  } catch (error) {
    if (error instanceof UnavailableError) return `Beacon "${name}" is not available. ${error.message}`;
    if (!(error instanceof SaltError)) throw error;
    return `Beacon ${name} configuration invalid, not adding.\n${error.message}`;
  }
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
