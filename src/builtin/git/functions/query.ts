import { CommandError } from '../../../core/errors.js';
import { defineFunction, type FunctionTable } from '../../../plugin/function.js';
import { p } from '../../../plugin/params.js';
import { flag, runTool, safe } from '../../../system/command/tool.js';
import { Dict, dict } from '../../../value/value.js';
import { Git, shownUrl } from '../repository/repository.js';

import {
  credentials,
  cwd,
  given,
  ignore_retcode,
  local,
  options,
  output_encoding,
  password,
  repo,
  rev,
  saltenv,
  url,
  user,
} from './params.js';

const listing = {
  user,
  password,
  redact_auth: p.bool('Hide passwords').default(true),
  ignore_retcode,
  output_encoding,
};

const FILE_STATES: ReadonlyMap<string, string> = new Map([
  ['M', 'modified'],
  ['A', 'new'],
  ['D', 'deleted'],
  ['??', 'untracked'],
]);

async function remotesOf(git: Git, redact: boolean): Promise<Dict> {
  const remotes = new Map<string, Dict>();
  for (const line of await git.lines('remote', '--verbose')) {
    const [, name = '', address = '', use = ''] = /^(\S+)\t(.*) \((fetch|push)\)/.exec(line) ?? [];
    if (name) remotes.set(name, (remotes.get(name) ?? dict()).set(use, redact ? shownUrl(address) : address));
  }
  return new Dict(remotes);
}

export const queryFunctions: FunctionTable = {
  version: defineFunction({
    summary: "Give git's version.",
    params: { versioninfo: p.bool('As a list of its parts').default(false) },
    run: async (a, ctx) => {
      const version = /\d\S*/.exec(await runTool(ctx, ['git', '--version']))?.[0] ?? '';
      return a.versioninfo ? version.split('.').map((part) => (/^\d+$/.test(part) ? Number(part) : part)) : version;
    },
  }),
  current_branch: defineFunction({
    summary: 'Give the branch that a working copy is on, or `HEAD` if it is on none.',
    params: { cwd, ...local },
    run: async (a, ctx) => {
      const { retcode, stdout, stderr } = await (await Git.in(ctx, a.cwd, a)).attempt(
        'rev-parse',
        '--abbrev-ref',
        'HEAD',
      );
      if (retcode !== 0) throw new CommandError(`git could not name the branch of ${a.cwd}: ${stderr}`);
      return stdout;
    },
  }),
  revision: defineFunction({
    summary: 'Give the ID of a commit.',
    params: { cwd, rev: rev.default('HEAD'), short: p.bool('Abbreviate it').default(false), ...local },
    examples: ["salt '*' git.revision /srv/app"],
    run: async (a, ctx) => (await Git.in(ctx, a.cwd, a)).run('rev-parse', ...flag('--short', a.short), a.rev),
  }),
  rev_parse: defineFunction({
    summary: 'Run `git rev-parse`.',
    params: { cwd, rev: rev.optional(), ...options, ...local },
    run: async (a, ctx) => (await Git.in(ctx, a.cwd, a)).run(...a.git_opts, 'rev-parse', ...a.opts, ...given(a.rev)),
  }),
  describe: defineFunction({
    summary: 'Name a commit after the nearest tag.',
    params: { cwd, rev: rev.default('HEAD'), ...local },
    run: async (a, ctx) => (await Git.in(ctx, a.cwd, a)).run('describe', '--always', a.rev),
  }),
  list_branches: defineFunction({
    summary: 'List the branches.',
    params: { cwd, remote: p.bool('Those of the remotes').default(false), ...local },
    run: async (a, ctx) => (await Git.in(ctx, a.cwd, a)).refNames(a.remote ? 'remotes' : 'heads'),
  }),
  list_tags: defineFunction({
    summary: 'List the tags.',
    params: { cwd, ...local },
    run: async (a, ctx) => (await Git.in(ctx, a.cwd, a)).refNames('tags'),
  }),
  remotes: defineFunction({
    summary: "Give each remote's fetch and push URL.",
    params: { cwd, ...listing },
    run: async (a, ctx) => remotesOf(await Git.in(ctx, a.cwd, a), a.redact_auth),
  }),
  remote_get: defineFunction({
    summary: "Give one remote's fetch and push URL.",
    params: { cwd, remote: safe.operand("The remote's name").default('origin'), ...listing },
    run: async (a, ctx) => {
      const found = (await remotesOf(await Git.in(ctx, a.cwd, a), a.redact_auth)).get(a.remote);
      if (!found) throw new CommandError(`Remote '${a.remote}' not present in git checkout located at ${a.cwd}`);
      return found;
    },
  }),
  status: defineFunction({
    summary: 'List the files that are `modified`, `new`, `deleted` or `untracked`. Other kinds go by their codes.',
    params: { cwd, ...local },
    run: async (a, ctx) => {
      const output = await (await Git.in(ctx, a.cwd, a)).run('status', '-z', '--porcelain');
      const entries = output.split('\0').filter(Boolean).reverse();
      const files = new Map<string, string[]>();
      for (let entry = entries.pop(); entry !== undefined; entry = entries.pop()) {
        const code = entry.slice(0, 2).trim();
        // A renamed or copied file is followed by its old name.
        if (/[RC]/.test(code)) entries.pop();
        const kind = FILE_STATES.get(code) ?? code;
        files.set(kind, [...(files.get(kind) ?? []), entry.slice(3)]);
      }
      return new Dict(files);
    },
  }),
  diff: defineFunction({
    summary: 'Run `git diff`.',
    params: {
      cwd,
      item1: rev.optional(),
      item2: rev.optional(),
      ...options,
      user,
      password,
      no_index: p.unsupported('Use `file.get_diff` for files outside a repository.', false),
      cached: p.bool('Compare what is staged').default(false),
      paths: safe.list(p.str('Only these paths'), ',').default(null),
      output_encoding,
    },
    run: async (a, ctx) => {
      const items = [...flag('--cached', a.cached), ...given(a.item1), ...given(a.item2)];
      return (await Git.in(ctx, a.cwd, a)).run(...a.git_opts, 'diff', ...a.opts, ...items, '--', ...a.paths);
    },
  }),
  remote_refs: defineFunction({
    summary: "Give the commit of each of a remote repository's refs.",
    params: {
      url,
      heads: p.bool('Only branches').default(false),
      tags: p.bool('Only tags').default(false),
      ...credentials,
      ignore_retcode,
      output_encoding,
      saltenv,
      filter: p.str('Only refs that match this glob').optional(),
    },
    run: async (a, ctx) => {
      const git = await Git.in(ctx, '/', a);
      const kinds = [...flag('--heads', a.heads), ...flag('--tags', a.tags)];
      return new Dict(await git.remoteRefs(kinds, git.url, ...given(a.filter)));
    },
  }),
  ls_remote: defineFunction({
    summary: 'Run `git ls-remote`, and give the commit of each ref.',
    params: {
      cwd: repo,
      remote: safe.operand("A remote's name or URL").default('origin'),
      ref: rev.optional(),
      opts: options.opts,
      git_opts: p.unsupported('Give options in `opts`.', ''),
      ...credentials,
      ignore_retcode,
      output_encoding,
      saltenv,
    },
    run: async (a, ctx) => {
      const git = await Git.in(ctx, a.cwd ?? '/', { ...a, url: a.remote });
      return new Dict(await git.remoteRefs(a.opts, git.url, ...given(a.ref)));
    },
  }),
};
