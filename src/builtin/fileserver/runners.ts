import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { FileClient } from '../../plugin/files.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../plugin/function.js';
import { Param, p } from '../../plugin/params.js';
import { localFileClient } from '../../tree/fileserver/local-client.js';
import { fullBackendName, openFileServer, usesGitfs } from '../../tree/fileserver/server.js';
import { announceFetch } from '../../tree/fileserver/update-event.js';
import { compareText } from '../../value/compare.js';
import { Dict, dict, type Value } from '../../value/value.js';

const BACKENDS = ['roots', 'gitfs', 'minionfs'] as const;
type Backend = (typeof BACKENDS)[number];

const backendName = p.oneOf('', [...BACKENDS, 'git', 'minion']);
const backend = new Param<readonly Backend[]>(
  'Only these backends, with commas. With a `-` before each, all but those.',
  'list',
  (value) => {
    const words = p
      .strings('')
      .coerce(value)
      .flatMap((names) => names.split(',').map((name) => name.trim()));
    const named = words.map((word) => fullBackendName(backendName.coerce(word.replace(/^-/, ''))));
    const excluding = words.every((word) => word.startsWith('-'));
    return BACKENDS.filter((name) => named.includes(name) !== excluding);
  },
).optional();
const remote = p.str('Only the remotes with this name, or whose URL holds this text or fits this glob.').optional();

function leavesOutGitfs(only: readonly Backend[] | null): boolean {
  return only?.includes('gitfs') === false;
}

function filesOf(ctx: Context, only: readonly Backend[] | null): FileClient {
  if (only === null) return ctx.files;
  const chosen = ctx.opts.get('fileserver_backend').filter((name) => only.some((one) => one === fullBackendName(name)));
  return localFileClient(openFileServer({ ...ctx, opts: ctx.opts.with(dict({ fileserver_backend: chosen })) }));
}

/** Whether every remote that was asked for could be fetched. Folders need no update. */
async function fetchRemotes(ctx: Context, names: readonly string[]): Promise<boolean> {
  const { mirrorOf } = await import('../../tree/fileserver/backends/git/mirror.js');
  const { fileRemotes } = await import('../../tree/fileserver/backends/git/remotes.js');
  const remotes = fileRemotes(ctx.opts).filter(({ name }) => names.length === 0 || names.includes(name));
  const unknown = names.find((name) => !remotes.some((remote) => remote.name === name));
  if (unknown !== undefined) throw new CommandError(`No gitfs remote has the name '${unknown}'.`);
  const mirrors = new Set(remotes.map(({ origin }) => mirrorOf(ctx, origin)));
  const outcomes = await Promise.all(Array.from(mirrors, (mirror) => mirror.update(ctx)));
  await announceFetch(ctx.opts, outcomes.includes('changed'));
  return !outcomes.includes('failed');
}

function listing(summary: string, list: (files: FileClient, saltenv: string) => Promise<Value>): FunctionSpec {
  return defineFunction({
    summary,
    params: { saltenv: p.str('The environment.').default('base'), backend },
    run: (a, ctx) => list(filesOf(ctx, a.backend), a.saltenv),
  });
}

export const runners: FunctionTable = {
  envs: defineFunction({
    summary: 'List the environments of the state tree.',
    params: { backend, sources: p.unsupported('Use `backend` to see what one backend has.', false) },
    run: async (a, ctx) => (await filesOf(ctx, a.backend).envs()).toSorted(compareText),
  }),
  update: defineFunction({
    summary: 'Fetch the gitfs remotes now. It fails if one cannot be fetched.',
    params: { backend, remotes: p.strings('Only the remotes with these names.').optional() },
    examples: ['salt-run fileserver.update', 'salt-run fileserver.update backend=gitfs remotes=states,formulas'],
    run: async (a, ctx) => {
      const names = a.remotes?.flatMap((list) => list.split(',')) ?? [];
      const fetched = leavesOutGitfs(a.backend) || !usesGitfs(ctx.opts) || (await fetchRemotes(ctx, names));
      return new Outcome(fetched, Number(!fetched));
    },
  }),
  clear_cache: defineFunction({
    summary:
      'Replace the copy of each gitfs remote with a new one. If a remote is down, its old copy stays in service.',
    params: { backend },
    run: async (a, ctx) =>
      leavesOutGitfs(a.backend) ? 'No cache was cleared' : (await import('./git-copies.js')).replaceCopies(ctx),
  }),
  clear_file_list_cache: defineFunction({
    summary: 'Give the caches of file lists that were dropped: none, as every list is read afresh.',
    params: { saltenv: p.any('The environments.').default(null), backend: p.any('The backends.').default(null) },
    run: () => new Dict(),
  }),
  lock: defineFunction({
    summary: 'Fetch the gitfs remotes no more, until `fileserver.clear_lock`.',
    params: { backend, remote },
    run: async (a, ctx) =>
      leavesOutGitfs(a.backend) ? 'No locks were set' : (await import('./git-copies.js')).setLocks(ctx, a.remote),
  }),
  clear_lock: defineFunction({
    summary: 'Undo `fileserver.lock`, and remove the locks that killed fetches have left.',
    params: { backend, remote },
    run: async (a, ctx) =>
      leavesOutGitfs(a.backend)
        ? 'No locks were removed'
        : (await import('./git-copies.js')).clearLocks(ctx, 'gitfs', a.remote),
  }),
  file_list: listing('List the files of an environment.', (files, saltenv) => files.files(saltenv)),
  dir_list: listing('List the folders of an environment.', (files, saltenv) => files.dirs(saltenv)),
  empty_dir_list: listing('List the empty folders of an environment.', (files, saltenv) => files.emptyDirs(saltenv)),
  symlink_list: listing(
    'Give the symbolic links of an environment and their targets.',
    async (files, saltenv) => new Dict(await files.symlinks(saltenv)),
  ),
};
