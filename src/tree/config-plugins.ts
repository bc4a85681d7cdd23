import type { ApplyPlugins } from '../config/load.js';
import type { Opts } from '../config/opts.js';
import type { Findings } from '../config/read.js';
import { OPTIONS } from '../config/table.js';
import { CommandError, isExplained, messageOf } from '../core/errors.js';
import { type LogEntry, loggerTo } from '../core/logger.js';
import { type LookupContext, Memo } from '../plugin/context.js';
import { str } from '../value/repr.js';
import { isSdbReference } from '../value/sdb-reference.js';
import { Dict, type Value } from '../value/value.js';
import { EXTERNAL_PILLARS } from './pillar/external.js';
import { lookUp } from './sdb/reference.js';
import { MASTER_TOPS } from './state/master-tops.js';

/** The part of reading a config that needs the tables of plugins. */
export const applyPlugins: ApplyPlugins = async (settings, opts, findings) => {
  await lookUpSettings(settings, opts, findings);
  for (const [key, table] of Object.entries({ ext_pillar: EXTERNAL_PILLARS, master_tops: MASTER_TOPS })) {
    const names = [settings.get(key)].flat().flatMap((entry) => (entry instanceof Dict ? [...entry.keys()] : []));
    for (const name of new Set(names)) {
      const fault = table.fault(str(name));
      if (fault) findings.faults.push({ key, message: `The option '${key}' ${fault}` });
    }
  }
};

/**
 * Replaces each `sdb://` reference. A failure is a fault of an option. In a key of the user's own it is a warning,
 * and `config.get` tries again, when it also has pillar and the master.
 */
async function lookUpSettings(settings: Dict, opts: Opts, { faults, warnings }: Findings): Promise<void> {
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
  settings.update(found);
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
