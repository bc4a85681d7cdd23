import { CommandError } from '../../../core/errors.js';
import { explained } from '../../../plugin/perform.js';
import { type Plan, pending, type Report, settled, succeeded } from '../../../plugin/state.js';
import { flag } from '../../../system/command/tool.js';
import { fnmatch } from '../../../value/glob.js';
import { dict } from '../../../value/value.js';
import { type Git, shownUrl } from '../repository/repository.js';
import { finishCheckout, type Goal, type Latest, short, trackingChange } from './goal.js';
import { Progress, sentences } from './progress.js';

const FETCH_FAILED =
  "Fetch failed. Set 'force_fetch' to True to force the fetch if the failure was due to not being able to " +
  'fast-forward. Output of the fetch command follows:\n\n';

/** An existing working copy, as it was found. */
interface Found {
  readonly head: string | undefined;
  readonly branch: string | undefined;
  /** The branch to change to, if that is not the present one, and whether it must be made. */
  readonly switchTo: string | undefined;
  readonly isNewBranch: boolean;
  /** Where the branch that must end at the goal is now. */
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
  return git.ask('config', '--local', '--', `remote.${a.remote}.url`);
}

export async function pointRemote(
  git: Git,
  a: Latest,
  url: string | undefined,
  { notes, changes }: Progress,
): Promise<void> {
  if (git.isOwnUrl(url)) return;
  await git.run('remote', url === undefined ? 'add' : 'set-url', '--', a.remote, git.url);
  const shown = shownUrl(a.name);
  if (url === undefined) changes.set('new', `${shown} => ${a.remote}`);
  notes.push(`Remote '${a.remote}' ${url === undefined ? 'set' : `changed from ${shownUrl(url)}`} to ${shown}`);
}

async function inspect(git: Git, a: Latest, goal: Goal, refs: ReadonlyMap<string, string>): Promise<Found> {
  const [head, branch, url, tags] = await Promise.all([
    git.commitOf('HEAD'),
    git.branch(),
    remoteUrl(git, a),
    git.refNames('tags'),
  ]);
  const switchTo = a.branch !== null && a.branch !== branch ? a.branch : undefined;
  const base = switchTo ? await git.commitOf(`refs/heads/${switchTo}`) : head;
  const copyOfGoal = {
    branch: `refs/remotes/${a.remote}/${a.rev}`,
    tag: `refs/tags/${a.rev}`,
    head: goal.commit,
    commit: goal.commit,
  };
  const copy = await git.commitOf(copyOfGoal[goal.kind]);
  if (goal.kind === 'tag' && copy !== undefined && copy !== goal.commit && !a.force_reset) {
    throw new CommandError(
      `'${a.rev}' is a tag, but the remote SHA1 for this tag (${short(goal.commit)}) doesn't match the local SHA1 ` +
        `(${short(copy)}). Set 'force_reset' to True to force this update.`,
    );
  }
  const remoteTags = [...refs.keys()].flatMap((ref) => /^refs\/tags\/([^^]+)$/.exec(ref)?.[1] ?? []);
  const newTags = remoteTags.filter(
    (tag) => a.fetch_tags && a.depth === null && fnmatch(tag, a.refspec_tag) && !tags.includes(tag),
  );
  return {
    head,
    branch,
    switchTo,
    base,
    url,
    newTags,
    isNewBranch: switchTo !== undefined && base === undefined,
    dirty:
      (await git.run(
        '--no-optional-locks',
        'status',
        '--porcelain',
        '--untracked-files=no',
        '--ignore-submodules=untracked',
      )) !== '',
    mustFetch: !copy?.startsWith(goal.commit) || newTags.length > 0,
    staleTags: tags.filter((tag) => a.sync_tags && !remoteTags.includes(tag)),
  };
}

async function isFastForward(git: Git, { base }: Found, goal: Goal): Promise<boolean> {
  return base === undefined || (await git.ask('merge-base', '--is-ancestor', base, goal.commit)) !== undefined;
}

/** Throws unless the state allows what would be lost. */
function requireConsent(a: Latest, found: Found, goal: Goal, fastForward: boolean): void {
  const after = found.switchTo ? ` (after checking out local branch '${found.switchTo}')` : '';
  if (found.dirty && !a.force_reset) {
    throw new CommandError(
      `Repository would be updated from ${short(found.base)} to ${short(goal.commit)}${after}, but there are uncommitted ` +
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
    a.branch === null && goal.kind === 'branch' && found.branch !== a.rev
      ? ` Setting 'branch' to '${a.rev}' may avoid the need.`
      : '';
  throw new CommandError(
    `Repository would be updated to ${short(goal.commit)}${after}, but this is not a fast-forward merge. ` +
      `Set 'force_reset' to True to force this update.${hint}`,
  );
}

function refspecsFor(a: Latest, goal: Goal): string[] {
  const [branches, tags] =
    a.depth === null || goal.kind === 'head' ? [a.refspec_branch, a.refspec_tag] : [a.rev, a.rev];
  const isShallow = a.depth !== null;
  return [
    ...flag(`refs/heads/${branches}:refs/remotes/${a.remote}/${branches}`, !isShallow || goal.kind !== 'tag'),
    ...flag(`+refs/tags/${tags}:refs/tags/${tags}`, goal.kind === 'tag' || (a.fetch_tags && !isShallow)),
  ];
}

async function download(git: Git, a: Latest, found: Found, goal: Goal, progress: Progress): Promise<void> {
  const { notes, changes } = progress;
  await pointRemote(git, a, found.url, progress);
  if (found.staleTags.length > 0) {
    await git.run('tag', '--delete', '--', ...found.staleTags);
    changes.set('deleted_tags', found.staleTags);
    notes.push(`The following tags were removed from the local checkout: ${found.staleTags.join(', ')}`);
  }
  if (!found.mustFetch) return;
  if (await fetchInto(git, a, refspecsFor(a, goal)))
    notes.push(`${shownUrl(a.name)} was fetched, resulting in updated refs`);
  if (found.newTags.length > 0) changes.set('new_tags', found.newTags);
  if (!(await git.commitOf(goal.commit))) {
    throw new CommandError(`Fetch did not successfully retrieve rev '${a.rev}' from ${shownUrl(a.name)}`);
  }
}

async function moveHead(git: Git, a: Latest, found: Found, goal: Goal, progress: Progress): Promise<void> {
  const { notes, changes } = progress;
  const fastForward = await isFastForward(git, found, goal);
  requireConsent(a, found, goal, fastForward);
  if (found.switchTo) {
    const where = found.isNewBranch ? ['-b', found.switchTo, goal.commit] : [found.switchTo];
    await git.run('checkout', ...flag('--force', a.force_checkout), ...where, '--');
    notes.push(
      found.isNewBranch
        ? `New branch '${found.switchTo}' was checked out, with ${goal.label} as a starting point`
        : `'${found.switchTo}' was checked out`,
    );
  }
  const isForced = !fastForward || (found.dirty && a.force_reset === true && !found.mustFetch);
  if (isForced || found.dirty) await git.run('reset', '--hard', isForced ? goal.commit : 'HEAD', '--');
  if (found.dirty) notes.push('Uncommitted changes were discarded');
  if (isForced) {
    changes.set('forced update', true);
    notes.push(`Repository was hard-reset to ${goal.label}`);
  } else if (!found.isNewBranch && !found.base?.startsWith(goal.commit)) {
    await git.run('merge', '--ff-only', goal.commit);
    const follows = goal.kind === 'branch' || goal.kind === 'head';
    notes.push(
      follows ? `Repository was fast-forwarded to ${goal.label}` : `Repository was reset to ${a.rev} (fast-forward)`,
    );
  }
  const now = await git.commitOf('HEAD');
  if (now !== found.head) changes.set('revision', dict({ old: found.head ?? null, new: now }));
  await finishCheckout(git, a, goal, progress, found.isNewBranch);
}

function headStays(found: Found, goal: Goal): string {
  return `${goal.label} is already present and local HEAD (${short(found.head)}) does not match, but update_head=False. HEAD has not been updated locally.`;
}

/** `fastForward` is unknown until the goal has been fetched. */
function movePrediction(a: Latest, found: Found, goal: Goal, fastForward: boolean | undefined): string | undefined {
  const how = fastForward === undefined ? 'updated' : fastForward ? 'fast-forwarded' : 'hard-reset';
  if (found.isNewBranch)
    return `New branch '${found.switchTo}' would be checked out, with ${goal.label} as a starting point`;
  if (found.switchTo) return `Branch '${found.switchTo}' would be checked out and ${how} to ${short(goal.commit)}`;
  if (!found.head?.startsWith(goal.commit))
    return `Repository would be ${how} from ${short(found.head)} to ${short(goal.commit)}`;
  if (!found.dirty) return undefined;
  return (
    `${a.target} is up-to-date, but with uncommitted changes. Since 'force_reset' is set to True, these local changes would ` +
    "be reset. To only reset when there are changes in the remote repository, set 'force_reset' to 'remote-changes'."
  );
}

export async function planUpdate(git: Git, a: Latest, goal: Goal, refs: ReadonlyMap<string, string>): Promise<Plan> {
  const found = await inspect(git, a, goal, refs);
  const isThere = found.head?.startsWith(goal.commit) === true;
  if (isThere && found.dirty && a.force_reset !== true) {
    return settled(
      `${upToDate(a.target)}, but with uncommitted changes. Set 'force_reset' to True to purge uncommitted changes.`,
    );
  }
  const moves = a.update_head || isThere || found.switchTo !== undefined;
  const fastForward = found.mustFetch ? undefined : await isFastForward(git, found, goal);
  if (moves) requireConsent(a, found, goal, fastForward ?? true);
  const tracking = moves ? await trackingChange(git, a, goal, a.branch ?? found.branch) : undefined;
  const actions = [
    !git.isOwnUrl(found.url) &&
      `Remote '${a.remote}' would be changed from ${shownUrl(found.url ?? 'None')} to ${shownUrl(a.name)}`,
    found.mustFetch && `Remote '${a.remote}' would be fetched`,
    found.staleTags.length > 0 &&
      `The following tags would be removed from the local checkout: ${found.staleTags.join(', ')}`,
    moves && movePrediction(a, found, goal, fastForward),
    tracking && `Tracking branch would be ${tracking.words}`,
  ].filter((action) => typeof action === 'string');
  // Submodules are brought up to date even when the repository itself is.
  const isSettled = actions.length === 0;
  if (isSettled && !(moves && a.submodules)) return settled(moves ? upToDate(a.target) : headStays(found, goal));
  const apply = async (progress: Progress): Promise<Report> => {
    await download(git, a, found, goal, progress);
    if (!moves) return succeeded(headStays(found, goal), progress.changes);
    await moveHead(git, a, found, goal, progress);
    const { notes, changes } = progress;
    return succeeded(changes.has('revision') ? sentences(notes) : upToDate(a.target, notes), changes);
  };
  const revision = moves && !isThere ? dict({ old: found.head ?? null, new: goal.commit }) : undefined;
  const plan = pending(
    sentences(actions),
    dict({ revision, 'forced update': (isThere && found.dirty) || undefined }),
    () => Progress.of(apply),
  );
  return isSettled ? { ...plan, predicted: succeeded(upToDate(a.target)) } : plan;
}
