import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { PillarSource } from '../../plugin/pillar-observer.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { mirrorOf } from '../fileserver/backends/git/mirror.js';
import { type PillarRemote, pillarRemotes } from '../fileserver/backends/git/remotes.js';
import type { Tree } from '../fileserver/backends/git/tree.js';
import { emptyListing } from '../fileserver/backends/listing.js';
import { Roots } from '../fileserver/backends/roots.js';
import { type FileSource, layered } from '../fileserver/backends/source.js';
import { localFileClient } from '../fileserver/local-client.js';
import { serving } from '../fileserver/server.js';
import type { PillarDraft } from './draft.js';
import { addPillarTree, pillarFiles } from './tree.js';

/** In place of a branch or an environment, this name means whichever the minion asks for. */
const REQUESTED = '__env__';

interface Checkout {
  readonly remote: PillarRemote;
  readonly env: string;
  readonly source: FileSource;
}

/** Adds the pillar of each remote of one `git` entry, by that remote's own top file. */
export async function addGitPillar(ctx: Context, draft: PillarDraft, entries: Value): Promise<void> {
  const { opts } = ctx;
  const pillarenv = opts.get('pillarenv');
  const requested = pillarenv ?? opts.get('saltenv') ?? 'base';
  const wanted = pillarRemotes(opts, entries)
    .map((remote) => ({ remote, env: envOf(remote, requested) }))
    .filter(({ env }) => env === (pillarenv ?? env));
  const checkouts: Checkout[] = [];
  for (const { remote, env } of wanted) {
    const tree = await treeOf(ctx, remote, requested);
    if (tree) checkouts.push({ remote, env, source: sourceOf(tree, remote, env) });
  }
  const reader = new Roots(opts, 'pillar_roots');
  for (const own of checkouts.filter(({ remote }) => remote.mountpoint === '')) {
    const others = checkouts.filter(
      (other) => opts.get('git_pillar_includes') && other !== own && other.env === own.env,
    );
    const files = localFileClient(
      serving(layered([own, ...others].map(({ source }) => source)), reader),
      ctx.log,
      'pillar://',
    );
    draft.observer?.enter(sourceAmong([own, ...others]));
    const ownOpts = opts.with(dict({ saltenv: own.env, pillar_roots: new Dict() }));
    await addPillarTree(pillarFiles(ctx.derive({ opts: ownOpts, pillar: new Dict() }), files), draft, own.env);
  }
}

function sourceAmong(checkouts: readonly Checkout[]): PillarSource {
  const find: PillarSource['find'] = async (saltenv, file) => {
    for (const { remote, source } of checkouts) {
      if (await source.find(saltenv, file)) return { file, within: `the git remote '${remote.id}'` };
    }
    return undefined;
  };
  return { name: 'git', find };
}

function envOf({ branch, env, base, allSaltenvs }: PillarRemote, requested: string): string {
  if (env === REQUESTED || (branch === REQUESTED && allSaltenvs)) return requested;
  const name = branch === REQUESTED ? requested : branch;
  return env || (name === base ? 'base' : name);
}

async function treeOf(ctx: Context, remote: PillarRemote, requested: string): Promise<Tree | undefined> {
  const { branch, base, allSaltenvs, fallback, refTypes } = remote;
  const mirror = mirrorOf(ctx, remote.origin);
  const refs = await mirror.refs(ctx);
  if (!refs) throw new CommandError(`the remote '${remote.id}' has never been fetched`);
  const isChosenByMinion = branch === REQUESTED && !allSaltenvs && requested !== 'base';
  const ref = isChosenByMinion ? requested : branch === REQUESTED ? allSaltenvs || base : branch;
  // A minion that could name a commit could read secrets that have since been withdrawn.
  const types = refTypes.filter((type) => type !== 'sha' || !isChosenByMinion);
  const tree = (await mirror.tree(refs, ref, types)) ?? (await mirror.tree(refs, fallback, refTypes));
  if (!tree && branch !== REQUESTED) throw new CommandError(`the remote '${remote.id}' has no branch or tag '${ref}'`);
  return tree;
}

function sourceOf(tree: Tree, remote: PillarRemote, env: string): FileSource {
  return {
    envs: () => [env],
    listing: async (saltenv, prefix = '') => (saltenv === env ? tree.listing(remote, prefix) : emptyListing()),
    find: (saltenv, path) => (saltenv === env ? tree.find(remote, path) : undefined),
  };
}
