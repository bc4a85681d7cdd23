import { expectReal, expectText, reject } from '../../../languages/jinja/python/expect.js';
import { parseReal } from '../../../languages/jinja/python/numbers.js';
import { type NativeTable, pure } from '../../../languages/jinja/runtime/native.js';
import { textOf } from '../../../languages/jinja/runtime/objects.js';
import { DateTime, type DateTimeFields } from '../../../value/datetime.js';
import { repr } from '../../../value/repr.js';
import { localFields, strftime, utcFields } from '../../../value/strftime.js';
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

/** Reads a starting point, then any offsets such as `+1 week` or `3 days ago`. */
function readDate(text: string): Date {
  const moment = new Date(readStart(text.replace(OFFSET, '').trim().toLowerCase()));
  for (const [, digits, word = '', ago] of text.matchAll(OFFSET)) {
    const [count, unit] = [Number(digits) * (ago ? -1 : 1), word.toLowerCase()];
    const seconds = SECONDS[unit];
    if (seconds) moment.setTime(moment.getTime() + count * seconds * 1000);
    else moment.setUTCMonth(moment.getUTCMonth() + count * (unit === 'year' ? 12 : 1));
  }
  return moment;
}

function readStart(text: string): number {
  if (text === '' || text === 'now') return Date.now();
  if (NEARBY_DAYS.includes(text)) return new Date().setUTCHours(24 * (NEARBY_DAYS.indexOf(text) - 1), 0, 0, 0);
  if (/^@-?\d+$/.test(text)) return Number(text.slice(1)) * 1000;
  const [, year, month, day, hour = '0', minute = '0', second = '0'] = NUMERIC_DATE.exec(text) ?? [];
  if (year) return Date.parse(`${year}/${month}/${day} ${hour}:${minute}:${second} UTC`);
  if (!WRITTEN_DATE.test(text) && !/^\d\d?\/\d\d?\/\d{4}\b/.test(text)) return Number.NaN;
  return Date.parse(`${text.replace(/\s(utc|gmt|[-+]\d{4})$/, '')} UTC`);
}
