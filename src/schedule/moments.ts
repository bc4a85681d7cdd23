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

/** What each `strptime` code matches, and the field that it fills. */
const FORMAT_CODES: ReadonlyMap<string, readonly [pattern: string, field: string]> = new Map([
  ['Y', ['\\d{4}', 'year']],
  ['y', ['\\d\\d', 'shortYear']],
  ['m', ['1[0-2]|0?[1-9]', 'month']],
  ['b', ['[A-Za-z]{3}', 'month']],
  ['B', ['[A-Za-z]+', 'month']],
  ['d', ['3[01]|[12]\\d|0?[1-9]', 'day']],
  ['j', ['\\d{1,3}', 'dayOfYear']],
  ['a', ['[A-Za-z]{3}', 'weekday']],
  ['A', ['[A-Za-z]+', 'weekday']],
  ['H', ['2[0-3]|[01]?\\d', 'hour']],
  ['I', ['1[0-2]|0?[1-9]', 'hour']],
  ['M', ['[0-5]?\\d', 'minute']],
  ['S', ['[0-5]?\\d', 'second']],
  ['f', ['\\d{1,6}', 'fraction']],
  ['p', ['[AaPp][Mm]', 'half']],
]);
const LONGEST_FORMAT = 256;
/** As in Python, a two-digit year below this is in the 2000s. */
const CENTURY_PIVOT = 69;

/** Checks a `strptime` format, and gives the function that reads a time by it. */
export function formatReader(format: string): (text: string) => Moment {
  if (format.length > LONGEST_FORMAT) {
    throw new ArgumentError(`The format of a time may have at most ${LONGEST_FORMAT} characters.`);
  }
  const fields = new Set<string>();
  const source = format.replace(/%(.)|[^\w\s]/g, (literal, code?: string) => {
    if (code === undefined || code === '%') return `\\${code ?? literal}`;
    const [pattern, field] = FORMAT_CODES.get(code) ?? [];
    if (field === undefined) throw new ArgumentError(`The code %${code} is not supported in the format of a time.`);
    if (fields.has(field)) throw new ArgumentError(`The format '${format}' has ${literal} twice.`);
    fields.add(field);
    return `(?<${field}>${pattern})`;
  });
  if (!fields.has('year') && !fields.has('shortYear')) throw new ArgumentError(`The format '${format}' has no year.`);
  const pattern = new RegExp(`^${source}$`);
  return (text) => {
    const found = pattern.exec(text)?.groups;
    if (!found) throw new ArgumentError(`'${text}' does not have the format '${format}'.`);
    return momentOf(found);
  };
}

function momentOf(found: Readonly<Record<string, string>>): Moment {
  const { shortYear, month = '1', day = '1', dayOfYear = '1', hour = '0', minute = '0', second = '0' } = found;
  const year = found.year ?? Number(shortYear) + (Number(shortYear) < CENTURY_PIVOT ? 2000 : 1900);
  const time = `${hour}:${minute.padStart(2, '0')}:${second.padStart(2, '0')}${found.half ?? ''}`;
  const date = new Date(readMoment(`${year}-${month}-${day} ${time}`)(0));
  if (found.dayOfYear !== undefined) date.setMonth(0, Number(dayOfYear));
  const at = date.getTime() + Number(`0.${found.fraction ?? 0}`) * 1000;
  return () => at;
}
