import { returnerNames, returnersIn } from '../builtin/returners/table.js';
import { ArgumentError, ConfigError } from '../core/errors.js';
import { silentLogger } from '../core/logger.js';
import { readEntry } from '../schedule/entry.js';
import { SCHEDULE_SETTINGS } from '../schedule/saved.js';
import { configuredEngines } from '../tree/extensions/supervised/engines.js';
import { str } from '../value/repr.js';
import { Dict, type Value } from '../value/value.js';
import type { CheckedConfig } from './config.js';
import { blocker, type MigrationFinding, warning } from './findings.js';
import { childNamed, type OutlineEntry } from './outline.js';
import type { Names, Support } from './support.js';
import type { NoteAt } from './values.js';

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

async function checkReturners({ opts, noteOption }: CheckedConfig, { plugins }: Support): Promise<void> {
  const own = opts.role === 'master' ? (['event_return', 'master_job_cache'] as const) : (['return'] as const);
  for (const option of [...own, 'schedule_returner', 'ext_job_cache'] as const) {
    for (const name of returnersIn(opts, option)) {
      const here = plugins[opts.role];
      const finding = option === 'event_return' ? await here.judgeEventReturner(name) : here.judge('returners', name);
      await noteOption(finding, option);
      // The master's option makes each minion feed the returner too.
      if (option === 'ext_job_cache' && !finding) await noteOption(plugins.minion.judge('returners', name), option);
    }
  }
}

async function checkEngines({ opts, noteOption }: CheckedConfig, { plugins }: Support): Promise<void> {
  try {
    for (const { module } of configuredEngines({ opts, log: silentLogger }))
      await noteOption(plugins[opts.role].judge('engines', module), 'engines');
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    await noteOption(blocker('option', error.message), 'engines');
  }
}

/** Checks the returners, engines and schedule of a config and, in a minion's, its beacons and mine. */
export async function checkConfigured(config: CheckedConfig, support: Support): Promise<void> {
  await checkReturners(config, support);
  await checkEngines(config, support);
  const { opts, noteOption } = config;
  const plugins = support.plugins[opts.role];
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
    for (const returner of returnerNames(settingOf(entry, 'returner'))) {
      const finding = plugins.judge('returners', returner);
      await noteOption(
        finding && { ...finding, message: `The scheduled job '${name}': ${finding.message}` },
        'schedule',
      );
    }
  }
  if (isMaster) return;
  for (const [name, settings] of entriesOf('beacons')) {
    await noteOption(plugins.judgeBeacon(str(settingOf(settings, 'beacon_module') ?? name)), 'beacons');
  }
  for (const [name, settings] of entriesOf('mine_functions')) {
    await noteOption(support.functions.judge(str(settingOf(settings, 'mine_function') ?? name)), 'mine_functions');
  }
}

/** Checks the schedule, beacons and mine that a pillar file gives to minions. */
export function checkPillarSettings(
  entries: readonly OutlineEntry[],
  { functions, plugins }: Support,
  note: NoteAt,
): void {
  const under = (name: string): OutlineEntry[] =>
    entries.filter(({ key }) => key?.text === name).flatMap(({ children }) => children);
  const judge = (name = ''): MigrationFinding | undefined =>
    /^\w+\.\w+$/.test(name) ? functions.judge(name) : undefined;
  for (const entry of under('mine_functions')) {
    note(judge((childNamed(entry, 'mine_function')?.value ?? entry.key)?.text), entry.offset);
  }
  for (const entry of under('beacons')) {
    note(plugins.minion.judgeBeacon((childNamed(entry, 'beacon_module')?.value ?? entry.key)?.text), entry.offset);
  }
  for (const named of under('schedule').flatMap((job) => childNamed(job, 'function') ?? [])) {
    note(judge(named.value?.text), named.offset);
  }
  for (const named of under('schedule').flatMap((job) => childNamed(job, 'returner') ?? [])) {
    for (const finding of plugins.minion.judgeReturners(named)) note(finding, named.offset);
  }
}
