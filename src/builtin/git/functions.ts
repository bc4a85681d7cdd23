import { basename, join } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { splitWords } from '../../core/shell-words.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { flag, option, runTool, safe, type ToolResult, toolFailure } from '../../system/command/tool.js';
import { fileParam } from '../../system/files/arguments.js';
import { Dict, dict, truthy } from '../../value/value.js';
import { GitConfig, gitConfigParams, wantedValues } from './repository/config.js';
import {
  accessParams,
  cwd,
  Git,
  type GitAccess,
  given,
  initOptions,
  initParams,
  shownUrl,
  url,
} from './repository/repository.js';

const repo = cwd.optional();
const rev = safe.operand('A commit, branch or tag');

function words(doc: string): Param<string[]> {
  return new Param(doc, 'list', (value) =>
    typeof value === 'string' ? splitWords(value) : p.strings('').coerce(value),
  ).default('');
}

const { user, password, identity, https_user, https_pass, output_encoding } = accessParams;
const ignore_retcode = p.bool('A failure is never logged apart from its error').default(false);
const saltenv = p.str('The environment of a `salt://` identity').default('base');
const options = { opts: words("More options for git's command"), git_opts: words('Options for git itself') };
/** The last parameters of a function that reaches no remote, and of one that may. */
const local = { user, password, ignore_retcode, output_encoding };
const networked = { user, password, identity, ignore_retcode, saltenv, output_encoding };
/** The parameters of a function that is given a remote's URL. */
const credentials = { user, password, identity, https_user, https_pass };

const NOT_STORED =
  "A password is never stored in a remote's URL. Give it to the state or function that reaches the remote.";
const storedSecret = p.unsupported(NOT_STORED);

const redact_auth = p.bool('Hide passwords').default(true);
const listing = { user, password, redact_auth, ignore_retcode, output_encoding };

const { key, value, multivar, value_regex, global } = gitConfigParams;
const filename = p.str('A path within the working copy');
const message = p.str('The message');

type CommandArgs = Args<typeof options> & GitAccess & { readonly cwd: string };

/** The caller's own options go between the command and its operands. */
async function report(ctx: Context, a: CommandArgs, command: string[], ...operands: string[]): Promise<ToolResult> {
  return (await Git.in(ctx, a.cwd, a)).report(...command, ...a.opts, ...operands);
}

async function runCommand(ctx: Context, a: CommandArgs, command: string[], ...operands: string[]): Promise<string> {
  return (await report(ctx, a, command, ...operands)).stdout;
}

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

export const functions: FunctionTable = {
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
      const git = await Git.in(ctx, a.cwd, a);
      const { retcode, stdout, stderr } = await git.attempt('rev-parse', '--abbrev-ref', 'HEAD');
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
    run: (a, ctx) => runCommand(ctx, a, ['rev-parse'], ...given(a.rev)),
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
  remote_set: defineFunction({
    summary: 'Add a remote or change its URLs, and give them.',
    params: {
      cwd,
      url,
      remote: safe.operand("The remote's name").default('origin'),
      user,
      password,
      https_user: storedSecret,
      https_pass: storedSecret,
      push_url: safe.operand('The URL to push to, if it is another').optional(),
      push_https_user: storedSecret,
      push_https_pass: storedSecret,
      ignore_retcode,
      output_encoding,
    },
    run: async (a, ctx) => {
      if ([a.url, a.push_url ?? ''].some((one) => /^https?:\/\/[^/@]*:[^/@]*@/i.test(one))) {
        throw new CommandError(`The URL holds a password. ${NOT_STORED}`);
      }
      const git = await Git.in(ctx, a.cwd, { user: a.user });
      if ((await remotesOf(git, true)).has(a.remote)) await git.run('remote', 'remove', '--', a.remote);
      await git.run('remote', 'add', '--', a.remote, a.url);
      if (a.push_url !== null) await git.run('remote', 'set-url', '--push', '--', a.remote, a.push_url);
      return (await remotesOf(git, true)).get(a.remote) ?? null;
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
    run: (a, ctx) =>
      runCommand(
        ctx,
        a,
        ['diff'],
        ...flag('--cached', a.cached),
        ...given(a.item1),
        ...given(a.item2),
        '--',
        ...a.paths,
      ),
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
      return new Dict(await git.listRefs(kinds, git.url, ...given(a.filter)));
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
      const git = await Git.in(ctx, a.cwd ?? '/', { ...a, url: a.remote, git_opts: [] });
      return new Dict(await git.listRefs(a.opts, git.url, ...given(a.ref)));
    },
  }),
  config_get: defineFunction({
    summary: 'Give the value of a configuration key, or None.',
    params: { key, cwd: repo, ...local, global, all: p.bool('List all its values').default(false) },
    run: async (a, ctx) => {
      const values = await (await GitConfig.of(ctx, a.cwd, a)).values(a.key);
      return a.all ? values : (values?.at(-1) ?? null);
    },
  }),
  config_get_regexp: defineFunction({
    summary: 'Give the values of each configuration key that matches a pattern.',
    params: { key, value_regex, cwd: repo, ...local, global },
    run: async (a, ctx) => new Dict(await (await GitConfig.of(ctx, a.cwd, a)).matching(a.key, a.value_regex)),
  }),
  config_set: defineFunction({
    summary: 'Set a configuration key, and give its values.',
    params: {
      key,
      value,
      multivar,
      cwd: repo,
      ...local,
      global,
      add: p.bool('Add `value` to those that the key has').default(false),
    },
    run: async (a, ctx) => {
      const config = await GitConfig.of(ctx, a.cwd, a);
      await config.set(a.key, wantedValues(a), a.add && a.multivar === null);
      return config.values(a.key);
    },
  }),
  config_unset: defineFunction({
    summary: 'Unset a configuration key.',
    params: {
      key,
      value_regex,
      cwd: repo,
      ...local,
      global,
      all: p.bool('Even if it has several values').default(false),
    },
    run: async (a, ctx) => {
      const config = await GitConfig.of(ctx, a.cwd, a);
      if (!(await config.values(a.key))) throw new CommandError(`Key '${a.key}' does not exist`);
      return config.unset(a.key, a.value_regex, a.all).then(() => true);
    },
  }),
  clone: defineFunction({
    summary: 'Clone a repository.',
    params: {
      cwd,
      url,
      name: p.str('A folder within `cwd` to clone into').optional(),
      ...options,
      ...credentials,
      ignore_retcode,
      saltenv,
      output_encoding,
    },
    run: async (a, ctx) => {
      const git = await Git.in(ctx, '/', a);
      return git.run('clone', ...a.opts, '--', git.url, join(a.cwd, a.name ?? '')).then(() => true);
    },
  }),
  checkout: defineFunction({
    summary: 'Run `git checkout`.',
    params: { cwd, rev: rev.optional(), force: p.bool('Discard local changes').default(false), ...options, ...local },
    run: async (a, ctx) => {
      const { stdout, stderr } = await report(ctx, a, ['checkout', ...flag('--force', a.force)], ...given(a.rev));
      return [stderr, stdout].filter(Boolean).join('\n');
    },
  }),
  fetch: defineFunction({
    summary: 'Run `git fetch`, and give the branches and tags that are new or have moved.',
    params: {
      cwd,
      remote: safe.operand('The remote').optional(),
      force: p.bool('Accept rewritten history').default(false),
      refspecs: safe.list(safe.operand('What to fetch'), ',').default(null),
      ...options,
      ...networked,
    },
    run: async (a, ctx) => {
      const { stderr } = await report(
        ctx,
        a,
        ['fetch', ...flag('--force', a.force)],
        ...given(a.remote),
        ...a.refspecs,
      );
      const named = (kind: string): string[] =>
        Array.from(stderr.matchAll(new RegExp(`\\[${kind}\\] +(\\S+)`, 'g')), (match) => String(match[1]));
      const moved = Array.from(
        stderr.matchAll(/([\da-f]+)\.{2,3}([\da-f]+) +(\S+)/g),
        ([, old, now, name]) => [String(name), dict({ old, new: now })] as const,
      );
      const found = dict({
        'new branches': named('new branch'),
        'new tags': named('new tag'),
        'updated tags': named('tag update'),
        'updated branches': new Dict(moved),
      });
      return new Dict([...found].filter(([, each]) => truthy(each)));
    },
  }),
  init: defineFunction({
    summary: 'Run `git init`.',
    params: { cwd, bare: p.bool('Make no working copy').default(false), ...initParams, ...options, ...local },
    run: (a, ctx) => runCommand(ctx, { ...a, cwd: '/' }, ['init', ...initOptions(a)], '--', a.cwd),
  }),
  add: defineFunction({
    summary: 'Run `git add`.',
    params: { cwd, filename, ...options, ...local },
    run: (a, ctx) => runCommand(ctx, a, ['add', '--verbose'], '--', a.filename),
  }),
  rm: defineFunction({
    summary: 'Run `git rm`.',
    params: { cwd, filename, ...options, ...local },
    run: (a, ctx) => runCommand(ctx, a, ['rm'], '--', a.filename),
  }),
  commit: defineFunction({
    summary: 'Run `git commit`.',
    params: {
      cwd,
      message,
      ...options,
      user,
      password,
      filename: filename.optional(),
      ignore_retcode,
      output_encoding,
    },
    run: (a, ctx) => runCommand(ctx, a, ['commit', '-m', a.message], '--', ...given(a.filename)),
  }),
  branch: defineFunction({
    summary: 'Run `git branch`.',
    params: { cwd, name: safe.operand("The branch's name").optional(), ...options, ...local },
    run: (a, ctx) => runCommand(ctx, a, ['branch'], ...given(a.name)).then(() => true),
  }),
  tag: defineFunction({
    summary: 'Run `git tag`. With a message, the tag is annotated.',
    params: {
      cwd,
      name: safe.operand("The tag's name"),
      ref: rev.default('HEAD'),
      message: message.optional(),
      ...options,
      ...local,
    },
    run: (a, ctx) => {
      const deletes = a.opts.includes('-d') || a.opts.includes('--delete');
      return runCommand(ctx, a, ['tag', ...option('-m', a.message)], a.name, ...flag(a.ref, !deletes));
    },
  }),
  merge: defineFunction({
    summary: 'Run `git merge`.',
    params: { cwd, rev: rev.optional(), ...options, user, password, identity, ignore_retcode, output_encoding },
    run: (a, ctx) => runCommand(ctx, a, ['merge'], ...given(a.rev)),
  }),
  rebase: defineFunction({
    summary: 'Run `git rebase`.',
    params: { cwd, rev: rev.default('master'), ...options, ...local },
    run: (a, ctx) => {
      if (a.opts.includes('-i') || a.opts.includes('--interactive')) {
        throw new CommandError('Interactive rebases are not supported');
      }
      return runCommand(ctx, a, ['rebase'], '--', ...splitWords(a.rev));
    },
  }),
  merge_base: defineFunction({
    summary: 'Give the best common ancestor of commits, or say whether the first is an ancestor of the second.',
    params: {
      cwd,
      refs: safe.list(rev, ',').default(null),
      octopus: p.bool('The ancestor for a merge of them all at once').default(false),
      is_ancestor: p.bool('Only say whether the first is an ancestor of the second').default(false),
      independent: p.bool('Instead, those of them that no other can reach').default(false),
      fork_point: safe.operand('Instead, where the commit forked from this branch').optional(),
      ...options,
      ...local,
      all: p.bool('List every best ancestor').default(false),
    },
    run: async (a, ctx) => {
      const modes = [
        ...flag('--all', a.all),
        ...flag('--octopus', a.octopus),
        ...flag('--is-ancestor', a.is_ancestor),
        ...flag('--independent', a.independent),
        ...option('--fork-point', a.fork_point),
      ];
      const result = await (await Git.in(ctx, a.cwd, a)).attempt('merge-base', ...a.opts, ...modes, ...a.refs);
      if (a.is_ancestor && result.retcode <= 1) return result.retcode === 0;
      if (result.retcode !== 0) throw toolFailure('git', result);
      const bases = result.stdout.split('\n');
      return a.all ? bases : (bases[0] ?? null);
    },
  }),
  symbolic_ref: defineFunction({
    summary: 'Run `git symbolic-ref`.',
    params: { cwd, ref: rev, value: safe.operand('The ref that it is to name').optional(), ...options, ...local },
    run: (a, ctx) => runCommand(ctx, a, ['symbolic-ref'], a.ref, ...given(a.value)),
  }),
  discard_local_changes: defineFunction({
    summary: 'Undo the changes that are not staged.',
    params: { cwd, path: filename.default('.'), ...local },
    run: async (a, ctx) => (await Git.in(ctx, a.cwd, a)).run('checkout', '--', a.path),
  }),
  archive: defineFunction({
    summary: 'Write the files of a commit to a tar or zip archive.',
    params: {
      cwd,
      output: fileParam.absolutePath('The archive'),
      rev: rev.default('HEAD'),
      prefix: p.str("What goes before each name; by default the working copy's own folder").optional(),
      git_opts: options.git_opts,
      ...local,
      format: p.str("tar, tar.gz or zip; by default it follows from the archive's name").optional(),
    },
    run: async (a, ctx) => {
      const layout = [`--prefix=${a.prefix ?? `${basename(a.cwd)}/`}`, ...option('--format', a.format)];
      await (await Git.in(ctx, a.cwd, a)).run('archive', ...layout, '--output', a.output, a.rev);
      return true;
    },
  }),
  stash: defineFunction({
    summary: 'Run `git stash`.',
    params: { cwd, action: safe.word('Such as `list` or `pop`').default('save'), ...options, ...local },
    run: (a, ctx) => runCommand(ctx, a, ['stash', a.action]),
  }),
  submodule: defineFunction({
    summary: 'Run `git submodule`.',
    params: { cwd, command: safe.word('Such as `update` or `sync`'), ...options, ...networked },
    run: (a, ctx) => runCommand(ctx, a, ['submodule', a.command]),
  }),
  push: defineFunction({
    summary: 'Run `git push`.',
    params: { cwd, remote: safe.operand('The remote').optional(), ref: rev.optional(), ...options, ...networked },
    run: (a, ctx) => runCommand(ctx, a, ['push'], ...given(a.remote), ...given(a.ref)),
  }),
  pull: defineFunction({
    summary: 'Run `git pull`.',
    params: { cwd, ...options, ...networked },
    run: (a, ctx) => runCommand(ctx, a, ['pull']),
  }),
  reset: defineFunction({
    summary: 'Run `git reset`.',
    params: { cwd, ...options, user, password, identity, ignore_retcode, output_encoding },
    run: (a, ctx) => runCommand(ctx, a, ['reset']),
  }),
};
