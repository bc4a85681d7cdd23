import { join } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { splitWords } from '../../core/shell-words.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { Param, p } from '../../plugin/params.js';
import { Dict, dict, truthy } from '../../value/value.js';
import { GitConfig, gitConfigParams, wantedValues } from '../system/git/config.js';
import { Git, gitParams, shownUrl } from '../system/git/repository.js';
import { flag, runTool, safe } from '../system/tool.js';

const { url, cwd, user, password, identity, https_user, https_pass, output_encoding } = gitParams;
const ignore_retcode = p.bool('A failure is never logged apart from its error').default(false);
const local = { user, password, ignore_retcode, output_encoding };
const saltenv = p.str('The environment of a `salt://` identity').default('base');
const rev = safe.operand('A commit, branch or tag');

function words(doc: string): Param<string[]> {
  return new Param(doc, 'list', (value) =>
    typeof value === 'string' ? splitWords(value) : p.strings('').coerce(value),
  ).default('');
}

const options = { opts: words("More options for git's command"), git_opts: words('Options for git itself') };
const { key, value_regex, global } = gitConfigParams;
const repo = cwd.optional();

function given(operand: string | null): string[] {
  return operand === null ? [] : [operand];
}

/** A command that takes only the caller's own options. */
function passThrough(command: string, summary: string): FunctionSpec {
  return defineFunction({
    summary,
    params: { cwd, ...options, user, password, identity, ignore_retcode, saltenv, output_encoding },
    run: async (a, ctx) => (await Git.in(ctx, a.cwd, a)).run(...a.git_opts, command, ...a.opts),
  });
}

const queries: FunctionTable = {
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
    params: {
      cwd,
      user,
      password,
      redact_auth: p.bool('Hide passwords').default(true),
      ignore_retcode,
      output_encoding,
    },
    run: async (a, ctx) => {
      const remotes = new Map<string, Dict>();
      for (const line of await (await Git.in(ctx, a.cwd, a)).lines('remote', '--verbose')) {
        const [, name = '', address = '', use = ''] = /^(\S+)\t(.*) \((fetch|push)\)/.exec(line) ?? [];
        if (name)
          remotes.set(name, (remotes.get(name) ?? dict()).set(use, a.redact_auth ? shownUrl(address) : address));
      }
      return new Dict(remotes);
    },
  }),
  remote_refs: defineFunction({
    summary: "Give the commit of each of a remote repository's refs.",
    params: {
      url,
      heads: p.bool('Only branches').default(false),
      tags: p.bool('Only tags').default(false),
      user,
      password,
      identity,
      https_user,
      https_pass,
      ignore_retcode,
      output_encoding,
      saltenv,
    },
    run: async (a, ctx) =>
      new Dict(await (await Git.in(ctx, '/', a)).remoteRefs([...flag('--heads', a.heads), ...flag('--tags', a.tags)])),
  }),
  ls_remote: defineFunction({
    summary: 'Run `git ls-remote`, and give the commit of each ref.',
    params: {
      cwd: repo,
      remote: safe.operand("A remote's name or URL").default('origin'),
      ref: rev.optional(),
      opts: options.opts,
      git_opts: p.unsupported('Give options in `opts`.', ''),
      user,
      password,
      identity,
      https_user,
      https_pass,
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

const configuration: FunctionTable = {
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
    params: { key, value: gitConfigParams.value, multivar: gitConfigParams.multivar, cwd: repo, ...local, global },
    run: async (a, ctx) => {
      const config = await GitConfig.of(ctx, a.cwd, a);
      await config.set(a.key, wantedValues(a));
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
};

export const functions: FunctionTable = {
  ...queries,
  ...configuration,
  clone: defineFunction({
    summary: 'Clone a repository.',
    params: {
      cwd,
      url,
      name: p.str('A folder within `cwd` to clone into').optional(),
      ...options,
      user,
      password,
      identity,
      https_user,
      https_pass,
      ignore_retcode,
      saltenv,
      output_encoding,
    },
    run: async (a, ctx) => {
      const git = await Git.in(ctx, '/', a);
      return git.run(...a.git_opts, 'clone', ...a.opts, '--', git.url, join(a.cwd, a.name ?? '')).then(() => true);
    },
  }),
  checkout: defineFunction({
    summary: 'Run `git checkout`.',
    params: { cwd, rev: rev.optional(), force: p.bool('Discard local changes').default(false), ...options, ...local },
    run: async (a, ctx) => {
      const git = await Git.in(ctx, a.cwd, a);
      const { stdout, stderr } = await git.report(
        ...a.git_opts,
        'checkout',
        ...flag('--force', a.force),
        ...a.opts,
        ...given(a.rev),
      );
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
      user,
      password,
      identity,
      ignore_retcode,
      saltenv,
      output_encoding,
    },
    run: async (a, ctx) => {
      const git = await Git.in(ctx, a.cwd, a);
      const { stderr } = await git.report(
        ...a.git_opts,
        'fetch',
        ...flag('--force', a.force),
        ...a.opts,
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
  pull: passThrough('pull', 'Run `git pull`.'),
  reset: passThrough('reset', 'Run `git reset`.'),
};
