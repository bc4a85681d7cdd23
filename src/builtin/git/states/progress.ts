import { join, resolve } from 'node:path';
import { CommandError, isExplained, messageOf } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { failed, type Plan, pending, type Report } from '../../../plugin/state.js';
import { isFile, namesIn, statOf } from '../../../system/files/inspect.js';
import { trustedPath } from '../../../system/files/paths.js';
import { removeTree } from '../../../system/files/trees.js';
import { findUser } from '../../../system/passwd.js';
import { which } from '../../../system/which.js';
import { Dict } from '../../../value/value.js';

export function sentences(parts: readonly string[]): string {
  return parts.join('. ') + (parts.length > 1 ? '.' : '');
}

/** What a git state has done so far, which is reported even if a later step fails. */
export interface Progress {
  readonly notes: string[];
  readonly changes: Dict;
}

/** Makes a plan's `apply` from work that notes its steps. */
export function withProgress(work: (progress: Progress) => Promise<Report>): () => Promise<Report> {
  return async () => {
    const progress: Progress = { notes: [], changes: new Dict() };
    try {
      return await work(progress);
    } catch (error) {
      if (!isExplained(error)) throw error;
      const made = progress.notes.length > 0 ? `\n\nChanges already made: ${sentences(progress.notes)}` : '';
      return failed(messageOf(error) + made, progress.changes);
    }
  };
}

/** An earlier state may yet install git or add the user. Until then a dry run can only guess, and a real run fails. */
export async function onceGitCanRun(
  ctx: Context,
  user: string | null,
  guess: [string, Dict],
  plan: () => Promise<Plan>,
): Promise<Plan> {
  const runas = user ?? ctx.runas;
  if (which('git') && (!runas || (await findUser(runas)))) return plan();
  return pending(...guess, async () => (await plan()).apply());
}

export function isRepository(folder: string, bare: boolean): boolean {
  return statOf(join(folder, bare ? 'refs' : '.git')) !== undefined;
}

/** Whether a clone must first empty its target. That is an error without `force_clone`. */
export function isOccupied({ target, force_clone }: { target: string; force_clone: boolean }): boolean {
  if (isFile(target)) throw new CommandError(`Target '${target}' exists and is a regular file, cannot proceed`);
  if (namesIn(target).length === 0) return false;
  if (force_clone) return true;
  throw new CommandError(
    `Target '${target}' exists, is non-empty and is not a git repository. Set the 'force_clone' option to True to ` +
      "remove this directory's contents and proceed with cloning the remote repository",
  );
}

/** What a dry run says of a clone. */
export function clonePrediction(url: string, target: string, mustEmpty: boolean): string {
  return mustEmpty
    ? `Target directory ${target} exists. Since force_clone=True, the contents of ${target} would be deleted, and ${url} would be cloned into this directory.`
    : `Repository ${url} would be cloned to ${target}`;
}

/** Root does the deleting even when git runs as a user, who could have put a link to any folder here. */
export function emptyFolder(path: string): void {
  const folder = trustedPath(resolve(path));
  for (const name of namesIn(folder)) removeTree(join(folder, name));
}
