import type { Context } from '../../../plugin/context.js';
import {
  defineState,
  impossible,
  type Plan,
  pending,
  type StateSpec,
  settled,
  succeeded,
} from '../../../plugin/state.js';
import { flag, option } from '../../../system/command/tool.js';
import { dict } from '../../../value/value.js';
import { Git, shownUrl } from '../repository/repository.js';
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
import { type Checkout, findRevision, finishCheckout, type Latest, latestParams, type Revision } from './revision.js';
import { fetchInto, planUpdate, remoteUrl, setRemoteUrl, upToDate } from './update.js';

async function checkOutClone(checkout: Checkout, progress: Progress): Promise<void> {
  const { git, a, revision } = checkout;
  const isNewBranch = a.branch !== null && a.branch !== (await git.branch());
  if (a.branch !== null && isNewBranch) {
    await git.run('checkout', '-b', a.branch, revision.commit, '--');
    progress.notes.push(`Branch '${a.branch}' checked out, with ${revision.label} as a starting point`);
  } else if (!(await git.commitOf('HEAD'))?.startsWith(revision.commit)) {
    await git.run('reset', '--hard', revision.commit, '--');
    progress.notes.push(`Repository was reset to ${revision.label}`);
  }
  await finishCheckout(checkout, progress, isNewBranch);
}

function planClone(git: Git, a: Latest, revision: Revision | undefined): Plan {
  const [url, { target }] = [shownUrl(a.name), a];
  const mustEmpty = isOccupied(a);
  const options = [
    ...flag(a.mirror ? '--mirror' : '--bare', a.bare),
    ...option('--origin', a.remote === 'origin' ? null : a.remote),
    ...option('--depth', a.depth),
    ...option('--branch', a.depth === null || a.rev === 'HEAD' ? null : a.rev),
  ];
  const clone = withProgress(async (progress) => {
    const { notes, changes } = progress;
    if (mustEmpty) {
      emptyFolder(target);
      changes.set('forced clone', true);
    }
    await git.clone(options);
    changes.set('new', `${url} => ${target}`);
    notes.push(`${url} cloned to ${target}${a.bare ? ` as ${a.mirror ? 'mirror' : 'bare repository'}` : ''}`);
    if (revision && !a.bare) await checkOutClone({ git, a, revision }, progress);
    const head = await git.commitOf('HEAD');
    if (head) changes.set('revision', dict({ old: null, new: head }));
    return succeeded(sentences(notes), changes);
  });
  const predicted = dict({ 'forced clone': mustEmpty || undefined, new: `${url} => ${target}` });
  return pending(clonePrediction(url, target, mustEmpty), predicted, clone);
}

async function planBareUpdate(git: Git, a: Latest, refs: ReadonlyMap<string, string>): Promise<Plan> {
  const [own, url] = [await git.listRefs([], '.'), await remoteUrl(git, a)];
  const kinds = a.mirror ? ['refs/'] : ['refs/heads/', ...flag('refs/tags/', a.fetch_tags)];
  const isBehind = [...refs].some(
    ([ref, commit]) => kinds.some((kind) => ref.startsWith(kind)) && own.get(ref) !== commit,
  );
  if (!isBehind && git.isOwnUrl(url)) return settled(upToDate(a.target));
  const refspecs = kinds.map((kind) => `${kind === 'refs/heads/' ? '' : '+'}${kind}*:${kind}*`);
  const fetch = withProgress(async (progress) => {
    await setRemoteUrl(git, a, url, progress);
    const moved = await fetchInto(git, a, refspecs);
    progress.notes.push(`Bare repository at ${a.target} was fetched${moved ? ', resulting in updated refs' : ''}`);
    const [old = null, head = null] = [own.get('HEAD'), await git.commitOf('HEAD')];
    if (old === head) return succeeded(upToDate(a.target, progress.notes), progress.changes);
    return succeeded(sentences(progress.notes), progress.changes.set('revision', dict({ old, new: head })));
  });
  return pending(`Bare repository at ${a.target} would be fetched`, dict(), fetch);
}

async function plan(ctx: Context, a: Latest, saltenv: string): Promise<Plan> {
  if (a.bare && a.rev !== 'HEAD') return impossible("'rev' is not compatible with the 'mirror' and 'bare' arguments");
  const git = await Git.in(ctx, a.target, { ...a, url: a.name, saltenv });
  const refs = await git.remoteRefs();
  const revision = findRevision(a, refs);
  if (!isRepository(a.target, a.bare)) return planClone(git, a, revision);
  if (a.bare) return planBareUpdate(git, a, refs);
  if (revision) return planUpdate({ git, a, revision }, refs);
  if (await git.commitOf('HEAD'))
    return impossible('Remote repository is empty, cannot update from a non-empty to an empty repository');
  return settled(upToDate(a.target));
}

export const latest: StateSpec = defineState({
  summary: 'Make sure that a clone is at the newest commit of a branch, or at a tag or commit.',
  params: latestParams,
  plan: (a, ctx, { saltenv }) => {
    const url = shownUrl(a.name);
    const guess = clonePrediction(url, a.target, false);
    return onceGitCanRun(ctx, a.user, [guess, dict({ new: `${url} => ${a.target}` })], () =>
      plan(ctx, { ...a, bare: a.bare || a.mirror }, saltenv),
    );
  },
});
