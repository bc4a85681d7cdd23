import { BEACON_NAMES } from '../builtin/beacons/kinds/beacon.js';
import { returnerFaults } from '../builtin/returners/table.js';
import { ArgumentError } from '../core/errors.js';
import { readEntry } from '../schedule/entry.js';
import { SCHEDULE_SETTINGS } from '../schedule/saved.js';
import { str } from '../value/repr.js';
import { Dict, type Value } from '../value/value.js';
import type { CheckedConfig } from './config.js';
import { blocker, type MigrationFinding, warning } from './findings.js';
import { childNamed, type OutlineEntry } from './outline.js';
import type { Names, Support } from './support.js';
import type { NoteAt } from './values.js';

export function judgeBeacon(name: string | undefined): MigrationFinding | undefined {
  if (name === undefined || !/^[\w-]+$/.test(name) || name === 'enabled' || BEACON_NAMES.includes(name))
    return undefined;
  return blocker('beacon', `The beacon '${name}' is not supported. The beacons are ${BEACON_NAMES.join(', ')}.`);
}

/** A setting in a mapping, or in a list of mappings. */
function settingOf(written: Value, key: string): Value | undefined {
  const holder = [written].flat().find((item) => item instanceof Dict && item.has(key));
  return holder instanceof Dict ? holder.get(key) : undefined;
}

function judgeJob(name: string, entry: Value, callable: Names, whens: Dict): (MigrationFinding | undefined)[] {
  const about = (text: string): string => `The scheduled job '${name}': ${text}`;
  try {
    const { fun, warnings } = readEntry(name, entry, whens);
    return [callable.judge(fun), ...warnings.map((text) => warning('option', about(text)))];
  } catch (error) {
    if (!(error instanceof ArgumentError)) throw error;
    // Pillar or a grain may give the name of a time its meaning.
    const level = entry instanceof Dict && entry.has('when') ? warning : blocker;
    return [level('option', about(error.message))];
  }
}

/** Checks the schedule of a config and, in a minion's, its beacons and mine. */
export async function checkConfigured({ opts, noteOption }: CheckedConfig, support: Support): Promise<void> {
  const isMaster = opts.role === 'master';
  const entriesOf = (option: string): [string, Value][] => {
    const given = opts.data.get(option);
    return given instanceof Dict ? Array.from(given, ([name, value]) => [str(name), value]) : [];
  };
  for (const [name, entry] of entriesOf('schedule')) {
    if (SCHEDULE_SETTINGS.includes(name) || name.startsWith('__')) continue;
    const callable = isMaster ? support.runners : support.functions;
    for (const finding of judgeJob(name, entry, callable, new Dict(entriesOf('whens'))))
      await noteOption(finding, 'schedule');
    for (const fault of await returnerFaults(settingOf(entry, 'returner')))
      await noteOption(blocker('option', `The scheduled job '${name}': ${fault}`), 'schedule');
  }
  if (isMaster) return;
  for (const [name, settings] of entriesOf('beacons')) {
    await noteOption(judgeBeacon(str(settingOf(settings, 'beacon_module') ?? name)), 'beacons');
  }
  for (const [name, settings] of entriesOf('mine_functions')) {
    await noteOption(support.functions.judge(str(settingOf(settings, 'mine_function') ?? name)), 'mine_functions');
  }
}

/** Checks the schedule, beacons and mine that a pillar file gives to minions. */
export function checkPillarSettings(entries: readonly OutlineEntry[], { functions }: Support, note: NoteAt): void {
  const under = (name: string): OutlineEntry[] =>
    entries.filter(({ key }) => key?.text === name).flatMap(({ children }) => children);
  const judge = (name = ''): MigrationFinding | undefined =>
    /^\w+\.\w+$/.test(name) ? functions.judge(name) : undefined;
  for (const entry of under('mine_functions')) {
    note(judge((childNamed(entry, 'mine_function')?.value ?? entry.key)?.text), entry.offset);
  }
  for (const entry of under('beacons')) {
    note(judgeBeacon((childNamed(entry, 'beacon_module')?.value ?? entry.key)?.text), entry.offset);
  }
  for (const named of under('schedule').flatMap((job) => childNamed(job, 'function') ?? [])) {
    note(judge(named.value?.text), named.offset);
  }
}
