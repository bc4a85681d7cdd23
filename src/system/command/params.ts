import { ArgumentError } from '../../core/errors.js';
import { type Args, mustBe, Param, p } from '../../plugin/params.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, truthy, type Value } from '../../value/value.js';

export function toEnvironment(value: Value): Record<string, string> {
  const parts = sequenceOf(value) ?? (truthy(value) ? [value] : []);
  return Object.fromEntries(
    parts.flatMap((part) => {
      if (!(part instanceof Dict)) throw mustBe('a mapping, or a list of mappings', part);
      return Array.from(part, ([name, setting]) => [str(name), setting === null ? '' : str(setting)]);
    }),
  );
}

function toUmask(value: Value): string {
  if (!/^0*[0-7]{1,3}$/.test(str(value))) throw new ArgumentError('must be an octal mask such as 022');
  return str(value).padStart(3, '0').slice(-3);
}

/** A list, or text with commas between its items. */
export function toItems(value: Value): string[] {
  if (typeof value === 'string') return value.split(',').map((item) => item.trim());
  return (sequenceOf(value) ?? (value === null ? [] : [value])).map(str);
}

function toStatuses(value: Value): number[] {
  const items = toItems(value);
  if (!items.every((item) => /^-?\d+$/.test(item))) throw new ArgumentError('must be a list of integers');
  return items.map(Number);
}

/** Every setting of a command. The `cmd` functions each take a selection, in an order of their own. */
export const commandParams = {
  cwd: p.str("The folder to run in; by default the user's home").optional(),
  stdin: p.str('Text for standard input, in which `\\n` stands for a new line').optional(),
  runas: p.str('The user to run as, with their groups and login environment').optional(),
  group: p.str('The group to run as').optional(),
  shell: p.str("The shell; by default the minion's own, or /bin/sh").optional(),
  python_shell: p.bool('Pass the command to the shell; the default is True for a job and False otherwise').optional(),
  env: new Param('Variables to add to the environment', 'mapping', toEnvironment).default(null),
  clean_env: p.bool("Start from an empty environment instead of the minion's").default(false),
  template: p.str('Render the command and folder with this engine first').optional(),
  rstrip: p.bool('Remove white space from the end of the output').default(true),
  umask: new Param('The file creation mask, in octal', 'text', toUmask).optional(),
  output_encoding: p.str("The output's encoding; by default UTF-8").optional(),
  output_loglevel: p.any('`quiet` leaves the command out of the log. Output is never logged').default('debug'),
  log_callback: p.unsupported('It takes a Python function.'),
  hide_output: p.bool('Leave the output out of the result').default(false),
  timeout: p.number('Seconds after which the command and all that it started are killed').optional(),
  reset_system_locale: p.bool('Run in the C locale, apart from what `env` sets').default(true),
  ignore_retcode: p.bool('Do not fail the job when the command fails').default(false),
  saltenv: p.str('The environment for `salt://` sources and imports').optional(),
  use_vt: p.ignored('Output is captured through pipes, not a terminal.', false),
  redirect_stderr: p.bool('Collect standard error with standard output').default(false),
  bg: p.bool('Detach the command and return at once').default(false),
  password: p.ignored('It is for Windows.'),
  encoded_cmd: p.unsupported('It is for PowerShell.', false),
  raise_err: p.bool('Make a failed command an error').default(false),
  prepend_path: p.str('Folders to put at the start of the PATH').optional(),
  success_retcodes: new Param('Exit statuses that count as 0', 'list', toStatuses).default(null),
  success_stdout: new Param('Texts in standard output that mean success', 'list', toItems).default(null),
  success_stderr: new Param('Texts in standard error that mean success', 'list', toItems).default(null),
  stdin_raw_newlines: p.bool('Leave `\\n` in `stdin` as it is').default(false),
  pillar: p.dict('Pillar to add for `template`').optional(),
  pillarenv: p.str('The pillar environment for `template`').optional(),
} as const;

export type CommandSettings = Args<typeof commandParams>;
