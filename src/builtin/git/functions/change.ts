import { join } from 'node:path';
import type { Context } from '../../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../../plugin/function.js';
import type { Args } from '../../../plugin/params.js';
import { p } from '../../../plugin/params.js';
import { flag, option, safe } from '../../../system/command/tool.js';
import { Dict, dict, truthy } from '../../../value/value.js';
import { initOptions, initParams } from '../repository/init.js';
import type { GitAccess } from '../repository/repository.js';
import { Git } from '../repository/repository.js';
import {
  credentials,
  cwd,
  given,
  identity,
  ignore_retcode,
  local,
  networked,
  options,
  output_encoding,
  password,
  rev,
  saltenv,
  url,
  user,
} from './params.js';

const filename = p.str('A path within the working copy');
const message = p.str('The message');

/** The caller's own options go between the command and its operands. */
async function runCommand(
  ctx: Context,
  a: Args<typeof options> & GitAccess & { readonly cwd: string },
  command: readonly string[],
  ...operands: readonly string[]
): Promise<string> {
  return (await Git.in(ctx, a.cwd, a)).run(...a.git_opts, ...command, ...a.opts, ...operands);
}

export const changeFunctions: FunctionTable = {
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
      ...networked,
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
