import { join } from 'node:path';
import { ArgumentError } from '../../../core/errors.js';
import { didYouMean } from '../../../core/suggest.js';
import { Param, p } from '../../../plugin/params.js';
import { defineState, impossible, pending, type StateSpec, settled, succeeded } from '../../../plugin/state.js';
import { formatReader } from '../../../schedule/moments.js';
import { fileParam } from '../../../system/files/arguments.js';
import { isDirectory, lstatOf, namesIn } from '../../../system/files/inspect.js';
import { removeTree } from '../../../system/files/trees.js';
import { compareText } from '../../../value/compare.js';
import { str } from '../../../value/repr.js';
import { dict, type Value } from '../../../value/value.js';

/** A period maps all the times within it to one number. */
type Period = (time: Date) => number;

const PERIODS: ReadonlyMap<string, Period> = new Map<string, Period>([
  ['most_recent', (time) => time.getTime()],
  ['first_of_hour', (time) => new Date(time).setMinutes(0, 0, 0)],
  ['first_of_day', (time) => new Date(time).setHours(0, 0, 0, 0)],
  ['first_of_week', mondayOf],
  ['first_of_month', (time) => time.getFullYear() * 12 + time.getMonth()],
  ['first_of_year', (time) => time.getFullYear()],
]);

function mondayOf(time: Date): number {
  return new Date(time.getFullYear(), time.getMonth(), time.getDate() - ((time.getDay() + 6) % 7)).getTime();
}

function toRules(value: Value): [Period, count: number][] {
  const rules = p.dict('').coerce(value);
  if (rules.size === 0) throw new ArgumentError('is empty, which would keep nothing');
  return Array.from(rules, ([rule, count]) => {
    const period = PERIODS.get(str(rule));
    if (!period) throw new ArgumentError(`has no rule '${str(rule)}'.${didYouMean(str(rule), PERIODS.keys())}`);
    if (count === 'all') return [period, Number.POSITIVE_INFINITY];
    if (!/^\d+$/.test(str(count))) throw new ArgumentError(`must give a count or 'all' for ${str(rule)}`);
    // Salt keeps one week more than it is asked to, and people rely on having those files.
    return [period, Number(str(count)) + Number(period === mondayOf)];
  });
}

/** Gives the time in a name, or undefined for a name of another form. */
type NameReader = (name: string) => number | undefined;

function toReader(value: Value): NameReader {
  const read = formatReader(p.str('').coerce(value));
  return (name): number | undefined => {
    try {
      return read(name)(0);
    } catch (error) {
      if (error instanceof ArgumentError) return undefined;
      throw error;
    }
  };
}

/** The earliest name of each of the latest `count` periods. Names of the same instant are kept together. */
function firstOfEach(times: ReadonlyMap<string, number>, period: Period, count: number): string[] {
  const ordered = [...times.values()].sort((a, b) => b - a);
  const earliest = new Map(ordered.map((time) => [period(new Date(time)), time]));
  const kept = new Set([...earliest.values()].slice(0, count));
  return [...times].flatMap(([name, time]) => (kept.has(time) ? name : []));
}

export const retention_schedule: StateSpec = defineState({
  summary: 'Thin out a folder of backups, keeping the latest and the first of each hour, day, week, month or year.',
  params: {
    name: fileParam.absolutePath('The folder'),
    retain: new Param(`How many to keep, or 'all', for any of ${[...PERIODS.keys()].join(', ')}`, 'mapping', toRules),
    strptime_format: new Param('Read times from the names, and ignore other names', 'text', toReader).optional(),
    timezone: p.unsupported("Periods are those of the minion's time zone."),
  },
  plan({ name: folder, retain, strptime_format: timeInName }) {
    if (!isDirectory(folder)) return impossible('Name provided to file.retention must be a directory');
    const names = namesIn(folder).sort((a, b) => compareText(b, a));
    const times = new Map<string, number>();
    for (const name of names) {
      const time = timeInName ? timeInName(name) : lstatOf(join(folder, name))?.mtimeMs;
      if (time !== undefined) times.set(name, time);
    }
    const kept = new Set(retain.flatMap(([period, count]) => firstOfEach(times, period, count)));
    const deleted = [...times.keys()].filter((name) => !kept.has(name));
    const summary = (verb: string): string => `${deleted.length} backups ${verb} removed from ${folder}.\n`;
    if (deleted.length === 0) return settled(summary('were'), summary('would have been'));
    const ignored = [...names.filter((name) => !times.has(name)), '..', '.'];
    const changes = dict({ retained: names.filter((name) => kept.has(name)), deleted, ignored });
    return pending(summary('would have been'), changes, () => {
      for (const name of deleted) removeTree(join(folder, name));
      return succeeded(summary('were'), changes);
    });
  },
});
