import { CommandError } from '../../../core/errors.js';
import { explained } from '../../../plugin/perform.js';
import { type Plan, pending, settled, succeeded } from '../../../plugin/state.js';
import { flag } from '../../../system/command/tool.js';
import { fnmatch } from '../../../value/glob.js';
import { dict } from '../../../value/value.js';
import { type Git, shownUrl } from '../repository/repository.js';
import { type Progress, sentences, withProgress } from './progress.js';
import { type Checkout, finishCheckout, type Latest, short, trackingChange } from './revision.js';

const FETCH_FAILED =
  "Fetch failed. Set 'force_fetch' to True to force the fetch if the failure was due to not being able to " +
  'fast-forward. Output of the fetch command follows:\n\n';

const TRACKED_CHANGES = ['--porcelain', '--untracked-files=no', '--ignore-submodules=untracked'];

/** An existing working copy, as it was found. */
interface WorkingCopy extends Checkout {
  readonly head: string | undefined;
  readonly branch: string | undefined;
  /** The branch to change to, if that is not the present one, and whether it must be made. */
  readonly switchTo: string | undefined;
  readonly isNewBranch: boolean;
  /** The present commit of the branch that must end at the revision. */
  readonly base: string | undefined;
  readonly dirty: boolean;
  readonly url: string | undefined;
  readonly mustFetch: boolean;
  readonly newTags: string[];
  readonly staleTags: string[];
}

export function upToDate(target: string, notes: readonly string[] = []): string {
  return `Repository ${target} is up-to-date${notes.length > 0 ? `\n\nChanges made: ${sentences(notes)}` : ''}`;
}

export async function fetchInto(git: Git, a: Latest, refspecs: readonly string[]): Promise<boolean> {
  const fetch = git.report('fetch', ...flag('--force', a.force_fetch), '--', a.remote, ...refspecs);
  return (await explained(FETCH_FAILED, fetch)).stderr.includes(' -> ');
}

export function remoteUrl(git: Git, a: Pick<Latest, 'remote'>): Promise<string | undefined> {
  return git.setting(`remote.${a.remote}.url`);
}

export async function setRemoteUrl(git: Git, a: Latest, url: string | undefined, progress: Progress): Promise<void> {
  if (git.isOwnUrl(url)) return;
  await git.run('remote', url === undefined ? 'add' : 'set-url', '--', a.remote, git.url);
  const shown = shownUrl(a.name);
  if (url === undefined) progress.changes.set('new', `${shown} => ${a.remote}`);
  progress.notes.push(
    `Remote '${a.remote}' ${url === undefined ? 'set' : `changed from ${shownUrl(url)}`} to ${shown}`,
  );
}

async function inspect(checkout: Checkout, refs: ReadonlyMap<string, string>): Promise<WorkingCopy> {
  const { git, a, revision } = checkout;
  const [head, branch, url, tags] = await Promise.all([
    git.commitOf('HEAD'),
    git.branch(),
    remoteUrl(git, a),
    git.refNames('tags'),
  ]);
  const switchTo = a.branch !== null && a.branch !== branch ? a.branch : undefined;
  const base = switchTo ? await git.commitOf(`refs/heads/${switchTo}`) : head;
  const localRef = {
    branch: `refs/remotes/${a.remote}/${a.rev}`,
    tag: `refs/tags/${a.rev}`,
    head: revision.commit,
    commit: revision.commit,
  };
  const copy = await git.commitOf(localRef[revision.kind]);
  if (revision.kind === 'tag' && copy !== undefined && copy !== revision.commit && !a.force_reset) {
    throw new CommandError(
      `'${a.rev}' is a tag, but the remote SHA1 for this tag (${short(revision.commit)}) doesn't match the local SHA1 ` +
        `(${short(copy)}). Set 'force_reset' to True to force this update.`,
    );
  }
  const remoteTags = [...refs.keys()].flatMap((ref) => /^refs\/tags\/([^^]+)$/.exec(ref)?.[1] ?? []);
  const newTags = remoteTags.filter(
    (tag) => a.fetch_tags && a.depth === null && fnmatch(tag, a.refspec_tag) && !tags.includes(tag),
  );
  return {
    ...checkout,
    head,
    branch,
    switchTo,
    base,
    url,
    newTags,
    isNewBranch: switchTo !== undefined && base === undefined,
    dirty: (await git.run('--no-optional-locks', 'status', ...TRACKED_CHANGES)) !== '',
    mustFetch: !copy?.startsWith(revision.commit) || newTags.length > 0,
    staleTags: tags.filter((tag) => a.sync_tags && !remoteTags.includes(tag)),
  };
}

async function isFastForward({ git, base, revision }: WorkingCopy): Promise<boolean> {
  return base === undefined || (await git.ask('merge-base', '--is-ancestor', base, revision.commit)) !== undefined;
}

/** An update that would lose local work fails unless the state forces it. */
function requireForce(found: WorkingCopy, fastForward: boolean): void {
  const { a, revision } = found;
  const after = found.switchTo ? ` (after checking out local branch '${found.switchTo}')` : '';
  if (found.dirty && !a.force_reset) {
    throw new CommandError(
      `Repository would be updated from ${short(found.base)} to ${short(revision.commit)}${after}, but there are uncommitted ` +
        "changes. Set 'force_reset' to True (or 'remote-changes') to force this update and discard these changes.",
    );
  }
  if (found.dirty && found.switchTo && !a.force_checkout) {
    throw new CommandError(
      `Local branch '${found.branch}' has uncommitted changes. Set 'force_checkout' to True to discard them and proceed.`,
    );
  }
  if (fastForward || a.force_reset) return;
  const hint =
    a.branch === null && revision.kind === 'branch' && found.branch !== a.rev
      ? ` Setting 'branch' to '${a.rev}' may avoid the need.`
      : '';
  throw new CommandError(
    `Repository would be updated to ${short(revision.commit)}${after}, but this is not a fast-forward merge. ` +
      `Set 'force_reset' to True to force this update.${hint}`,
  );
}

function refspecsFor({ a, revision }: Checkout): string[] {
  const [branches, tags] =
    a.depth === null || revision.kind === 'head' ? [a.refspec_branch, a.refspec_tag] : [a.rev, a.rev];
  const isShallow = a.depth !== null;
  return [
    ...flag(`refs/heads/${branches}:refs/remotes/${a.remote}/${branches}`, !isShallow || revision.kind !== 'tag'),
    ...flag(`+refs/tags/${tags}:refs/tags/${tags}`, revision.kind === 'tag' || (a.fetch_tags && !isShallow)),
  ];
}

async function download(found: WorkingCopy, progress: Progress): Promise<void> {
  const { git, a, revision } = found;
  const { notes, changes } = progress;
  await setRemoteUrl(git, a, found.url, progress);
  if (found.staleTags.length > 0) {
    await git.run('tag', '--delete', '--', ...found.staleTags);
    changes.set('deleted_tags', found.staleTags);
    notes.push(`The following tags were removed from the local checkout: ${found.staleTags.join(', ')}`);
  }
  if (!found.mustFetch) return;
  if (await fetchInto(git, a, refspecsFor(found)))
    notes.push(`${shownUrl(a.name)} was fetched, resulting in updated refs`);
  if (found.newTags.length > 0) changes.set('new_tags', found.newTags);
  if (!(await git.commitOf(revision.commit))) {
    throw new CommandError(`Fetch did not successfully retrieve rev '${a.rev}' from ${shownUrl(a.name)}`);
  }
}

async function moveHead(found: WorkingCopy, progress: Progress): Promise<void> {
  const { git, a, revision } = found;
  const { notes, changes } = progress;
  const fastForward = await isFastForward(found);
  requireForce(found, fastForward);
  if (found.switchTo) {
    const where = found.isNewBranch ? ['-b', found.switchTo, revision.commit] : [found.switchTo];
    await git.run('checkout', ...flag('--force', a.force_checkout), ...where, '--');
    notes.push(
      found.isNewBranch
        ? `New branch '${found.switchTo}' was checked out, with ${revision.label} as a starting point`
        : `'${found.switchTo}' was checked out`,
    );
  }
  const isForced = !fastForward || (found.dirty && a.force_reset === true && !found.mustFetch);
  if (isForced || found.dirty) await git.run('reset', '--hard', isForced ? revision.commit : 'HEAD', '--');
  if (found.dirty) notes.push('Uncommitted changes were discarded');
  if (isForced) {
    changes.set('forced update', true);
    notes.push(`Repository was hard-reset to ${revision.label}`);
  } else if (!found.isNewBranch && !found.base?.startsWith(revision.commit)) {
    await git.run('merge', '--ff-only', revision.commit);
    const follows = revision.kind === 'branch' || revision.kind === 'head';
    notes.push(
      follows
        ? `Repository was fast-forwarded to ${revision.label}`
        : `Repository was reset to ${a.rev} (fast-forward)`,
    );
  }
  const now = await git.commitOf('HEAD');
  if (now !== found.head) changes.set('revision', dict({ old: found.head ?? null, new: now }));
  await finishCheckout(found, progress, found.isNewBranch);
}

function headNotUpdated({ revision, head }: WorkingCopy): string {
  return `${revision.label} is already present and local HEAD (${short(head)}) does not match, but update_head=False. HEAD has not been updated locally.`;
}

/** `fastForward` is unknown until the revision has been fetched. */
function movePrediction(found: WorkingCopy, fastForward: boolean | undefined): string | undefined {
  const { a, revision } = found;
  const how = fastForward === undefined ? 'updated' : fastForward ? 'fast-forwarded' : 'hard-reset';
  if (found.isNewBranch)
    return `New branch '${found.switchTo}' would be checked out, with ${revision.label} as a starting point`;
  if (found.switchTo) return `Branch '${found.switchTo}' would be checked out and ${how} to ${short(revision.commit)}`;
  if (!found.head?.startsWith(revision.commit))
    return `Repository would be ${how} from ${short(found.head)} to ${short(revision.commit)}`;
  if (!found.dirty) return undefined;
  return (
    `${a.target} is up-to-date, but with uncommitted changes. Since 'force_reset' is set to True, these local changes would ` +
    "be reset. To only reset when there are changes in the remote repository, set 'force_reset' to 'remote-changes'."
  );
}

export async function planUpdate(checkout: Checkout, refs: ReadonlyMap<string, string>): Promise<Plan> {
  const { git, a, revision } = checkout;
  const found = await inspect(checkout, refs);
  const isThere = found.head?.startsWith(revision.commit) === true;
  if (isThere && found.dirty && a.force_reset !== true) {
    return settled(
      `${upToDate(a.target)}, but with uncommitted changes. Set 'force_reset' to True to purge uncommitted changes.`,
    );
  }
  const moves = a.update_head || isThere || found.switchTo !== undefined;
  const fastForward = found.mustFetch ? undefined : await isFastForward(found);
  if (moves) requireForce(found, fastForward ?? true);
  const tracking = moves ? await trackingChange(found, a.branch ?? found.branch) : undefined;
  const actions = [
    !git.isOwnUrl(found.url) &&
      `Remote '${a.remote}' would be changed from ${shownUrl(found.url ?? 'None')} to ${shownUrl(a.name)}`,
    found.mustFetch && `Remote '${a.remote}' would be fetched`,
    found.staleTags.length > 0 &&
      `The following tags would be removed from the local checkout: ${found.staleTags.join(', ')}`,
    moves && movePrediction(found, fastForward),
    tracking && `Tracking branch would be ${tracking.words}`,
  ].filter((action) => typeof action === 'string');
  // Submodules are brought up to date even when the repository itself is.
  const isSettled = actions.length === 0;
  if (isSettled && !(moves && a.submodules)) return settled(moves ? upToDate(a.target) : headNotUpdated(found));
  const apply = withProgress(async (progress) => {
    await download(found, progress);
    if (!moves) return succeeded(headNotUpdated(found), progress.changes);
    await moveHead(found, progress);
    const { notes, changes } = progress;
    return succeeded(changes.has('revision') ? sentences(notes) : upToDate(a.target, notes), changes);
  });
  const change = moves && !isThere ? dict({ old: found.head ?? null, new: revision.commit }) : undefined;
  const changes = dict({ revision: change, 'forced update': (isThere && found.dirty) || undefined });
  const plan = pending(sentences(actions), changes, apply);
  return isSettled ? { ...plan, predicted: succeeded(upToDate(a.target)) } : plan;
}
