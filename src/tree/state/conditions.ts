import { existsSync } from 'node:fs';
import { ArgumentError, CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Report, succeeded } from '../../plugin/state.js';
import { traverse } from '../../value/lookup.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import type { Arguments } from './arguments.js';
import { fillSlots } from './slots.js';

/** The arguments of a state that also apply to its `onlyif` and `unless` commands. */
export const COMMAND_OPTIONS: readonly string[] = [
  'cwd',
  'env',
  'prepend_path',
  'runas',
  'shell',
  'success_retcodes',
  'timeout',
  'umask',
];

/** The report of a state that `onlyif`, `unless` or `creates` rules out, or undefined if it is to run. */
export async function checkConditions(args: Arguments, ctx: Context): Promise<Report | undefined> {
  const findings: [rulesOut: boolean, comment: string][] = [];
  if (args.values.has('onlyif')) {
    const holds = await allHold('onlyif', args, ctx);
    findings.push([!holds, `onlyif condition is ${holds}`]);
  }
  if (args.values.has('unless')) {
    const holds = listOf(args.get('unless')).length > 0 && (await allHold('unless', args, ctx));
    findings.push([holds, `unless condition is ${holds}`]);
  }
  if (args.values.has('creates')) findings.push(checkCreates(args.get('creates')));
  if (!findings.some(([rulesOut]) => rulesOut)) return undefined;
  return { ...succeeded(findings.map(([, comment]) => comment).join('\n')), extra: dict({ skip_watch: true }) };
}

/** Which condition gave this report of `checkConditions`, in words that quote nothing from the state. */
export function conditionBehind({ comment }: Report): string {
  return /^(?:onlyif condition is false|unless condition is true)$/m.exec(comment)?.[0] ?? 'what it creates exists';
}

/** Whether an argument that the state function lacks is there for its `onlyif` or `unless`. */
export function servesConditions(name: string, { values }: Arguments): boolean {
  return COMMAND_OPTIONS.includes(name) && (values.has('onlyif') || values.has('unless'));
}

function listOf(value: Value = null): readonly Value[] {
  return sequenceOf(value) ?? [value];
}

async function allHold(name: 'onlyif' | 'unless', args: Arguments, ctx: Context): Promise<boolean> {
  for (const condition of listOf(args.get(name))) {
    if (!(await conditionHolds(name, condition, args, ctx))) return false;
  }
  return true;
}

async function conditionHolds(
  name: 'onlyif' | 'unless',
  condition: Value,
  args: Arguments,
  ctx: Context,
): Promise<boolean> {
  if (condition instanceof Dict && condition.size > 0) return functionHolds(name, condition, ctx);
  if (typeof condition !== 'string') {
    // Salt runs the state whatever such a value is, even for `onlyif: False`.
    ctx.log.warn(args.originOf(name).explain(`This ${name} is neither a command nor a function, so it has no effect.`));
    return name === 'onlyif';
  }
  const excluded = listOf(args.get('cmd_opts_exclude'));
  const options = [...args.values].filter(([key, value]) => value !== null && COMMAND_OPTIONS.includes(str(key)));
  try {
    return await commandSucceeds(condition, new Dict(options.filter(([key]) => !excluded.includes(key))), ctx);
  } catch (error) {
    if (!(error instanceof CommandError)) throw error;
    // As in Salt, a check that cannot be started rules the state out.
    ctx.log.warn(args.originOf(name).explain(`This ${name} could not be run: ${error.message}`));
    return name === 'unless';
  }
}

async function functionHolds(name: string, condition: Dict, ctx: Context): Promise<boolean> {
  const kwargs = await fillSlots(condition, ctx);
  const [fun, args, path] = ['fun', 'args', 'get_return'].map((key) => {
    const value = kwargs.get(key);
    kwargs.delete(key);
    return value;
  });
  if (!fun) throw new ArgumentError(`The argument '${name}' has a mapping with no \`fun\` to call.`);
  // The tree chose this name, so `whitelist_modules` applies.
  await ctx.catalog.functions.get(str(fun));
  const { value, retcode } = await ctx.invoke(str(fun), args === undefined ? [] : listOf(args), kwargs);
  return retcode === 0 && truthy(path ? traverse(value, str(path)) : value);
}

async function commandSucceeds(command: Value, options: Dict, ctx: Context): Promise<boolean> {
  const kwargs = dict({ shell: ctx.grains.get('shell'), python_shell: true, ignore_retcode: true }).update(options);
  return (await ctx.call('cmd.retcode', [command], kwargs)) === 0;
}

function checkCreates(creates: Value | undefined): [boolean, string] {
  if (typeof creates === 'string' && existsSync(creates)) return [true, `${creates} exists`];
  if (sequenceOf(creates)?.every((path) => existsSync(str(path)))) return [true, 'All files in creates exist'];
  return [false, 'Creates files not found'];
}

/** Lets the `check_cmd` commands overrule a state's own result. */
export async function applyCheckCommands(report: Report, commands: Value, ctx: Context): Promise<Report> {
  if (!truthy(commands)) return report;
  for (const command of listOf(commands)) {
    if (await commandSucceeds(command, new Dict(), ctx)) continue;
    return { ...report, result: false, comment: 'check_cmd determined the state failed' };
  }
  return { ...report, result: true, comment: 'check_cmd determined the state succeeded' };
}
