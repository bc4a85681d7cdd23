import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { Outcome } from '../../plugin/function.js';
import type { Param } from '../../plugin/params.js';
import { findSetting, settingSources } from '../../plugin/settings.js';
import { type Command, type CommandResult, runCommand } from '../../system/command/command.js';
import { type CommandSettings, commandParams } from '../../system/command/params.js';
import { defaultSaltenv, renderText, withPillar } from '../../tree/render/templates.js';
import { fnmatch } from '../../value/glob.js';
import { str } from '../../value/repr.js';
import { type Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';

type CommandParams = typeof commandParams;

/** All of a command's settings, starting with those that this function takes by position in Salt. */
export function settingsInOrder(positional: string): CommandParams {
  const all: Readonly<Record<string, Param<unknown>>> = commandParams;
  return { ...Object.fromEntries(positional.split(/\s+/).map((name) => [name, all[name]])), ...commandParams };
}

/** Whether the operator called the function, as opposed to a template or a state. */
function isCalledDirectly(ctx: Context): boolean {
  return ctx.job.fun.startsWith('cmd.');
}

/** The context for a command's templates, in which a further command is no longer the operator's own. */
export function templateContext(ctx: Context, settings: CommandSettings): Promise<Context> {
  return withPillar(ctx.derive({ job: { ...ctx.job, fun: 'slsutil.renderer' } }), settings.pillarenv, settings.pillar);
}

export async function execute(ctx: Context, given: Value, settings: CommandSettings): Promise<CommandResult> {
  let command: Command = sequenceOf(given)?.map(str) ?? (typeof given === 'boolean' ? String(given) : str(given));
  let { cwd } = settings;
  if (settings.template) {
    const inner = await templateContext(ctx, settings);
    const request = { file: '<command>', saltenv: defaultSaltenv(ctx, settings.saltenv), pipe: settings.template };
    const render = (source: string): Promise<string> => renderText(inner, { ...request, source });
    command = typeof command === 'string' ? await render(command) : await Promise.all(command.map(render));
    cwd &&= await render(cwd);
  }
  if (isCalledDirectly(ctx)) checkPermitted(ctx, typeof command === 'string' ? command : command.join(' '));
  const python_shell = settings.python_shell ?? (isCalledDirectly(ctx) || !ctx.opts.get('cmd_safe'));
  const result = await runCommand(ctx, command, { ...settings, cwd, python_shell });
  const shown = settings.hide_output ? { ...result, stdout: '', stderr: '' } : result;
  if (settings.raise_err && exitStatus(result, settings) !== 0) {
    throw new CommandError(shown.stdout || `The command failed with return code ${result.retcode}`);
  }
  return shown;
}

function checkPermitted(ctx: Context, line: string): void {
  const matchesList = (list: string): boolean | undefined => {
    const globs = findSetting(settingSources(ctx), list) ?? null;
    return truthy(globs) ? (sequenceOf(globs) ?? [globs]).some((glob) => fnmatch(line, str(glob))) : undefined;
  };
  if (matchesList('cmd_blacklist_glob') === true || matchesList('cmd_whitelist_glob') === false) {
    throw new CommandError(`The shell command "${line}" is not permitted`);
  }
}

function exitStatus({ retcode }: CommandResult, settings: CommandSettings): number {
  return settings.ignore_retcode ? 0 : (retcode ?? 0);
}

export function answer(value: Value, result: CommandResult, settings: CommandSettings): Outcome {
  return new Outcome(value, exitStatus(result, settings));
}

export function resultAsDict(result: CommandResult): Dict {
  return dict({ ...result });
}
