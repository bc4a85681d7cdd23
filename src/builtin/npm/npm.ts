import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { Param, p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { toEnvironment } from '../../system/command/params.js';
import { loginOf, safe, type ToolResult, toolFailure, tryTool } from '../../system/command/tool.js';
import { fileParam } from '../../system/files/arguments.js';
import { isDirectory } from '../../system/files/inspect.js';
import { parseJson } from '../../value/json.js';
import { type Dict, dict } from '../../value/value.js';

export const npmParams = {
  pkg: safe.location('The package, as npm takes it'),
  pkgs: safe.list(safe.location('Several packages')).default(null),
  dir: fileParam.path('The project; by default packages are global').optional(),
  user: p.str('The user to run npm as').optional(),
  registry: safe.line("The registry's URL").optional(),
  env: new Param('Environment variables', 'mapping', toEnvironment).default(null),
};

export interface NpmSettings {
  readonly runas: string | null;
  readonly dir?: string | null;
  readonly registry?: string | null;
  readonly env?: Record<string, string>;
}

/** npm is never run with `--silent`, which would also hide why it failed. */
export async function tryNpm(ctx: Context, a: NpmSettings, args: readonly string[]): Promise<ToolResult> {
  if (a.dir && !isDirectory(a.dir)) throw new CommandError(`${a.dir} is not a directory`);
  // The URL may hold a password. npm reads its variables in either case, so both are replaced.
  const registry = a.registry ? { npm_config_registry: a.registry, NPM_CONFIG_REGISTRY: a.registry } : undefined;
  return tryTool(ctx, ['npm', ...args, '--loglevel=error', '--no-update-notifier', ...(a.dir ? [] : ['--global'])], {
    cwd: a.dir || '/',
    env: { ...a.env, ...registry },
    login: await loginOf(ctx, a.runas ?? ctx.runas),
  });
}

export async function runNpm(ctx: Context, a: NpmSettings, args: readonly string[]): Promise<string> {
  const result = await tryNpm(ctx, a, args);
  if (result.retcode !== 0) throw toolFailure('npm', result);
  return result.stdout;
}

/** A project's scripts may print before and after npm's own JSON, whose outer braces start their lines. */
export function reportIn(output: string): Dict {
  const report = output.match(/^\{\n(?: .*\n)*\}$/gm)?.at(-1);
  return report === undefined ? dict() : mappingOf(parseJson(report, 'The output of npm'));
}
