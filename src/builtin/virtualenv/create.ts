import { basename } from 'node:path';
import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { findSetting, settingSources } from '../../plugin/settings.js';
import { flag, loginOf, option, safe, type ToolResult, tryTool } from '../../system/command/tool.js';
import { fileParam } from '../../system/files/arguments.js';
import { lstatOf } from '../../system/files/inspect.js';
import { which } from '../../system/which.js';

export const virtualenvParams = {
  venv_bin: safe
    .operand("The program that makes it, a Python, or `venv`; by default virtualenv, or else Python's venv")
    .optional(),
  system_site_packages: p.bool("Let it use the system's packages").default(false),
  distribute: p.ignored('setuptools has replaced distribute.', false),
  clear: p.bool('Empty it first').default(false),
  python: safe.operand('The Python that it is for').optional(),
  extra_search_dir: safe.list(fileParam.path('Where virtualenv looks for wheels of pip'), ',').default(null),
  never_download: p.bool('Keep virtualenv from fetching a newer pip').optional(),
  prompt: safe.line("The prefix of a shell's prompt").optional(),
  user: p.str('The user to make it as').optional(),
  use_vt: p.ignored('The output is returned at the end.', false),
};

export async function createVirtualenv(
  ctx: Context,
  path: string,
  a: Args<typeof virtualenvParams>,
): Promise<ToolResult> {
  const configured = findSetting(settingSources(ctx), 'venv_bin');
  const program = a.venv_bin ?? (typeof configured === 'string' ? configured : (which('virtualenv') ?? 'venv'));
  const isPython = /^(python|pypy)[\d.]*$/.test(basename(program));
  if (isPython && a.python !== null) throw new ArgumentError("Give the Python in 'venv_bin' or in 'python', not both");
  const start =
    isPython || /^(py)?venv/.test(basename(program))
      ? [isPython ? program : (a.python ?? 'python3'), '-m', 'venv']
      : [
          program,
          ...option('--python', a.python),
          ...flag('--never-download', a.never_download),
          ...a.extra_search_dir.flatMap((folder) => ['--extra-search-dir', folder]),
        ];
  const options = [
    ...flag('--clear', a.clear),
    ...flag('--system-site-packages', a.system_site_packages),
    ...option('--prompt', a.prompt),
  ];
  const login = await loginOf(ctx, a.user ?? ctx.runas);
  const isNew = !lstatOf(path);
  const result = await tryTool(ctx, [...start, ...options, path], { login });
  // The next run would take a half-made virtualenv for a whole one. Its user removes it, so root follows no link.
  if (result.retcode !== 0 && isNew) await tryTool(ctx, ['rm', '-rf', '--', path], { login });
  return result;
}
