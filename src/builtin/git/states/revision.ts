import { ArgumentError, CommandError } from '../../../core/errors.js';
import { type Args, Param, p } from '../../../plugin/params.js';
import { explained } from '../../../plugin/perform.js';
import { safe } from '../../../system/command/tool.js';
import { fileParam } from '../../../system/files/arguments.js';
import { accessParams, type Git, url } from '../repository/repository.js';
import type { Progress } from './progress.js';

export const latestParams = {
  name: url,
  target: fileParam.absolutePath('Where the clone is'),
  rev: safe.operand('A branch, tag or commit of the remote').default('HEAD'),
  branch: safe.operand('The local branch; by default the present one').optional(),
  update_head: p.bool('Move the local branch, and do not only fetch').default(true),
  force_checkout: p.bool('Discard local changes to switch branches').default(false),
  force_clone: p.bool('Empty a target that is not a repository').default(false),
  force_fetch: p.bool('Accept rewritten history').default(false),
  force_reset: new Param(
    'Discard local changes and commits: always, or only when the remote has moved',
    'boolean | remote-changes',
    (value) => {
      if (typeof value === 'boolean' || value === 'remote-changes') return value;
      throw new ArgumentError("must be one of True, False, or 'remote-changes'");
    },
  ).default(false),
  submodules: p.bool('Update the submodules too').default(false),
  bare: p.bool('Keep no working copy').default(false),
  mirror: p.bool('Keep a bare copy of every ref').default(false),
  remote: safe.operand("The remote's name").default('origin'),
  fetch_tags: p.bool('Fetch every tag').default(true),
  sync_tags: p.bool('Delete local tags that the remote does not have').default(true),
  depth: p.int('Clone only this many commits').optional(),
  refspec_branch: safe.operand('The branches to fetch').default('*'),
  refspec_tag: safe.operand('The tags to fetch').default('*'),
  ...accessParams,
};
export type Latest = Args<typeof latestParams>;

/** The commit that `rev` stands for. */
export interface Revision {
  /** The ID is abbreviated only if `rev` is. */
  readonly commit: string;
  readonly kind: 'head' | 'branch' | 'tag' | 'commit';
  /** The revision's name in a state's comment. */
  readonly label: string;
}

export function isCommitId(rev: string): boolean {
  return /^[\da-f]{4,64}$/i.test(rev);
}

export function short(commit: string | undefined): string {
  return commit?.slice(0, 7) ?? 'None';
}

/** Finds `rev` among the remote's refs. The HEAD of an empty repository is undefined. */
export function findRevision({ rev, remote, depth }: Latest, refs: ReadonlyMap<string, string>): Revision | undefined {
  const found = (kind: Revision['kind'], name: string, commit: string | undefined): Revision | undefined =>
    commit === undefined ? undefined : { kind, commit, label: `${name} (${short(commit)})` };
  const commit = isCommitId(rev) ? rev.toLowerCase() : undefined;
  const revision: Revision | undefined =
    rev === 'HEAD'
      ? found('head', 'remote HEAD', refs.get(rev))
      : (found('branch', `${remote}/${rev}`, refs.get(`refs/heads/${rev}`)) ??
        found('tag', rev, refs.get(`refs/tags/${rev}^{}`) ?? refs.get(`refs/tags/${rev}`)) ??
        (commit === undefined ? undefined : { kind: 'commit', commit, label: short(commit) }));
  if (!revision && rev !== 'HEAD')
    throw new CommandError(`No revision matching '${rev}' exists in the remote repository`);
  if (depth !== null && revision?.kind === 'commit') {
    throw new CommandError(
      "When 'depth' is used, 'rev' must be set to the name of a branch or tag on the remote repository",
    );
  }
  return revision;
}

/** One run of `git.latest` on a working copy: its repository, its arguments and the commit that it must reach. */
export interface Checkout {
  readonly git: Git;
  readonly a: Latest;
  readonly revision: Revision;
}

interface TrackingChange {
  /** These words complete "Tracking branch was …". */
  readonly words: string;
  readonly apply: () => Promise<void>;
}

/** A branch tracks a `rev` that is a branch, and nothing if it is a tag or a commit. */
export async function trackingChange(
  { git, a, revision }: Checkout,
  branch?: string,
): Promise<TrackingChange | undefined> {
  if (branch === undefined || revision.kind === 'head') return undefined;
  const [remoteKey, mergeKey, ref] = [`branch.${branch}.remote`, `branch.${branch}.merge`, `refs/heads/${a.rev}`];
  const merge = await git.setting(mergeKey);
  if (revision.kind !== 'branch') {
    return merge === undefined
      ? undefined
      : { words: 'unset', apply: async () => void (await git.run('branch', '--unset-upstream', branch)) };
  }
  if (merge === ref && (await git.setting(remoteKey)) === a.remote) return undefined;
  return {
    words: `${merge === undefined ? 'set' : 'updated'} to ${a.remote}/${a.rev}`,
    apply: async () => {
      await git.run('config', '--local', '--', remoteKey, a.remote);
      await git.run('config', '--local', '--', mergeKey, ref);
    },
  };
}

/** The last steps of both a clone and an update. A new branch is made to track silently, as git itself would do. */
export async function finishCheckout(checkout: Checkout, progress: Progress, isNewBranch: boolean): Promise<void> {
  const { git, a } = checkout;
  const tracking = await trackingChange(checkout, await git.branch());
  await tracking?.apply();
  if (tracking && !isNewBranch) progress.notes.push(`Tracking branch was ${tracking.words}`);
  if (a.submodules)
    await explained('Failed to update submodules: ', git.run('submodule', 'update', '--init', '--recursive'));
}
