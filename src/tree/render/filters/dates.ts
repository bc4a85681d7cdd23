import { expectReal, expectText, reject } from '../../../languages/jinja/python/expect.js';
import { parseReal } from '../../../languages/jinja/python/numbers.js';
import { type NativeTable, pure } from '../../../languages/jinja/runtime/native.js';
import { textOf } from '../../../languages/jinja/runtime/objects.js';
import { DateTime, type DateTimeFields } from '../../../value/datetime.js';
import { repr } from '../../../value/repr.js';
import { localFields, SHORT_MONTHS, strftime, utcFields } from '../../../value/strftime.js';
import type { Value } from '../../../value/value.js';

const formatDate = pure('date? format?', (date = null, format = '%Y-%m-%d') =>
  strftime(fieldsOf(date), expectText(format)),
);

export const DATE_FILTERS: NativeTable<unknown> = { date_format: formatDate, strftime: formatDate };

const NUMERIC_DATE =
  /^(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[T ](\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?)?\s*(?:Z|UTC|GMT|[-+]\d\d:?\d\d)?$/i;
const WRITTEN_DATE = /^(?=.*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(?=.*\b\d{4}\b)/i;
const OFFSET = /([-+]?\d{1,6})\s*(sec|second|min|minute|hour|day|week|month|year)s?(\s+ago)?/gi;
const DAY_SECONDS = 86_400;
const SECONDS: Readonly<Record<string, number>> = {
  sec: 1,
  second: 1,
  min: 60,
  minute: 60,
  hour: 3600,
  day: DAY_SECONDS,
  week: 7 * DAY_SECONDS,
};
const TIME_OF_DAY = /(?:\bat )?\b(?:(\d\d?)(?:[:.](\d\d)(?:[:.](\d\d))?)? ?([ap])\.?m\b\.?|(noon)\b|midnight\b)/;
const BARE_TIME = /(?:^| )(\d\d?):(\d\d)(?::(\d\d))?$/;
const WEEKDAYS = ['sun', 'mon', 'tue', 'wed', 'thu', 'fri', 'sat'];
const WEEKDAY = /^(?:(next|last|previous|this) )?(sun|mon|tue|wed|thu|fri|sat)(?:day|sday|nesday|rsday|urday)?$/;
const NEARBY_PERIOD = /\b(next|last|previous|this) (?=(?:second|minute|hour|day|week|month|year)\b)/g;
const DIRECTIONS: Readonly<Record<string, number>> = { next: 1, last: -1, previous: -1, this: 0 };
const NEARBY_DAYS = ['yesterday', 'today', 'tomorrow'];

/** Seconds since 1970, and None for now, are shown in this machine's zone. A written time is kept as it is. */
function fieldsOf(date: Value): DateTimeFields {
  if (date === null) return localFields(new Date());
  if (date instanceof DateTime) return date.fields;
  const text = textOf(date)
    ?.trim()
    .replace(/^(\d{4})(\d\d)(\d\d)$/, '$1-$2-$3');
  const seconds = text === undefined ? expectReal(date) : parseReal(text);
  const moment = seconds === undefined ? readDate(text ?? '') : new Date(Math.floor(seconds) * 1000);
  if (Number.isNaN(moment.getTime())) return reject(`Unable to parse the date ${repr(date)}`);
  if (seconds !== undefined)
    return localFields(moment, Math.min(999_999, Math.round((seconds - Math.floor(seconds)) * 1e6)));
  return { ...utcFields(moment), microsecond: 0 };
}

/** Reads a starting point, then any offsets such as `+1 week`, `next month` or `3 days ago`. */
function readDate(written: string): Date {
  const text = written.toLowerCase().replace(NEARBY_PERIOD, (_, word) => `${DIRECTIONS[word]} `);
  const moment = new Date(readStart(text.replace(OFFSET, '').trim()));
  for (const [, digits, unit = '', ago] of text.matchAll(OFFSET)) {
    const count = Number(digits) * (ago ? -1 : 1);
    const seconds = SECONDS[unit];
    if (seconds) moment.setTime(moment.getTime() + count * seconds * 1000);
    else moment.setUTCMonth(moment.getUTCMonth() + count * (unit === 'year' ? 12 : 1));
  }
  return moment;
}

/** Reads a day, with any time of day that is written beside it. */
function readStart(text: string): number {
  const [words, hour = '0', minute = '0', second = '0', half, noon] =
    TIME_OF_DAY.exec(text) ?? BARE_TIME.exec(text) ?? [];
  if (words === undefined) return readDay(text);
  if (Number(hour) > (half ? 12 : 23) || Number(minute) > 59 || Number(second) > 59) return Number.NaN;
  const hours = half || noon ? (Number(hour) % 12) + (half === 'a' ? 0 : 12) : Number(hour);
  const day = readDay(text.replace(words, ' ').replace(/^[\s,]+|[\s,]+$/g, ''));
  return new Date(day).setUTCHours(hours, Number(minute), Number(second), 0);
}

function readDay(text: string): number {
  if (text === '' || text === 'now') return Date.now();
  const daysAhead = NEARBY_DAYS.includes(text) ? NEARBY_DAYS.indexOf(text) - 1 : daysToWeekday(text);
  if (daysAhead !== undefined) return new Date().setUTCHours(24 * daysAhead, 0, 0, 0);
  if (/^@-?\d+$/.test(text)) return Number(text.slice(1)) * 1000;
  const [, year, month, day, hour = '0', minute = '0', second = '0'] = NUMERIC_DATE.exec(text) ?? [];
  if (year) return Date.parse(`${year}/${month}/${day} ${hour}:${minute}:${second} UTC`);
  const plain = text
    .replace(/(?<=\d)(st|nd|rd|th)\b/, '')
    .replace(/^(\d\d?)\.(\d\d?)\.(?=\d{4}\b)/, (_, dayOfMonth, number) => `${dayOfMonth} ${SHORT_MONTHS[number - 1]} `);
  if (!WRITTEN_DATE.test(plain) && !/^\d\d?\/\d\d?\/\d{4}\b/.test(plain)) return Number.NaN;
  return Date.parse(`${plain.replace(/\s(utc|gmt|[-+]\d{4})$/, '')} UTC`);
}

/** A bare weekday may be today. With `next` or `last` it never is. */
function daysToWeekday(text: string): number | undefined {
  const [, word = 'this', name] = WEEKDAY.exec(text) ?? [];
  if (name === undefined) return undefined;
  const ahead = (WEEKDAYS.indexOf(name) - new Date().getUTCDay() + 7) % 7;
  if (word === 'this') return ahead;
  return word === 'next' ? ahead || 7 : ahead - 7;
}
