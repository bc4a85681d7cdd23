import type { DateTimeFields } from './datetime.js';

const DAYS: readonly string[] = ['Sunday', 'Monday', 'Tuesday', 'Wednesday', 'Thursday', 'Friday', 'Saturday'];
const MONTHS: readonly string[] =
  'January February March April May June July August September October November December'.split(' ');
export const SHORT_MONTHS: readonly string[] = MONTHS.map((name) => name.slice(0, 3));
const DAY_MS = 86_400_000;

const SHORTHANDS: Readonly<Record<string, string>> = {
  c: '%a %b %e %H:%M:%S %Y',
  D: '%m/%d/%y',
  F: '%Y-%m-%d',
  r: '%I:%M:%S %p',
  R: '%H:%M',
  T: '%H:%M:%S',
  x: '%m/%d/%y',
  X: '%H:%M:%S',
};

/** The wall-clock time of a moment in this machine's zone. */
export function localFields(date: Date, microsecond: number = date.getMilliseconds() * 1000): DateTimeFields {
  const [year, month, day] = [date.getFullYear(), date.getMonth() + 1, date.getDate()];
  return { year, month, day, hour: date.getHours(), minute: date.getMinutes(), second: date.getSeconds(), microsecond };
}

export function utcFields(date: Date): DateTimeFields {
  const [year, month, day] = [date.getUTCFullYear(), date.getUTCMonth() + 1, date.getUTCDate()];
  const [hour, minute, second] = [date.getUTCHours(), date.getUTCMinutes(), date.getUTCSeconds()];
  return { year, month, day, hour, minute, second, microsecond: date.getUTCMilliseconds() * 1000 };
}

/** Python's `datetime.strftime` on glibc in the C locale, for a time with no zone. */
export function strftime(time: DateTimeFields, format: string): string {
  const fields = fieldsOf(time);
  return format.replace(/%([-_0^]?)(.)/gs, (whole, flag: string, code: string) => {
    const shorthand = SHORTHANDS[code];
    const field = shorthand ? strftime(time, shorthand) : (fields[code] ?? whole);
    if (typeof field === 'string') return flag === '^' ? field.toUpperCase() : field;
    const [n, width, fill = '0'] = field;
    return String(n).padStart(flag === '-' ? 0 : width, { _: ' ', 0: '0' }[flag] ?? fill);
  });
}

type Field = string | readonly [n: number, width: number, fill?: string];

function fieldsOf({ year, month, day, hour, minute, second, microsecond }: DateTimeFields): Record<string, Field> {
  const date = new Date(new Date(0).setUTCFullYear(year, month - 1, day));
  const dayOfYear = (at: Date): number =>
    (at.getTime() - new Date(0).setUTCFullYear(at.getUTCFullYear(), 0, 1)) / DAY_MS;
  const [weekday, sinceMonday] = [date.getUTCDay(), (date.getUTCDay() + 6) % 7];
  // An ISO week belongs to the year of its Thursday.
  const thursday = new Date(date.getTime() + (3 - sinceMonday) * DAY_MS);
  const [dayName = '', monthName = ''] = [DAYS[weekday], MONTHS[month - 1]];
  const clockHour = hour % 12 || 12;
  return {
    a: dayName.slice(0, 3),
    A: dayName,
    b: monthName.slice(0, 3),
    B: monthName,
    C: [Math.floor(year / 100), 2],
    d: [day, 2],
    e: [day, 2, ' '],
    f: [microsecond, 6],
    g: [thursday.getUTCFullYear() % 100, 2],
    G: [thursday.getUTCFullYear(), 1],
    h: monthName.slice(0, 3),
    H: [hour, 2],
    I: [clockHour, 2],
    j: [dayOfYear(date) + 1, 3],
    k: [hour, 2, ' '],
    l: [clockHour, 2, ' '],
    m: [month, 2],
    M: [minute, 2],
    n: '\n',
    p: hour < 12 ? 'AM' : 'PM',
    P: hour < 12 ? 'am' : 'pm',
    s: [new Date(year, month - 1, day, hour, minute, second).getTime() / 1000, 1],
    S: [second, 2],
    t: '\t',
    u: [sinceMonday + 1, 1],
    U: [Math.floor((dayOfYear(date) + 7 - weekday) / 7), 2],
    V: [Math.floor(dayOfYear(thursday) / 7) + 1, 2],
    w: [weekday, 1],
    W: [Math.floor((dayOfYear(date) + 7 - sinceMonday) / 7), 2],
    y: [year % 100, 2],
    Y: [year, 1],
    z: '',
    Z: '',
    '%': '%',
  };
}
