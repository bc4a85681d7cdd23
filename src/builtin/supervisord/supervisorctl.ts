import { resolve } from 'node:path';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { loginOf, option, tryTool } from '../../system/command/tool.js';
import { Unreachable } from '../../system/databases/objects.js';
import { fileParam } from '../../system/files/arguments.js';
import { isDirectory } from '../../system/files/inspect.js';
import { which } from '../../system/which.js';

export const controlParams = {
  user: p.str('The user to run supervisorctl as').optional(),
  conf_file: fileParam.path("supervisord's config file").optional(),
  bin_env: fileParam.path('supervisorctl, or a virtualenv that has it').optional(),
};

export type ControlSettings = Args<typeof controlParams>;

export interface Reply {
  readonly text: string;
  readonly ok: boolean;
}

export interface Process {
  readonly name: string;
  readonly state: string;
  readonly reason: string;
}

export class NotRunning extends Unreachable {}

/** `status` exits with this when it lists a process that is not running. */
const NOT_RUNNING = 3;

export async function supervisorctl(ctx: Context, a: ControlSettings, ...words: readonly string[]): Promise<Reply> {
  const named = a.bin_env && isDirectory(a.bin_env) ? `${a.bin_env}/bin/supervisorctl` : a.bin_env || 'supervisorctl';
  const program = which(named);
  if (!program) throw new Unreachable(`Could not find a \`${named}\` binary`);
  const config = option('-c', a.conf_file && resolve(a.conf_file));
  const { retcode, stdout, stderr } = await tryTool(ctx, [resolve(program), ...config, ...words], {
    login: await loginOf(ctx, a.user ?? ctx.runas),
  });
  const text = stdout || (retcode === 0 ? '' : stderr);
  if (/^\w+:\/\/\S+ (no such file|refused connection)$/.test(text)) {
    throw new NotRunning(`supervisord is not running: ${text}`);
  }
  return { text, ok: retcode === 0 || (retcode === NOT_RUNNING && /^status\b/.test(words.join(' '))) };
}

export function processesIn(status: string): Process[] {
  const rows = status.matchAll(/^(\S+) +([A-Z]+)\b *(.*)/gm);
  return Array.from(rows, ([, name = '', state = '', reason = '']) => ({ name, state, reason }));
}

/** All of a group is `web:` or `web:*`, of which supervisorctl's `add`, `remove` and `update` take only `web`. */
export function groupOf(name: string): string {
  return name.replace(/:\*?$/, '');
}
