import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { loginOf, safe, type ToolResult, toolFailure, tryTool } from '../../system/command/tool.js';
import { expandHome, fileParam } from '../../system/files/arguments.js';
import { isExecutable } from '../../system/which.js';
import { str } from '../../value/repr.js';

export const gemParams = {
  ruby: safe.operand('The Ruby of RVM or rbenv to use').optional(),
  user: p.str('The user to run gem as').optional(),
  gem_bin: fileParam.path('The gem command; by default that of RVM, rbenv or the PATH').optional(),
};

export const installParams = {
  version: safe.line('A version, or a requirement such as `~> 2.1`').optional(),
  rdoc: p.bool('With `ri`, build the documentation').default(false),
  ri: p.bool('With `rdoc`, build the documentation').default(false),
  pre_releases: p.bool('Allow a pre-release').default(false),
  proxy: safe.line("An HTTP proxy's URL").optional(),
  source: safe.location('A further gem server').optional(),
};

export interface GemSettings {
  readonly ruby: string | null;
  readonly runas: string | null;
  readonly gem_bin?: string | null;
  readonly proxy?: string | null;
}

interface GemCommand {
  readonly words: readonly [string, ...string[]];
  readonly env?: Record<string, string>;
}

/** RVM and rbenv are looked for where Salt's modules install them. */
export async function gemCommand(ctx: Context, { ruby, runas, gem_bin }: GemSettings): Promise<GemCommand> {
  if (gem_bin) return { words: [gem_bin] };
  const home = runas && expandHome(`~${runas}`);
  const rvm = [...(home ? [`${home}/.rvm/bin/rvm`] : []), '/usr/local/rvm/bin/rvm'].find(isExecutable);
  if (rvm) return { words: [rvm, ruby ?? 'default', 'do', 'gem'] };
  const usualRoot = home && runas !== 'root' ? `${home}/.rbenv` : '/usr/local/rbenv';
  const root = expandHome(str((await ctx.call('config.option', ['rbenv.root'])) || usualRoot));
  if (isExecutable(`${root}/bin/rbenv`)) {
    return { words: [`${root}/bin/rbenv`, 'exec', 'gem'], env: { RBENV_ROOT: root, RBENV_VERSION: ruby ?? '' } };
  }
  if (ruby) ctx.log.warn("The argument 'ruby' has no effect, as neither RVM nor rbenv is installed.");
  return { words: ['gem'] };
}

export async function tryGem(ctx: Context, a: GemSettings, args: readonly string[]): Promise<ToolResult> {
  const { words, env } = await gemCommand(ctx, a);
  // A proxy's URL may hold a password.
  const proxies = a.proxy ? { http_proxy: a.proxy, https_proxy: a.proxy } : undefined;
  return tryTool(ctx, [...words, ...args], {
    // Under LC_ALL=C, Ruby would read a gem's files as ASCII.
    env: { LC_ALL: 'C.UTF-8', ...env, ...proxies },
    login: await loginOf(ctx, a.runas ?? ctx.runas),
  });
}

export async function runGem(ctx: Context, a: GemSettings, args: readonly string[]): Promise<string> {
  const result = await tryGem(ctx, a, args);
  if (result.retcode !== 0) throw toolFailure('gem', result);
  return result.stdout;
}
