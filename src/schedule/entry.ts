import { Cron } from 'croner';
import { ArgumentError, messageOf } from '../core/errors.js';
import { didYouMean } from '../core/suggest.js';
import { toWireArgs } from '../plugin/wire-args.js';
import { repr, str } from '../value/repr.js';
import { Dict, dict, numberOf, sequenceOf, truthy, type Value } from '../value/value.js';
import { formatReader, type Moment, nextOccurrence, readMoment } from './moments.js';

const UNITS = Object.freeze({ seconds: 1000, minutes: 60_000, hours: 3_600_000, days: 86_400_000 });
const KNOWN_KEYS: readonly string[] = (
  'function func fun args kwargs name enabled seconds minutes hours days cron when once once_fmt splay range ' +
  'skip_during_range after until run_on_start maxrunning jid_include return_job metadata saved run ' +
  'run_explicit skip_explicit run_after_skip_range returner return_config return_kwargs'
).split(' ');
/** `schedule.skip_job` and `postpone_job` add these keys to a job, which stays the same job. */
export const EXPLICIT_KEYS: readonly string[] = ['run_explicit', 'skip_explicit'];
export const TIME_FORMAT = '%Y-%m-%dT%H:%M:%S';

/** One job of a schedule, checked. Times are milliseconds since the epoch. */
export interface ScheduledJob {
  readonly name: string;
  readonly fun: string;
  readonly arg: readonly Value[];
  readonly enabled: boolean;
  /** A job that runs every so many milliseconds has an interval. */
  readonly interval: number | undefined;
  /** Returns the next time, or undefined once the job will not run again. */
  readonly next: (after: number) => number | undefined;
  /** Says whether the job's `range`, `after` and the like let it run at this time. */
  readonly permits: (now: number) => boolean;
  /** Returns when an occurrence that is skipped at this time is made up for, with `run_after_skip_range`. */
  readonly madeUpAt: (now: number) => number | undefined;
  /** An occurrence in one of these seconds is left out. */
  readonly skips: readonly number[];
  /** The job also runs at these times. */
  readonly extraRuns: readonly number[];
  /** When this is undefined, the kind of job decides. */
  readonly runOnStart: boolean | undefined;
  readonly splaySeconds: readonly [least: number, most: number];
  readonly maxRunning: number;
  readonly returnsJob: boolean;
  readonly metadata: Dict | undefined;
  /** The fields of a job's load that name its returners and their settings. */
  readonly returners: Dict;
  readonly warnings: readonly string[];
}

/** Reads a job, or throws an ArgumentError that says what is wrong. `whens` gives names to times. */
export function readEntry(name: string, entry: Value, whens: Dict = new Dict()): ScheduledJob {
  if (!(entry instanceof Dict)) throw new ArgumentError(`It must be a mapping, not ${repr(entry)}.`);
  const fun = entry.get('function') ?? entry.get('func') ?? entry.get('fun');
  const [args, kwargs] = [sequenceOf(entry.get('args') ?? []), entry.get('kwargs') ?? new Dict()];
  const [metadata, onStart] = [entry.get('metadata'), entry.get('run_on_start') ?? null];
  if (typeof fun !== 'string') throw new ArgumentError("It names no 'function'.");
  if (!args || !(kwargs instanceof Dict)) throw new ArgumentError("'args' must be a list, and 'kwargs' a mapping.");
  const counted = truthy(entry.get('jid_include') ?? true);
  return {
    name,
    fun,
    arg: toWireArgs({ args, kwargs }),
    enabled: !entry.has('enabled') || truthy(entry.get('enabled')),
    ...timing(entry, whens),
    permits: window(entry),
    madeUpAt: makingUp(entry),
    skips: explicitTimes(entry, 'skip_explicit'),
    extraRuns: explicitTimes(entry, 'run_explicit'),
    runOnStart: onStart === null ? undefined : truthy(onStart),
    splaySeconds: splay(entry.get('splay') ?? null),
    maxRunning: counted ? amount(entry.get('maxrunning') ?? 1, 'maxrunning') : Number.POSITIVE_INFINITY,
    returnsJob: truthy(entry.get('return_job') ?? true),
    metadata: metadata instanceof Dict ? metadata : undefined,
    returners: dict({
      ret: truthy(entry.get('returner')) ? [entry.get('returner') ?? []].flat().map(str).join(',') : undefined,
      ret_config: entry.get('return_config') ?? undefined,
      ret_kwargs: entry.get('return_kwargs') ?? undefined,
    }),
    warnings: Array.from(entry.keys(), str)
      .filter((key) => !KNOWN_KEYS.includes(key) && !key.startsWith('_') && truthy(entry.get(key)))
      .map((key) => `'${key}' has no effect.${didYouMean(key, KNOWN_KEYS)}`),
  };
}

function amount(value: Value, key: string): number {
  const n = Number(typeof value === 'string' ? value : numberOf(value));
  if (!(n >= 0 && Number.isFinite(n))) throw new ArgumentError(`'${key}' must be a number, not ${repr(value)}.`);
  return n;
}

function timing(entry: Dict, whens: Dict): Pick<ScheduledJob, 'interval' | 'next'> {
  const has = (key: string): boolean => (entry.get(key) ?? null) !== null;
  const units = Object.entries(UNITS).filter(([key]) => has(key));
  const [kind, other] = [...['cron', 'when', 'once'].filter(has), ...units.slice(0, 1).map(([key]) => key)];
  if (other) throw new ArgumentError(`'${kind}' and '${other}' cannot be used together.`);
  if (units.length > 0) {
    const interval = units.reduce((sum, [key, ms]) => sum + amount(entry.get(key) ?? 0, key) * ms, 0);
    if (interval < 1000) throw new ArgumentError('Its interval must be a second or more.');
    return { interval, next: (after) => after + interval };
  }
  const given = entry.get(kind ?? '') ?? null;
  if (kind === 'cron') return { interval: undefined, next: cron(str(given)) };
  const format = kind === 'once' && typeof given === 'string' ? entry.get('once_fmt') : undefined;
  const moments = (sequenceOf(given) ?? (kind ? [given] : [])).map((time) =>
    format ? formatReader(str(format))(str(time)) : readMoment(whens.get(str(time)) ?? time),
  );
  const next = (after: number): number | undefined =>
    moments.flatMap((moment) => nextOccurrence(moment, after) ?? []).sort((a, b) => a - b)[0];
  return { interval: undefined, next };
}

function cron(expression: string): ScheduledJob['next'] {
  // Salt reads a sixth field as seconds, which the library wants first.
  const fields = expression.trim().split(/\s+/);
  const ordered = fields.length === 6 ? [...fields.slice(5), ...fields.slice(0, 5)] : fields;
  try {
    const times = new Cron(ordered.join(' '));
    times.nextRun();
    return (after) => times.nextRun(new Date(after))?.getTime();
  } catch (error) {
    throw new ArgumentError(`'${expression}' is not a cron expression: ${messageOf(error)}`, { cause: error });
  }
}

function splay(given: Value): ScheduledJob['splaySeconds'] {
  if (!truthy(given)) return [0, 0];
  const [start, end] = given instanceof Dict ? [given.get('start'), given.get('end')] : [0, given];
  const [least, most] = [amount(start ?? null, 'splay'), amount(end ?? null, 'splay')];
  if (most < least) throw new ArgumentError("The 'end' of its splay is before the 'start'.");
  return [least, most];
}

function window(entry: Dict): ScheduledJob['permits'] {
  const tests: ScheduledJob['permits'][] = [];
  for (const key of ['after', 'until']) {
    if (!truthy(entry.get(key))) continue;
    const moment = readMoment(entry.get(key) ?? null);
    tests.push((now) => (key === 'after' ? now > moment(now) : now < moment(now)));
  }
  for (const key of ['range', 'skip_during_range']) {
    const range = rangeAt(entry, key);
    if (range) tests.push((now) => range.holds(now) === (key === 'range' && !range.inverted));
  }
  return (now) => tests.every((test) => test(now));
}

function makingUp(entry: Dict): ScheduledJob['madeUpAt'] {
  const range = truthy(entry.get('run_after_skip_range')) ? rangeAt(entry, 'skip_during_range') : undefined;
  return (now) => (range?.holds(now) ? (nextOccurrence(range.end, now - 1) ?? now) + 1000 : undefined);
}

function rangeAt(
  entry: Dict,
  key: string,
): { holds: (now: number) => boolean; end: Moment; inverted: boolean } | undefined {
  const range = entry.get(key);
  if (!truthy(range)) return undefined;
  if (!(range instanceof Dict && range.has('start') && range.has('end'))) {
    throw new ArgumentError(`'${key}' needs a 'start' and an 'end'.`);
  }
  const [start, end] = [readMoment(range.get('start') ?? null), readMoment(range.get('end') ?? null)];
  return { holds: (now) => isWithin(now, start(now), end(now)), end, inverted: truthy(range.get('invert')) };
}

function explicitTimes(entry: Dict, key: string): number[] {
  const items = sequenceOf(entry.get(key) ?? []);
  if (!items) throw new ArgumentError(`'${key}' must be a list.`);
  return items.map(explicitTime);
}

/** Reads `{time, time_fmt}`. */
export function explicitTime(item: Value): number {
  if (!(item instanceof Dict)) throw new ArgumentError(`${repr(item)} must be a mapping with 'time' and 'time_fmt'.`);
  const time = item.get('time') ?? null;
  // YAML reads an unquoted date and time as such, and then it has no format of its own.
  return (typeof time === 'string' ? formatReader(str(item.get('time_fmt') ?? TIME_FORMAT))(time) : readMoment(time))(
    0,
  );
}

/** A range that ends before it starts runs past midnight, or past the end of the week. */
function isWithin(now: number, start: number, end: number): boolean {
  return start <= end ? start <= now && now <= end : now >= start || now <= end;
}
