import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { Param, p } from '../../plugin/params.js';
import { runTool, tryTool } from '../../system/command/tool.js';
import { which } from '../../system/which.js';
import { str } from '../../value/repr.js';
import { localFields, strftime, utcFields } from '../../value/strftime.js';

type Fields = ReturnType<typeof utcFields>;

/** The offset reaches the handler in milliseconds. */
const utc_offset = new Param("An offset such as `'+0530'`, in place of the machine's zone", 'text', (value) => {
  const [, sign, hours, minutes] = /^([+-]?)(\d\d)(\d\d)$/.exec(str(value)) ?? [];
  if (sign === undefined) throw new ArgumentError("must be an offset such as '+0530', in quotes");
  return (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
}).optional();

function fieldsAt(moment: number, offset: number | null): Fields {
  return offset === null ? localFields(new Date(moment)) : utcFields(new Date(moment + offset));
}

async function hasSettableClock(ctx: Context): Promise<boolean> {
  return which('hwclock') !== undefined && (await tryTool(ctx, ['hwclock', '--test', '--systohc'])).retcode === 0;
}

/** Sets the given fields of the time, and leaves the rest as they are. */
async function setClock(ctx: Context, given: Partial<Fields>, offset: number | null): Promise<true> {
  const wanted = { ...fieldsAt(Date.now(), offset), ...given };
  const parts = [wanted.year, wanted.month - 1, wanted.day, wanted.hour, wanted.minute, wanted.second] as const;
  const moment = offset === null ? new Date(...parts).getTime() : Date.UTC(...parts) - offset;
  // A Date would take 30 February for a day in March.
  const reached = fieldsAt(moment, offset);
  if ((['year', 'month', 'day', 'hour', 'minute', 'second'] as const).some((key) => reached[key] !== wanted[key]))
    throw new ArgumentError('There is no such date and time.');
  await runTool(ctx, ['date', '-s', `@${moment / 1000}`]);
  const saved = (await hasSettableClock(ctx)) ? await tryTool(ctx, ['hwclock', '--systohc']) : undefined;
  if (saved?.retcode) ctx.log.warn(`The hardware clock was not set: ${saved.stderr}`);
  return true;
}

function parseTime(text: string): Partial<Fields> {
  const [, hours, minute, second = 0, half] =
    /^(\d\d?):(\d\d?)(?::(\d\d?))?(?: +([ap])m)?$/.exec(text.toLowerCase()) ?? [];
  if (hours === undefined || (half && (Number(hours) < 1 || Number(hours) > 12)))
    throw new ArgumentError("The time must be such as '23:05', '23:05:30' or '11:05 PM', in quotes.");
  const hour = half ? (Number(hours) % 12) + (half === 'p' ? 12 : 0) : Number(hours);
  return { hour, minute: Number(minute), second: Number(second) };
}

function parseDate(text: string): Partial<Fields> {
  const { year, month, day } =
    (
      /^(?<year>\d{4})([-/])(?<month>\d\d?)\2(?<day>\d\d?)$/.exec(text) ??
      /^(?<month>\d\d?)([-/])(?<day>\d\d?)\2(?<year>\d\d|\d{4})$/.exec(text)
    )?.groups ?? {};
  if (year === undefined) throw new ArgumentError('The date must be such as 2030-12-31 or 12/31/2030.');
  // POSIX takes the years 69 to 99 for those of the last century.
  const century = year.length === 4 ? 0 : Number(year) < 69 ? 2000 : 1900;
  return { year: century + Number(year), month: Number(month), day: Number(day) };
}

function reading(summary: string, format: string): FunctionSpec {
  return defineFunction({
    summary,
    params: { utc_offset },
    runsIn: 'daemon',
    run: (a) => strftime(fieldsAt(Date.now(), a.utc_offset), format),
  });
}

const field = (doc: string): Param<number | null> => p.int(doc).optional();

export const clockFunctions: FunctionTable = {
  get_system_time: reading('Give the time, such as `11:05:30 PM`.', '%I:%M:%S %p'),
  get_system_date: reading('Give the date, such as `Tue 12/31/2030`.', '%a %m/%d/%Y'),
  get_system_date_time: reading('Give the date and time, such as `2030-12-31 23:05:30`.', '%Y-%m-%d %H:%M:%S'),
  has_settable_hwclock: defineFunction({
    summary: 'Say whether the machine has a hardware clock that can be set.',
    params: {},
    run: (_, ctx) => hasSettableClock(ctx),
  }),
  set_system_time: defineFunction({
    summary: 'Set the time of day, in the hardware clock too.',
    params: { newtime: p.str('`HH:MM` or `HH:MM:SS`, perhaps with `AM` or `PM`'), utc_offset },
    examples: [`salt '*' system.set_system_time "'11:20'"`],
    run: (a, ctx) => setClock(ctx, parseTime(a.newtime), a.utc_offset),
  }),
  set_system_date: defineFunction({
    summary: 'Set the date, in the hardware clock too.',
    params: { newdate: p.str('Year, month and day, or month, day and year, with `-` or `/` between them'), utc_offset },
    run: (a, ctx) => setClock(ctx, parseDate(a.newdate), a.utc_offset),
  }),
  set_system_date_time: defineFunction({
    summary: 'Set the given parts of the date and time, in the hardware clock too.',
    params: {
      years: field('The year'),
      months: field('The month'),
      days: field('The day of the month'),
      hours: field('The hour, from 0 to 23'),
      minutes: field('The minute'),
      seconds: field('The second'),
      utc_offset,
    },
    run: (a, ctx) => {
      const parts = {
        year: a.years,
        month: a.months,
        day: a.days,
        hour: a.hours,
        minute: a.minutes,
        second: a.seconds,
      };
      return setClock(ctx, Object.fromEntries(Object.entries(parts).filter(([, part]) => part !== null)), a.utc_offset);
    },
  }),
};
