import { decodeSource } from '../../core/text.js';
import type { Context } from '../../plugin/context.js';
import { Param, p } from '../../plugin/params.js';
import { explained } from '../../plugin/perform.js';
import { defineState, failed, type Plan, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { readWhole } from '../../system/files/content.js';
import { unifiedDiff } from '../../system/files/diff.js';
import { linesOf, terminated } from '../../system/files/lines.js';
import { Source } from '../../system/files/sources.js';
import { renderSource, templateVariableParams, variablesOf } from '../../system/files/templates.js';
import { findUser } from '../../system/passwd.js';
import { which } from '../../system/which.js';
import { printable } from '../../value/encodings.js';
import { dict } from '../../value/value.js';
import { type CronJob, Crontab, type Edit } from './crontab.js';
import { cronParams, readCrontab, scheduleOf, writeCrontab } from './spool.js';

const user = cronParams.user.default('root');
const special = cronParams.special.optional();
const identifier = new Param(`${cronParams.identifier.doc}; by default the command`, 'text', (value) =>
  value === false ? undefined : cronParams.identifier.coerce(value),
).default(false);

/** An earlier state may yet add the user or install cron, so the lack of either is an error only in a real run. */
async function currentText(ctx: Context, owner: string): Promise<string> {
  return which('crontab') && (await findUser(owner)) ? readCrontab(ctx, owner) : '';
}

async function planEdit(
  ctx: Context,
  kind: 'Cron' | 'Cron env',
  a: { readonly name: string; readonly user: string },
  change: (table: Crontab, name: string) => Edit,
): Promise<Plan> {
  const name = a.name.trim();
  const table = new Crontab(await currentText(ctx, a.user));
  const edit = change(table, name);
  const subject = `${kind} ${name}`;
  if (edit === 'present') return settled(`${subject} already present`);
  if (edit === 'absent') {
    const plan = settled(`${subject} already absent`, `${subject} is absent`);
    // Crontabs outlast cron's package, so without the program nothing is known.
    return which('crontab') ? plan : { ...plan, apply: () => failed("Command 'crontab' cannot be found") };
  }
  const done = { new: `added to ${a.user}'s crontab`, updated: 'updated', removed: `removed from ${a.user}'s crontab` };
  return pending(`${subject} is set to be ${edit === 'new' ? 'added' : edit}`, dict(), async () => {
    const lead = `${subject} for user ${a.user} failed to commit with error \n`;
    await explained(lead, writeCrontab(ctx, a.user, table.text));
    return succeeded(`${subject} ${done[edit]}`, dict().set(a.user, name));
  });
}

const file = defineState({
  summary: "Replace a user's whole crontab with a file.",
  toleratesUnknown: true,
  params: {
    name: p.any('Where the file comes from'),
    source_hash: p.str('The hash of a download').optional(''),
    source_hash_name: p.str('Its name in a file of hashes').optional(),
    user,
    template: p.str('The renderer, if the file is a template').optional(),
    ...templateVariableParams,
    replace: p.bool('Replace a crontab that is not empty').default(true),
    backup: p.unsupported('Crontabs are not backed up; the old lines are in the diff.', ''),
  },
  plan: async (a, ctx, { saltenv }) => {
    const before = await currentText(ctx, a.user);
    if (!a.replace && before !== '') return settled(`User ${a.user} already has a crontab. No changes made`);
    const source = await Source.choose(ctx, a.name, saltenv, a.source_hash || null);
    const checksum = await source.expectedChecksum({ ...a, skip_verify: false, use_etag: false });
    const stored = await source.read({ checksum });
    const content = a.template ? await renderSource(ctx, source, stored, a.template, variablesOf(a)) : stored;
    // cron would take a carriage return for part of the command, and refuses a last line with no ending.
    const after = terminated(decodeSource(readWhole(content), source.shown).replaceAll('\r\n', '\n'));
    if (after === before) return settled(`Crontab for user ${a.user} is in the correct state`);
    const diff = printable(unifiedDiff(linesOf(before), linesOf(after)).join(''));
    return pending(`The following values are set to be changed:\ndiff: ${diff}\n`, dict(), async () => {
      await writeCrontab(ctx, a.user, after);
      return succeeded(`Crontab for user ${a.user} was updated`, dict({ diff }));
    });
  },
});

export const states: StateTable = {
  present: defineState({
    summary: "Make sure that a job is in a user's crontab.",
    params: {
      name: cronParams.cmd,
      user,
      minute: cronParams.minute.default('*'),
      hour: cronParams.hour.default('*'),
      daymonth: cronParams.daymonth.default('*'),
      month: cronParams.month.default('*'),
      dayweek: cronParams.dayweek.default('*'),
      comment: cronParams.comment,
      commented: cronParams.commented,
      identifier,
      special,
    },
    plan: (a, ctx) =>
      planEdit(ctx, 'Cron', a, (table, cmd) => {
        const schedule = a.special ? [a.special] : scheduleOf(a);
        return table.setJob({ ...a, cmd, schedule, identifier: a.identifier === undefined ? cmd : a.identifier });
      }),
  }),
  absent: defineState({
    summary: "Make sure that a job is not in a user's crontab.",
    params: {
      name: cronParams.cmd,
      user,
      identifier,
      special,
      kwargs: p.extra("The job's other arguments, which play no part"),
    },
    plan: (a, ctx) => {
      const only = (job: CronJob): boolean => a.special === null || job.schedule[0] === a.special;
      return planEdit(ctx, 'Cron', a, (table, cmd) =>
        table.removeJob(cmd, a.identifier === undefined ? cmd : a.identifier, only),
      );
    },
  }),
  env_present: defineState({
    summary: "Make sure that a variable is set in a user's crontab.",
    params: { name: cronParams.variable, value: cronParams.value, user },
    plan: (a, ctx) => planEdit(ctx, 'Cron env', a, (table, name) => table.setVariable(name, a.value)),
  }),
  env_absent: defineState({
    summary: "Make sure that a variable is not set in a user's crontab.",
    params: { name: cronParams.variable, user },
    plan: (a, ctx) => planEdit(ctx, 'Cron env', a, (table, name) => table.removeVariable(name)),
  }),
  file,
};
