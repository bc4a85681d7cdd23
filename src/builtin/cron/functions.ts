import { readFileSync } from 'node:fs';
import { decodeSource } from '../../core/text.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { fileParam } from '../../system/files/arguments.js';
import { type Dict, dict } from '../../value/value.js';
import { type CronJob, Crontab, type Edit, isSpecial, TIME_FIELDS } from './crontab.js';
import { cronParams, readCrontab, scheduleOf, writeCrontab } from './spool.js';

const { user, cmd, minute, hour, daymonth, month, dayweek, special, commented, comment, identifier } = cronParams;

function describe({ schedule, ...job }: CronJob): Dict {
  const names = schedule.length === 1 ? ['spec'] : TIME_FIELDS;
  return dict({ ...Object.fromEntries(names.map((name, at) => [name, schedule[at]])), ...job });
}

async function edit(ctx: Context, owner: string, change: (table: Crontab) => Edit): Promise<Edit> {
  const table = new Crontab(await readCrontab(ctx, owner));
  const outcome = change(table);
  if (outcome !== 'present' && outcome !== 'absent') await writeCrontab(ctx, owner, table.text);
  return outcome;
}

const list_tab = defineFunction({
  summary: "Give the jobs and variables of a user's crontab, and the lines above Salt's marker.",
  params: { user },
  examples: ["salt '*' cron.list_tab root"],
  run: async (a, ctx) => {
    const { unmanaged, jobs, variables } = new Crontab(await readCrontab(ctx, a.user));
    return dict({
      pre: [...unmanaged],
      crons: jobs.filter((job) => !isSpecial(job)).map(describe),
      special: jobs.filter(isSpecial).map(describe),
      env: variables.map((variable) => dict({ ...variable })),
    });
  },
});

const rm_job = defineFunction({
  summary: 'Remove a timed job, if its times are those given.',
  params: {
    user,
    cmd,
    minute: minute.optional(),
    hour: hour.optional(),
    daymonth: daymonth.optional(),
    month: month.optional(),
    dayweek: dayweek.optional(),
    identifier,
  },
  run: (a, ctx) => {
    const fits = (time: string | undefined, wanted: string | null): boolean =>
      wanted === null || wanted === time || (wanted === 'random' && time !== '*');
    const only = (job: CronJob): boolean =>
      !isSpecial(job) && TIME_FIELDS.every((field, at) => fits(job.schedule[at], a[field]));
    return edit(ctx, a.user, (table) => table.removeJob(a.cmd.trim(), a.identifier, only));
  },
});

export const functions: FunctionTable = {
  list_tab,
  ls: list_tab,
  raw_cron: defineFunction({
    summary: "Give the text of a user's crontab.",
    params: { user },
    run: (a, ctx) => readCrontab(ctx, a.user),
  }),
  get_entry: defineFunction({
    summary: 'Give the job with this identifier, or else this command, or False.',
    params: { user, identifier, cmd: cmd.optional() },
    run: async (a, ctx) => {
      const { jobs } = new Crontab(await readCrontab(ctx, a.user));
      const found = jobs.find((job) => (a.identifier ? job.identifier === a.identifier : job.cmd === a.cmd));
      return found ? describe(found) : false;
    },
  }),
  set_job: defineFunction({
    summary: 'Add or change a timed job. Gives `new`, `updated` or `present`.',
    params: { user, minute, hour, daymonth, month, dayweek, cmd, commented, comment, identifier },
    examples: ["salt '*' cron.set_job root 0 3 '*' '*' '*' /usr/local/bin/backup"],
    run: (a, ctx) => edit(ctx, a.user, (table) => table.setJob({ ...a, cmd: a.cmd.trim(), schedule: scheduleOf(a) })),
  }),
  set_special: defineFunction({
    summary: 'Add or change a job with a schedule such as `@reboot`.',
    params: { user, special, cmd, commented, comment, identifier },
    run: (a, ctx) => edit(ctx, a.user, (table) => table.setJob({ ...a, cmd: a.cmd.trim(), schedule: [a.special] })),
  }),
  rm_job,
  rm: rm_job,
  rm_special: defineFunction({
    summary: 'Remove a job with a schedule such as `@reboot`.',
    params: { user, cmd, special: special.optional(), identifier },
    run: (a, ctx) => {
      const only = (job: CronJob): boolean => isSpecial(job) && (a.special === null || job.schedule[0] === a.special);
      return edit(ctx, a.user, (table) => table.removeJob(a.cmd.trim(), a.identifier, only));
    },
  }),
  set_env: defineFunction({
    summary: 'Set a variable in a crontab.',
    params: { user, name: cronParams.variable, value: cronParams.value },
    run: (a, ctx) => edit(ctx, a.user, (table) => table.setVariable(a.name, a.value)),
  }),
  rm_env: defineFunction({
    summary: 'Remove a variable from a crontab.',
    params: { user, name: cronParams.variable },
    run: (a, ctx) => edit(ctx, a.user, (table) => table.removeVariable(a.name)),
  }),
  write_cron_file: defineFunction({
    summary: "Replace a user's crontab with a file on the minion.",
    params: { user, path: fileParam.path('The file') },
    run: (a, ctx) => writeCrontab(ctx, a.user, decodeSource(readFileSync(a.path), a.path)).then(() => true),
  }),
};
