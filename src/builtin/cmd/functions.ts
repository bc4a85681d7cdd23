import { didYouMean } from '../../core/suggest.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import type { CommandResult } from '../../system/command/command.js';
import { commandParams } from '../../system/command/params.js';
import { HostFiles } from '../../system/host-files.js';
import { which } from '../../system/which.js';
import { str } from '../../value/repr.js';
import { dict, type Value } from '../../value/value.js';
import { answer, execute, resultAsDict, settingsInOrder } from './execute.js';
import { scriptFunctions } from './script.js';

const HEAD = 'cwd stdin runas group shell python_shell env clean_env template rstrip umask';
const MIDDLE = `output_encoding output_loglevel log_callback hide_output timeout reset_system_locale ignore_retcode
  saltenv use_vt`;
const SUCCESS = 'success_retcodes success_stdout success_stderr';

const merged = { redirect_stderr: commandParams.redirect_stderr.default(true) };

/** One of the functions that differ only in their defaults and in which part of the result they give. */
function runner(
  summary: string,
  settings: typeof commandParams,
  select: (result: CommandResult) => Value,
  examples?: string[],
): FunctionSpec {
  return defineFunction({
    summary,
    params: {
      cmd: p.any('The command line, or a list of a program and its arguments'),
      ...settings,
      kwargs: p.extra('Accepted with a warning, and without effect'),
    },
    examples,
    runsIn: 'shared process',
    run: async (a, ctx) => {
      for (const name of Array.from(a.kwargs.keys(), str)) {
        ctx.log.warn(`The argument '${name}' is unknown and has no effect.${didYouMean(name, Object.keys(settings))}`);
      }
      const result = await execute(ctx, a.cmd, a);
      return answer(select(result), result, a);
    },
  });
}

export const functions: FunctionTable = {
  run: runner(
    'Run a command and give its output, with standard error mixed in.',
    {
      ...settingsInOrder(`${HEAD} ${MIDDLE} redirect_stderr bg password encoded_cmd raise_err prepend_path ${SUCCESS}`),
      ...merged,
    },
    (result) => result.stdout,
    ["salt '*' cmd.run 'df -h | sort -k5'", "salt '*' cmd.run 'make' cwd=/srv/app runas=deploy timeout=600"],
  ),
  shell: runner(
    'As `cmd.run`, but through the shell wherever it is called from.',
    {
      ...settingsInOrder(`${HEAD.replace('python_shell', '')} ${MIDDLE} bg password prepend_path ${SUCCESS}`),
      ...merged,
      python_shell: p.bool('Pass the command to the shell').optional(true),
    },
    (result) => result.stdout,
  ),
  run_stdout: runner(
    'Run a command and give its standard output.',
    settingsInOrder(`${HEAD} ${MIDDLE} password prepend_path ${SUCCESS}`),
    (result) => result.stdout,
  ),
  run_stderr: runner(
    'Run a command and give its standard error.',
    settingsInOrder(`${HEAD} ${MIDDLE} password prepend_path ${SUCCESS}`),
    (result) => result.stderr,
  ),
  run_all: runner(
    'Run a command and give its process ID, exit status, standard output and standard error.',
    settingsInOrder(`${HEAD} ${MIDDLE} redirect_stderr password encoded_cmd prepend_path ${SUCCESS}`),
    resultAsDict,
    ["salt '*' cmd.run_all 'nginx -t'"],
  ),
  retcode: runner(
    'Run a command and give its exit status.',
    {
      ...settingsInOrder(`${HEAD.replace('rstrip', '')} ${MIDDLE.replace('hide_output', '')} password ${SUCCESS}`),
      ...merged,
    },
    (result) => result.retcode,
  ),
  run_bg: runner(
    'Start a command in the background and give its process ID.',
    {
      ...settingsInOrder(`cwd runas group shell python_shell env clean_env template umask timeout output_encoding
        output_loglevel log_callback reset_system_locale ignore_retcode saltenv password prepend_path ${SUCCESS}`),
      bg: commandParams.bg.default(true),
    },
    ({ pid }) => dict({ pid }),
  ),
  ...scriptFunctions,
  which: defineFunction({
    summary: 'Give the full path of a program, or None.',
    params: { cmd: p.str("The program's name") },
    runsIn: 'daemon',
    run: (a) => which(a.cmd) ?? null,
  }),
  which_bin: defineFunction({
    summary: 'Give the full path of the first of these programs that is installed, or None.',
    params: { cmds: p.strings("The programs' names") },
    runsIn: 'daemon',
    run: (a) => a.cmds.map((name) => which(name)).find(Boolean) ?? null,
  }),
  has_exec: defineFunction({
    summary: 'Say whether a program is installed.',
    params: { cmd: p.str("The program's name") },
    runsIn: 'daemon',
    run: (a) => which(a.cmd) !== undefined,
  }),
  shells: defineFunction({
    summary: 'List the shells in /etc/shells.',
    params: {},
    runsIn: 'daemon',
    run: () => new HostFiles().rows('/etc/shells').flatMap(([shell = '']) => (shell.startsWith('/') ? [shell] : [])),
  }),
};
