import type { Awaitable } from '../../core/awaitable.js';
import { isExplained, messageOf } from '../../core/errors.js';
import { bind } from '../../plugin/bind.js';
import type { Context } from '../../plugin/context.js';
import type { Args } from '../../plugin/params.js';
import { failed, impossible, type Plan, type Report, type StateSite, succeeded } from '../../plugin/state.js';
import { fileParam } from '../../system/files/arguments.js';
import { readWhole } from '../../system/files/content.js';
import { isFile, isLink } from '../../system/files/inspect.js';
import { type Dict, dict } from '../../value/value.js';
import { managedParams, planManaged } from '../file/states/managed.js';
import { windowsParams } from '../file/states/shared-params.js';

const { user, group, attrs, makedirs, dir_mode, backup, create, follow_symlinks } = managedParams;
const { check_cmd, tmp_dir, tmp_ext, selinux, encoding_errors } = managedParams;

/** The arguments that these states hand on to `file.managed`. */
export const fileParams = {
  user,
  group,
  mode: fileParam.mode('The mode of the file'),
  attrs,
  makedirs,
  dir_mode,
  backup,
  create,
  follow_symlinks,
  check_cmd,
  tmp_dir,
  tmp_ext,
  selinux,
  encoding_errors,
  ...windowsParams,
};

export type FileArgs = Args<typeof fileParams> & { readonly name: string };

/** Plans the file, with these contents or whatever it has. Its changes never show them, as they may be a private key. */
export function planFile(a: FileArgs, contents: Buffer | null, ctx: Context, site: StateSite): Promise<Plan> {
  const defaults = bind(managedParams, { args: [a.name], kwargs: dict({ show_changes: false }) }, site);
  const given = Object.entries(a).filter(([key]) => Object.hasOwn(fileParams, key));
  return planManaged({ ...defaults, ...Object.fromEntries(given), contents, replace: contents !== null }, ctx, site);
}

/** What the file holds, or undefined if there is none or it is a link that is to be replaced. */
export function storedBytes({ name, follow_symlinks }: FileArgs): Buffer | undefined {
  return isFile(name) && (follow_symlinks || !isLink(name)) ? readWhole({ path: name }) : undefined;
}

/** How what a file holds differs from what it should, and how to make that. */
export interface Difference {
  readonly changes: Dict;
  /** The file holds an earlier one, which decides the wording. */
  readonly exists: boolean;
  readonly make: () => Awaitable<Buffer>;
}

/** The changes of a file that is missing, or that holds something else. */
export function newFile({ name, follow_symlinks }: FileArgs, stored: Buffer | undefined): Dict {
  return dict({
    created: stored ? undefined : name,
    replaced: stored || (!follow_symlinks && isLink(name)) ? name : undefined,
  });
}

function asFailure(error: unknown): Report {
  if (!isExplained(error)) throw error;
  return failed(messageOf(error));
}

/** The plan that keys, requests, certificates and CRLs share. As in Salt, the file's own result is a state beside it. */
export async function planStored(
  noun: string,
  a: FileArgs,
  ctx: Context,
  site: StateSite,
  compare: (stored: Buffer | undefined) => Awaitable<Difference>,
): Promise<Plan> {
  const withFile = (report: Report, { result, comment, changes }: Report): Report => {
    const low = dict({ name: a.name, state: 'file', __id__: site.id, fun: 'managed' });
    return { ...report, extra: dict({ sub_state_run: [dict({ name: a.name, result, comment, changes, low })] }) };
  };
  const file = await planFile(a, null, ctx, site).catch((error: unknown) => impossible(asFailure(error).comment));
  const outright = (report: Report): Plan => ({
    predicted: withFile(report, file.predicted),
    apply: () => withFile(report, file.predicted),
  });
  const correct = succeeded(`The ${noun} is in the correct state`);
  if (file.predicted.result === false)
    return outright(failed('Problem while testing file.managed changes, see its output'));
  if (!a.create && !isFile(a.name)) return outright(correct);
  const { changes, exists, make } = await compare(storedBytes(a));
  if (changes.size === 0 && file.predicted.changes.size === 0) return outright(correct);
  const verb = exists ? 'recreated' : 'created';
  const [predicted, done] =
    changes.size === 0
      ? [correct, correct]
      : [
          { result: null, comment: `The ${noun} would have been ${verb}`, changes },
          succeeded(`The ${noun} has been ${verb}`, changes),
        ];
  const apply = async (): Promise<Report> => {
    const write = changes.size === 0 ? file : await planFile(a, await make(), ctx, site);
    const written = await (async () => write.apply())().catch(asFailure);
    const failure = failed(`Could not ${exists ? 'update' : 'create'} file, see file.managed output`);
    return withFile(written.result ? done : failure, written);
  };
  return { predicted: withFile(predicted, file.predicted), apply };
}
