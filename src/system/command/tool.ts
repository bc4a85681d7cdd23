import { basename } from 'node:path';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { since } from '../../core/logger.js';
import { OUTPUT_LIMIT, runProgram } from '../../core/process.js';
import type { Context } from '../../plugin/context.js';
import { Outcome } from '../../plugin/function.js';
import { Param, p } from '../../plugin/params.js';
import { dict } from '../../value/value.js';
import { findUser } from '../passwd.js';
import { which } from '../which.js';
import { type Environment, launchAs, loginEnvironment, type RunAs, resolveIdentity } from './identity.js';

/** Another user to run programs as. Reading their environment takes a login, so it is done once. */
export interface UserLogin {
  readonly identity: RunAs;
  readonly env: Environment;
}

export interface ToolOptions {
  readonly stdin?: string | Uint8Array;
  readonly cwd?: string;
  /** These variables are added to the usual environment. */
  readonly env?: Environment;
  readonly login?: UserLogin;
  readonly timeoutMs?: number;
}

export interface ToolResult {
  readonly pid: number;
  readonly retcode: number;
  readonly stdout: string;
  readonly stderr: string;
  /** Standard output as it was written. */
  readonly bytes: Buffer;
}

export async function loginOf(ctx: Context, user: string | null | undefined): Promise<UserLogin | undefined> {
  const identity = await resolveIdentity(user ?? null, null);
  return identity && { identity, env: await loginEnvironment(ctx, identity, '/bin/sh') };
}

/** Whether the user exists yet, and has the program on the PATH. */
export async function canRun(ctx: Context, program: string, user: string | null, env?: Environment): Promise<boolean> {
  const account = user ?? ctx.runas;
  if (account && !(await findUser(account))) return false;
  return which(program, env?.PATH ?? (await loginOf(ctx, account))?.env.PATH) !== undefined;
}

/** Runs one of the system's own programs, untranslated and with no shell. Its arguments are never logged. */
export async function tryTool(ctx: Context, words: readonly string[], options: ToolOptions = {}): Promise<ToolResult> {
  const { login, stdin, cwd = '/', timeoutMs } = options;
  const [name = '', ...args] = words;
  const { NOTIFY_SOCKET: _, ...inherited } = process.env as Environment;
  const env: Environment = { ...inherited, ...login?.env, LC_ALL: 'C', LANGUAGE: 'C', ...options.env };
  const program = which(name, env.PATH);
  if (program === undefined) throw new CommandError(`Command '${name}' cannot be found`);
  const { argv, ...launch } = launchAs(login?.identity, [program, ...args], env);
  ctx.log.at('debug')?.(`Executing command '${name}'`);
  const started = performance.now();
  const ended = await runProgram(argv, { ...launch, stdin, cwd, timeoutMs, signal: ctx.signal });
  ctx.log.at('profile')?.(`Command '${name}' ended with status ${ended.retcode} in ${since(started)}`);
  if (ended.timedOut) throw new CommandError(`${basename(name)} did not finish in ${Number(timeoutMs) / 1000} seconds`);
  // Part of a list or of a file would pass for the whole.
  if (ended.stdout.length === OUTPUT_LIMIT)
    throw new CommandError(`The output of ${basename(name)} reached the limit of ${OUTPUT_LIMIT / 2 ** 20} MiB`);
  const [stdout, stderr] = [ended.stdout.toString().trimEnd(), ended.stderr.toString().trimEnd()];
  return { pid: ended.pid, retcode: ended.retcode, stdout, stderr, bytes: ended.stdout };
}

/** Runs a program that must succeed, and returns its output. */
export async function runTool(ctx: Context, words: readonly string[], options: ToolOptions = {}): Promise<string> {
  const result = await tryTool(ctx, words, options);
  if (result.retcode !== 0) throw toolFailure(words[0] ?? '', result);
  return result.stdout;
}

export function toolFailure(program: string, { retcode, stdout, stderr }: ToolResult): CommandError {
  return new CommandError(stderr || stdout || `${basename(program)} failed with exit status ${retcode}`);
}

/** The option with its value, or nothing if there is no value. */
export function option(name: string, value: string | number | null | undefined): string[] {
  return value === null || value === undefined ? [] : [name, String(value)];
}

export function flag(name: string, wanted: unknown): string[] {
  return wanted ? [name] : [];
}

/** Text that is refused, without being quoted, if it matches `forbidden`. */
export function textWithout(doc: string, forbidden: RegExp, rule: string): Param<string> {
  const text = p.str(doc);
  return new Param(doc, text.type, (value) => {
    const given = text.coerce(value);
    if (forbidden.test(given)) throw new ArgumentError(`must ${rule}`);
    return given;
  });
}

/** Kinds of text that are safe to put in a system file or on a command line. */
export const safe = Object.freeze({
  line: (doc: string): Param<string> => textWithout(doc, /[\n\r\0]/, 'be a single line'),
  /** An operand cannot be mistaken for an option. */
  operand: (doc: string): Param<string> =>
    textWithout(doc, /^$|^-|[\n\r\0]/, "be a single line that is not empty and does not start with '-'"),
  /** An operand that may be a URL. Any user of the machine could read a password in it, or a token as HTTP's user. */
  location: (doc: string): Param<string> =>
    textWithout(
      doc,
      /^$|^-|[\n\r\0]|:\/\/[^/@:]*:[^/@]*@|https?:\/\/[^/@]+@/i,
      "be a single line that is not empty, does not start with '-' and has no password or token",
    ),
  word: (doc: string): Param<string> =>
    textWithout(doc, /^$|^[-#]|[\s\0]/, "be one word that does not start with '-' or '#'"),
  /** A list of such text. With a separator, text is split at it. */
  list: (item: Param<string>, separator?: string): Param<string[]> =>
    new Param(item.doc, 'list', (value) => {
      const split = separator !== undefined && typeof value === 'string';
      const items = split ? value.split(separator).filter(Boolean) : p.list('').coerce(value);
      return items.map((each) => item.coerce(split ? String(each).trim() : each));
    }),
});

/** The result as `cmd.run_all` gives one. */
export function toolOutcome({ pid, retcode, stdout, stderr }: ToolResult): Outcome {
  return new Outcome(dict({ pid, retcode, stdout, stderr }), retcode === 0 ? 0 : 1);
}
