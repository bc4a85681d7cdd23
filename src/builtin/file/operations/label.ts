import { ArgumentError, CommandError } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { Param, p } from '../../../plugin/params.js';
import { mappingOf, whyFailed } from '../../../plugin/perform.js';
import { failed, type Plan, pending } from '../../../plugin/state.js';
import { option, runTool, tryTool } from '../../../system/command/tool.js';
import { isFile } from '../../../system/files/inspect.js';
import { followLinks } from '../../../system/files/paths.js';
import { str } from '../../../value/repr.js';
import { Dict, dict } from '../../../value/value.js';

const PARTS = ['user', 'role', 'type', 'range'] as const;

/** Some or all of the parts of a file's SELinux label. */
type Label = { readonly [Part in (typeof PARTS)[number]]?: string | null };

export const labelParam = new Param(
  "Parts of the file's SELinux label: `seuser`, `serole`, `setype` and `serange`",
  'mapping',
  (value): Label => {
    const parts = Array.from(p.dict('').coerce(value), ([key, given]) => {
      const part = PARTS.find((each) => `se${each}` === key);
      if (part === undefined) throw new ArgumentError(`has no part called '${str(key)}'`);
      return [part, given === null ? null : str(given)];
    });
    return Object.fromEntries(parts);
  },
).optional();

/** The label as text, or undefined if the file has none. */
export async function readLabel(ctx: Context, path: string): Promise<string | undefined> {
  const { retcode, stdout } = await tryTool(ctx, ['stat', '--format=%C', '--', path]);
  return retcode === 0 ? stdout : undefined;
}

async function partsOn(ctx: Context, path: string): Promise<Label> {
  const [user, role, type, ...range] = (await readLabel(ctx, path))?.split(':') ?? [];
  return { user, role, type, range: range.join(':') };
}

/** With `persist`, a rule of the policy keeps the label when files are relabelled. */
export async function changeLabel(ctx: Context, path: string, label: Label, persist: boolean): Promise<void> {
  if (persist) {
    // A rule is a regular expression. Its dots stay bare, so that a rule that Salt made is the same rule.
    const name = path.replace(/[\\^$*+?()[\]{}|]/g, '\\$&').replaceAll(' ', '\\x20');
    const sel_type = label.type ?? (await partsOn(ctx, path)).type;
    const rule = dict({ name, sel_type, sel_user: label.user, sel_level: label.range });
    const answer = mappingOf(await ctx.call('selinux.fcontext_add_policy', [], rule));
    if (answer.get('retcode') !== 0)
      throw new CommandError(`Problem setting fcontext: ${str(answer.get('stderr') ?? '')}`);
  }
  await runTool(ctx, ['chcon', ...PARTS.flatMap((part) => option(`--${part}`, label[part] || null)), '--', path]);
}

/** Adds a file's label to the plan for the rest of it. */
export async function withLabel(ctx: Context, plan: Plan, name: string, wanted: Label): Promise<Plan> {
  const { result, comment, changes } = plan.predicted;
  const differing = (label: Label): (keyof Label)[] =>
    PARTS.filter((part) => wanted[part] && wanted[part] !== label[part]);
  const before = isFile(name) ? await partsOn(ctx, followLinks(name)) : undefined;
  const wrong = before ? differing(before) : [];
  if (result === false || (result === true && wrong.length === 0)) return plan;
  const predicted = new Dict(changes);
  if (wrong.length > 0) predicted.set('selinux', new Dict(wrong.map((part) => [part, wanted[part] ?? null])));
  return pending(result ? `The file ${name} is set to be changed` : comment, predicted, async () => {
    const report = await plan.apply();
    if (!report.result) return report;
    // A file with new content is a new file, which has its folder's label.
    const path = followLinks(name);
    const now = await partsOn(ctx, path);
    const old = before ?? now;
    const parts = differing(old);
    const reason = await whyFailed(
      () => parts.length + differing(now).length > 0 && changeLabel(ctx, path, wanted, parts.length > 0),
    );
    if (reason !== undefined) return failed(`Failed to set selinux attributes: ${reason}`, report.changes);
    if (parts.length === 0) return report;
    const shown = (label: Label): string =>
      parts.map((part) => `${part[0]?.toUpperCase()}${part.slice(1)}: ${label[part]}`).join(' ');
    const selinux = dict({ Old: shown(old), New: shown(wanted) });
    return { ...report, comment: `File ${name} updated`, changes: new Dict(report.changes).set('selinux', selinux) };
  });
}
