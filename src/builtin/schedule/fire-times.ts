import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { askRunning, mappingOf } from '../../plugin/perform.js';
import { explicitTime, TIME_FORMAT } from '../../schedule/entry.js';
import { numberField } from '../../value/shape.js';
import { localFields, strftime } from '../../value/strftime.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { openSchedule } from './current.js';
import { say } from './items.js';

const name = p.str("The job's name");
const time_fmt = p.str('The format of the times').default(TIME_FORMAT);
const current_time = p.any('The time of the run, as `schedule.show_next_fire_time` gives it');
const test = p.bool('Only say what would be done').default(false);
const explicitParams = { name, current_time, time_fmt, test };

async function timesOf(
  job: string,
  format: string,
  ctx: Context,
): Promise<Record<'next' | 'last', string | undefined>> {
  const times = await askRunning(ctx, 'schedule.times', dict({ name: job }));
  const shown = (which: string): string | undefined => {
    const time = numberField(mappingOf(times), which);
    return time === undefined ? undefined : strftime(localFields(new Date(time)), format);
  };
  return { next: shown('next'), last: shown('last') };
}

/** Each of the job's named lists gains a time, and loses the times that have passed. */
async function addExplicitTimes(
  a: Args<typeof explicitParams>,
  times: Record<string, Value>,
  words: [done: string, predicted: string],
  ctx: Context,
): Promise<Dict> {
  const schedule = await openSchedule(ctx, false);
  const entry = schedule.all.get(a.name);
  const added = Object.entries(times).map(([key, time]) => [key, dict({ time, time_fmt: a.time_fmt })] as const);
  const isAhead = (item: Value): boolean => explicitTime(item) + 1000 > Date.now();
  let passed: boolean;
  try {
    passed = added.filter(([, item]) => !isAhead(item)).some(([key]) => key === 'run_explicit');
  } catch (error) {
    if (!(error instanceof ArgumentError)) throw error;
    return say(false, `Date string could not be parsed. ${error.message}`);
  }
  if (!(entry instanceof Dict)) return say(false, `Job ${a.name} does not exist.`);
  if (passed) return say(false, "The new time has passed on the minion's clock.");
  if (a.test || ctx.opts.get('test')) return say(true, `Job: ${a.name} would be ${words[1]} in schedule.`);
  const changed = new Dict(entry);
  for (const [key, item] of added) changed.set(key, [...(sequenceOf(entry.get(key))?.filter(isAhead) ?? []), item]);
  await schedule.set(a.name, changed, false);
  return say(true, `${words[0]} Job ${a.name} in schedule.`);
}

export const fireTimeFunctions: FunctionTable = {
  show_next_fire_time: defineFunction({
    summary: "Say when a job is next due, in the minion's local time.",
    params: { name },
    run: async (a, ctx) =>
      dict({ result: true, next_fire_time: (await timesOf(a.name, TIME_FORMAT, ctx)).next ?? null }),
  }),
  job_status: defineFunction({
    summary: "Show a job's settings, with its `_last_run` and `_next_fire_time`.",
    params: { name, time_fmt },
    run: async (a, ctx) => {
      const { next, last } = await timesOf(a.name, a.time_fmt, ctx);
      const entry = (await openSchedule(ctx, false)).all.get(a.name);
      if (!(entry instanceof Dict)) return new Dict();
      // Notes that Salt's scheduler saved are out of date.
      const settings = [...entry].filter(([key]) => typeof key !== 'string' || !key.startsWith('_'));
      return dict({ name: a.name, enabled: true, _next_fire_time: next ?? null, _last_run: last }).update(settings);
    },
  }),
  skip_job: defineFunction({
    summary: 'Leave out one run of a job.',
    params: explicitParams,
    examples: ["salt 'db1' schedule.skip_job backup 2026-03-17T02:30:00"],
    run: (a, ctx) => addExplicitTimes(a, { skip_explicit: a.current_time }, ['Added Skip', 'skipped'], ctx),
  }),
  postpone_job: defineFunction({
    summary: 'Move one run of a job to another time.',
    params: { name, current_time, new_time: p.any('When to run it instead'), time_fmt, test },
    examples: ["salt 'db1' schedule.postpone_job backup 2026-03-17T02:30:00 2026-03-17T05:00:00"],
    run: (a, ctx) =>
      addExplicitTimes(a, { skip_explicit: a.current_time, run_explicit: a.new_time }, ['Postponed', 'postponed'], ctx),
  }),
};
