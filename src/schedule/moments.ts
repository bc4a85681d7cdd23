import { ArgumentError } from '../core/errors.js';
import { repr, str } from '../value/repr.js';
import { SHORT_MONTHS } from '../value/strftime.js';
import type { Value } from '../value/value.js';

/** A time as a schedule writes it. One without a date recurs: this gives it on, or next after, the day of `now`. */
export type Moment = (now: number) => number;

const WEEKDAYS = ['sun', 'mon', 'tue', 'wed', 'thu', 'fri', 'sat'];
const MONTHS = SHORT_MONTHS.map((name) => name.toLowerCase());
const WEEKDAY = /\b(sun|mon|tue|wed|thu|fri|sat)(?:day|sday|nesday|rsday|urday)?\b/;
const TIME = /\b(\d\d?)(?::(\d\d)(?::(\d\d)(?:\.\d+)?)? ?([ap]m)?| ?([ap]m))\b/;
const WITH_ZONE = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)$/;

/** Reads a time such as `5:00pm`, `Monday 17:00`, `2026-03-16 19:00` and `12/31/2026 11:59pm`, in local time. */
export function readMoment(value: Value): Moment {
  const given = str(value).trim();
  const zoned = WITH_ZONE.test(given) ? Date.parse(given) : Number.NaN;
  if (!Number.isNaN(zoned)) return () => zoned;
  const text = given.toLowerCase().replace(/(\d)t(\d)/, '$1 $2');
  const weekday = WEEKDAYS.indexOf(WEEKDAY.exec(text)?.[1] ?? '');
  const rest = text
    .replace(TIME, ' ')
    .replace(WEEKDAY, ' ')
    .replace(/,|\bat\b/g, ' ')
    .trim();
  const [time, date] = [timeOfDay(text), rest === '' ? undefined : calendarDate(rest)];
  if (text === '' || !time || (rest !== '' && !date)) {
    const hint = typeof value === 'number' ? ' YAML reads 17:00 as a number: put it in quotes.' : '';
    throw new ArgumentError(
      `${repr(value)} is not a time such as '5:00pm', 'Monday 17:00' or '2026-03-16 19:00'.${hint}`,
    );
  }
  if (date) return () => new Date(...date, ...time).getTime();
  return (now) => {
    const today = new Date(now);
    const ahead = weekday === -1 ? 0 : (weekday - today.getDay() + 7) % 7;
    return new Date(today.getFullYear(), today.getMonth(), today.getDate() + ahead, ...time).getTime();
  };
}

/** Returns the first time after `now` that the moment comes. */
export function nextOccurrence(moment: Moment, now: number): number | undefined {
  const today = new Date(now);
  const tomorrow = new Date(today.getFullYear(), today.getMonth(), today.getDate() + 1, 12).getTime();
  return [moment(now), moment(tomorrow)].find((time) => time > now);
}

function timeOfDay(text: string): [hour: number, minute: number, second: number] | undefined {
  const [, hour = '0', minute = '0', second = '0', afterMinutes, half = afterMinutes] = TIME.exec(text) ?? [];
  if (Number(hour) > (half ? 12 : 23) || Number(minute) > 59 || Number(second) > 59) return undefined;
  return [half ? (Number(hour) % 12) + (half === 'pm' ? 12 : 0) : Number(hour), Number(minute), Number(second)];
}

function calendarDate(text: string): [year: number, month: number, day: number] | undefined {
  const parts = text.split(/[\s/-]+/);
  const named = parts.findIndex((part) => MONTHS.includes(part.slice(0, 3)));
  const numbers = parts.map((part, at) =>
    at === named ? MONTHS.indexOf(part.slice(0, 3)) + 1 : Number(part.replace(/(?:st|nd|rd|th)$/, '')),
  );
  const [first = 0, second = 0, third = 0] = numbers;
  let [year, month, day] = [third, first, second];
  if (first > 31) [year, month, day] = [first, second, third];
  else if (named === 1 || first > 12) [month, day] = [second, first];
  const date = new Date(year, month - 1, day);
  const real = date.getFullYear() === year && date.getMonth() === month - 1 && date.getDate() === day;
  return parts.length === 3 && real ? [year, month - 1, day] : undefined;
}

/** `readFormatted` knows these letters after `%`. */
export const FORMAT_CODES = 'YmbBdHIMSp';
const LONGEST_FORMAT = 256;

/** Reads a time by a `strptime` format of the codes Y, m, b, B, d, H, I, M, S and p. */
export function readFormatted(text: string, format: string): Moment {
  if (format.length > LONGEST_FORMAT) {
    throw new ArgumentError(`The format of a time may have at most ${LONGEST_FORMAT} characters.`);
  }
  const codes: string[] = [];
  const pattern = format.replace(/%(.)|[^\w\s]/g, (literal, code?: string) => {
    if (code === undefined) return `\\${literal}`;
    if (!FORMAT_CODES.includes(code))
      throw new ArgumentError(`The code %${code} is not supported in the format of a time.`);
    if (format.split(literal).length > 2) throw new ArgumentError(`The format '${format}' has ${literal} twice.`);
    codes.push(code.replace(/[bB]/, 'm').replace('I', 'H'));
    return code === 'Y' ? '(\\d{4})' : 'bBp'.includes(code) ? '([A-Za-z]+)' : '(\\d\\d?)';
  });
  const found = new RegExp(`^${pattern}$`).exec(text);
  if (!found) throw new ArgumentError(`'${text}' does not have the format '${format}'.`);
  const field = (code: string, absent = '00'): string =>
    codes.includes(code) ? (found[codes.indexOf(code) + 1] ?? '').padStart(2, '0') : absent;
  return readMoment(
    `${field('Y')}-${field('m')}-${field('d')} ${field('H')}:${field('M')}:${field('S')}${field('p', '')}`,
  );
}
