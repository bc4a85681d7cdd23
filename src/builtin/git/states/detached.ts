import { CommandError } from '../../../core/errors.js';
import { type Args, p } from '../../../plugin/params.js';
import { explained } from '../../../plugin/perform.js';
import {
  defineState,
  type Plan,
  pending,
  type Report,
  type StateSpec,
  settled,
  succeeded,
} from '../../../plugin/state.js';
import { flag, option, safe, type ToolResult } from '../../../system/command/tool.js';
import { dict } from '../../../value/value.js';
import { accessParams, Git, shownUrl, url } from '../repository/repository.js';
import {
  clonePrediction,
  emptyFolder,
  isOccupied,
  isRepository,
  onceGitCanRun,
  type Progress,
  sentences,
  withProgress,
} from './progress.js';
import { isCommitId, latestParams } from './revision.js';
import { remoteUrl } from './update.js';

const { target, remote, force_clone, submodules } = latestParams;

const params = {
  name: url,
  rev: safe.operand('A commit, tag or branch of the remote'),
  target,
  remote,
  force_clone,
  force_checkout: p.bool('Discard local changes that are in the way').default(false),
  fetch_remote: p.bool('Fetch first, unless `rev` is a commit that is already here').default(true),
  hard_reset: p.bool('Discard all local changes').default(false),
  submodules,
  ...accessParams,
};
type Detached = Args<typeof params>;

const ALREADY = 'Already checked out at correct revision';

/** A branch or tag goes first, since a name such as `2024` also looks like a commit. */
async function localCommit(git: Git, a: Detached): Promise<string | undefined> {
  return (
    (await git.commitOf(`refs/remotes/${a.remote}/${a.rev}`)) ??
    (await git.commitOf(`refs/tags/${a.rev}`)) ??
    (isCommitId(a.rev) ? await git.commitOf(a.rev) : undefined)
  );
}

async function remoteCommit(git: Git, { rev }: Detached): Promise<string | undefined> {
  const refs = await git.remoteRefs();
  return (
    refs.get(`refs/heads/${rev}`) ?? refs.get(`refs/tags/${rev}^{}`) ?? refs.get(`refs/tags/${rev}`) ?? refs.get(rev)
  );
}

async function checkOut(git: Git, a: Detached, old: string | undefined, { notes, changes }: Progress): Promise<Report> {
  const commit = await localCommit(git, a);
  if (commit === undefined) throw new CommandError(`Revision '${a.rev}' does not exist`);
  if (a.hard_reset) {
    await git.run('reset', '--hard', 'HEAD', '--');
    notes.push('Repository was reset to HEAD before checking out revision');
  }
  if (commit !== old) {
    await git.run('checkout', ...flag('--force', a.force_checkout), '--detach', commit, '--');
    notes.push(
      `Commit ID ${commit.startsWith(a.rev.toLowerCase()) ? a.rev.toLowerCase() : commit} was checked out at ${a.target}`,
    );
    changes.set('HEAD', dict({ old: old ?? null, new: commit }));
  }
  if (a.submodules) {
    await git.run('submodule', 'update', '--init', '--recursive');
    notes.push('Submodules were updated');
  }
  return succeeded(sentences([...notes, ...flag(ALREADY, commit === old)]), changes);
}

function planClone(git: Git, a: Detached): Plan {
  const [shown, mustEmpty] = [shownUrl(a.name), isOccupied(a)];
  const clone = withProgress(async (progress) => {
    if (mustEmpty) {
      // Nothing is deleted for a remote that cannot be reached.
      await git.remoteRefs();
      emptyFolder(a.target);
      progress.changes.set('forced clone', true);
    }
    // With files checked out, a wrong `rev` leaves a clone that a later run can still move.
    await git.clone(option('--origin', a.remote === 'origin' ? null : a.remote));
    progress.notes.push(`${shown} cloned to ${a.target}`);
    return checkOut(git, a, undefined, progress);
  });
  return pending(clonePrediction(shown, a.target, mustEmpty), dict(), clone);
}

async function planUpdate(git: Git, a: Detached): Promise<Plan> {
  const [head, stored, local] = await Promise.all([git.commitOf('HEAD'), remoteUrl(git, a), localCommit(git, a)]);
  const mustSetUrl = !git.isOwnUrl(stored);
  const mustFetch = a.fetch_remote && !(isCommitId(a.rev) && local?.startsWith(a.rev.toLowerCase()));
  const apply = withProgress(async (progress) => {
    if (mustSetUrl) {
      await git.run('remote', stored === undefined ? 'add' : 'set-url', '--', a.remote, git.url);
      progress.notes.push(`Remote ${a.remote} updated from '${shownUrl(stored ?? 'None')}' to '${shownUrl(a.name)}'`);
    }
    const refspecs = [`+refs/heads/*:refs/remotes/${a.remote}/*`, '+refs/tags/*:refs/tags/*'];
    const fetch = (): Promise<ToolResult> => git.report('fetch', '--', a.remote, ...refspecs);
    if (mustFetch && (await explained('Fetch failed:\n\n', fetch())).stderr.includes(' -> ')) {
      progress.notes.push(`Remote ${a.remote} was fetched, resulting in updated refs`);
    }
    return checkOut(git, a, head, progress);
  });
  const predict = async (): Promise<Plan> => {
    if (mustSetUrl) return pending(`Remote ${a.remote} would be set to ${shownUrl(a.name)}`, dict(), apply);
    if (mustFetch && (local === undefined || (await remoteCommit(git, a)) !== local)) {
      return pending(`Repository remote ${a.remote} would be fetched`, dict(), apply);
    }
    if (local === undefined) throw new CommandError(`Revision '${a.rev}' does not exist`);
    if (a.hard_reset) return pending(`Hard reset to HEAD would be performed on ${a.target}`, dict(), apply);
    if (local === head) return settled(ALREADY);
    const changes = dict({ HEAD: dict({ old: head ?? null, new: local }) });
    return pending(`Commit ID ${local} would be checked out at ${a.target}`, changes, apply);
  };
  return { predicted: succeeded(''), predict: async () => (await predict()).predicted, apply };
}

export const detached: StateSpec = defineState({
  summary: 'Make sure that a clone is at a commit, tag or branch, with no local branch to follow it.',
  params,
  plan: (a, ctx, { saltenv }) =>
    onceGitCanRun(ctx, a.user, [clonePrediction(shownUrl(a.name), a.target, false), dict()], async () => {
      const git = await Git.in(ctx, a.target, { ...a, url: a.name, saltenv });
      return isRepository(a.target, false) ? planUpdate(git, a) : planClone(git, a);
    }),
});
