import type * as Chrono from 'chrono-node/en';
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

/** Forms that Salt reads, and how chrono-node needs them written to read them the same. */
const SPELLINGS: readonly (readonly [RegExp, string])[] = [
  [/^(\d\d?)\.(\d\d?)\.(\d{4})\b/, '$3-$2-$1'],
  [/^\d+ ?(?:sec|min|hour|day|week|month|year)[a-z]*$/i, '+$&'],
  [/ (?:UTC|GMT)$|(?<=:\d\d) ?[-+]\d\d:?\d\d$/i, ''],
  [/\bprevious\b/i, 'last'],
];
/** chrono-node would count an offset from noon, or take its minus for a range, so each is read by itself. */
const BEFORE_OFFSET = /(?<!\bin) (?=(?:[-+]?\d+ ?|next |last |previous )(?:sec|min|hour|day|week|month|year))/i;
/** The library's patterns are slow on long text. */
const LONGEST_DATE = 200;
const DAY_MS = 86_400_000;

/** Seconds since 1970, and None for now, are shown in this machine's zone. A written time is kept as it is. */
function fieldsOf(date: Value): DateTimeFields {
  if (date === null) return localFields(new Date());
  if (date instanceof DateTime) return date.fields;
  const text = textOf(date)
    ?.trim()
    .replace(/^(\d{4})(\d\d)(\d\d)$/, '$1-$2-$3');
  const seconds = text === undefined ? expectReal(date) : parseReal(text);
  const moment = seconds === undefined ? readDate(text ?? '') : new Date(Math.floor(seconds) * 1000);
  if (!moment || Number.isNaN(moment.getTime())) return reject(`Unable to parse the date ${repr(date)}`);
  if (seconds !== undefined)
    return localFields(moment, Math.min(999_999, Math.round((seconds - Math.floor(seconds)) * 1e6)));
  return { ...utcFields(moment), microsecond: 0 };
}

/** Each phrase counts from the one before it, as in `2002-12-25 3 days ago`. */
function readDate(text: string): Date | undefined {
  if (text.length > LONGEST_DATE) return undefined;
  const phrases = text.replace(/\s+/g, ' ').split(BEFORE_OFFSET).filter(Boolean);
  return phrases.reduce((from: Date | undefined, phrase) => from && readPhrase(phrase, from), new Date());
}

function readPhrase(phrase: string, from: Date): Date | undefined {
  if (/^@-?\d{1,12}$/.test(phrase)) return new Date(Number(phrase.slice(1)) * 1000);
  const text = SPELLINGS.reduce((written, [form, spelling]) => written.replace(form, spelling), phrase);
  // The library is loaded on first use.
  const chrono: typeof Chrono = require('chrono-node/en');
  const [found] = chrono.parse(text, { instant: from, timezone: 0 });
  // It picks dates out of any text, and part of one would be a wrong answer.
  return found?.text === text && !found.end ? momentOf(found, from) : undefined;
}

/** Where Salt and the library differ, Salt counts: a day starts at midnight, and a weekday is the nearest that fits. */
function momentOf({ start, text }: Chrono.ParsedResult, from: Date): Date {
  const part = (name: Chrono.Component): number => start.get(name) ?? 0;
  const moment = new Date(0);
  moment.setUTCFullYear(part('year'), part('month') - 1, part('day'));
  if (start.isCertain('weekday') && !start.isCertain('day') && !/week/i.test(text)) {
    const ahead = (part('weekday') - from.getUTCDay() + 7) % 7;
    const days = /\b(last|past)\b/i.test(text) ? ahead - 7 : ahead || (/\bnext\b/i.test(text) ? 7 : 0);
    moment.setTime((Math.floor(from.getTime() / DAY_MS) + days) * DAY_MS);
  }
  const hasTime = start.isCertain('hour') || [...start.tags()].some((tag) => /relativeDate|noon/.test(tag));
  if (hasTime) moment.setUTCHours(part('hour'), part('minute'), part('second'));
  return moment;
}
