import type { ApplyPlugins } from '../config/load.js';
import type { Opts } from '../config/opts.js';
import { OPTIONS } from '../config/table.js';
import { CommandError, ConfigError, isExplained, messageOf } from '../core/errors.js';
import { type LogEntry, loggerTo } from '../core/logger.js';
import { type LookupContext, Memo } from '../plugin/context.js';
import { str } from '../value/repr.js';
import { isSdbReference } from '../value/sdb-reference.js';
import { Dict, type Value } from '../value/value.js';
import type { PluginTable } from './extensions/plugin-table.js';
import type { SaltHost } from './extensions/salt/installed.js';
import { EXTERNAL_PILLARS } from './pillar/external.js';
import { lookUp } from './sdb/reference.js';
import { MASTER_TOPS } from './state/master-tops.js';

interface NamedPlugin {
  readonly option: 'ext_pillar' | 'master_tops';
  readonly table: Pick<PluginTable<unknown>, 'kind' | 'builtinNames' | 'lack'>;
  readonly name: string;
}

/** The external pillars and master tops that a config turns on. */
export function namedPlugins(opts: Opts): NamedPlugin[] {
  const namesIn = (entries: readonly Value[]): string[] => [
    ...new Set(entries.flatMap((entry) => (entry instanceof Dict ? Array.from(entry.keys(), str) : []))),
  ];
  const pillars = namesIn(opts.get('ext_pillar')).filter((name) => !opts.get('exclude_ext_pillar').includes(name));
  return [
    ...pillars.map((name) => ({ option: 'ext_pillar', table: EXTERNAL_PILLARS, name }) as const),
    ...namesIn([opts.get('master_tops')]).map((name) => ({ option: 'master_tops', table: MASTER_TOPS, name }) as const),
  ];
}

/** A master does not start without these, as every pillar or highstate would fail. `salt-run` can still sync them. */
export async function checkNamedPlugins(host: SaltHost): Promise<void> {
  const faults: string[] = [];
  for (const { option, table, name } of namedPlugins(host.opts)) {
    const lack = await table.lack(name, host);
    if (lack) faults.push(`The option '${option}': ${lack}`);
  }
  if (faults.length > 0) throw new ConfigError(faults.join('\n'));
}

/**
 * Replaces each `sdb://` reference. A failure is a fault of an option. In a key of the user's own it is a warning,
 * and `config.get` tries again, when it also has pillar and the master.
 */
export const applyPlugins: ApplyPlugins = async (settings, opts, { faults, warnings }) => {
  const base = { grains: new Dict(), pillar: new Dict(), memo: new Memo(), signal: new AbortController().signal };
  const found = new Dict();
  // The drivers' own settings go first, as they may hold references too.
  const isForDriver = ([key, value]: [Value, Value]): number =>
    Number(key === 'vault') + Number(key === 'vault' || (value instanceof Dict && value.has('driver')));
  for (const [key, value] of [...settings].sort((a, b) => isForDriver(b) - isForDriver(a))) {
    const note = ({ level, message }: LogEntry): void => {
      if (level === 'warn') warnings.push({ key, message });
    };
    try {
      found.set(
        key,
        await replaced(value, { ...base, opts: opts.with(found), log: loggerTo(note) }, OPTIONS.has(str(key))),
      );
    } catch (error) {
      if (!isExplained(error)) throw error;
      const message = `An sdb:// reference in '${str(key)}' could not be looked up: ${messageOf(error)}`;
      (OPTIONS.has(str(key)) ? faults : warnings).push({ key, message });
      if (OPTIONS.has(str(key))) settings.delete(key);
    }
  }
  await base.memo.release();
  settings.update(found);
};

/** Does as `applyPlugins` without contacting anyone. It drops the keys that would need that, and adds them to `unknown`. */
export function applyLocalPlugins(unknown: Set<Value>): ApplyPlugins {
  return (settings, opts, findings) => {
    for (const [key] of [...settings].filter(([, value]) => asksOthers(value, opts))) {
      const message = `'${str(key)}' is not checked, as its sdb:// reference may need another machine.`;
      if (OPTIONS.has(str(key))) findings.warnings.push({ key, message });
      settings.delete(key);
      unknown.add(key);
    }
    return applyPlugins(settings, opts, findings);
  };
}

function asksOthers(value: Value, opts: Opts): boolean {
  if (value instanceof Dict || Array.isArray(value)) return [...value.values()].some((item) => asksOthers(item, opts));
  const profile = isSdbReference(value) ? opts.data.get(value.split('/')[2] ?? '') : undefined;
  const driver = profile instanceof Dict ? profile.get('driver') : undefined;
  return driver !== undefined && driver !== 'env' && driver !== 'yaml';
}

/** An option needs a value, since its default, such as no `master_finger`, may be unsafe. */
async function replaced(value: Value, ctx: LookupContext, isNeeded: boolean): Promise<Value> {
  if (isSdbReference(value)) {
    const found = await lookUp(ctx, value);
    if (isNeeded && (found === null || found === value)) throw new CommandError(`${value} has no value.`);
    if (found === null) ctx.log.warn(`${value} has no value.`);
    return found;
  }
  if (Array.isArray(value)) for (const [at, item] of value.entries()) value[at] = await replaced(item, ctx, isNeeded);
  if (value instanceof Dict) for (const [key, item] of value) value.set(key, await replaced(item, ctx, isNeeded));
  return value;
}
