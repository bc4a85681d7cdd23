import { stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, isAbsolute, resolve } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { since } from '../../core/logger.js';
import {
  type LaunchOptions,
  OUTPUT_LIMIT,
  type ProgramOptions,
  runProgram,
  startDetached,
} from '../../core/process.js';
import { splitWords } from '../../core/shell-words.js';
import type { Context } from '../../plugin/context.js';
import { pillarHider } from '../../plugin/pillar-hider.js';
import { checkEncoding, chunkDecoder, decodeText } from '../../value/encodings.js';
import { repr } from '../../value/repr.js';
import { isExecutable, which } from '../which.js';
import { type Environment, launchAs, loginEnvironment, type RunAs, resolveIdentity } from './identity.js';
import type { CommandSettings } from './params.js';

/** A line of text, or a program and its arguments, which no shell ever sees. */
export type Command = string | readonly string[];

export interface CommandResult {
  readonly pid: number;
  /** A command that was left in the background has no status. */
  readonly retcode: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

const LOCALE_CATEGORIES =
  'CTYPE NUMERIC TIME COLLATE MONETARY MESSAGES PAPER NAME ADDRESS TELEPHONE MEASUREMENT IDENTIFICATION';

/** A state may make its `cwd` from pillar. */
function shownFolder(folder: string | undefined, { cwd }: CommandSettings, { pillar }: Context): string | undefined {
  return cwd && folder ? pillarHider(pillar)(folder) : folder;
}

/** Runs a user's command. Neither its arguments, input, environment nor output are logged. */
export async function runCommand(ctx: Context, command: Command, settings: CommandSettings): Promise<CommandResult> {
  const encoding = settings.output_encoding || 'utf-8';
  checkEncoding(encoding);
  const { argv, name, ...launch } = await prepare(ctx, command, settings);
  const timeoutMs = settings.timeout ? settings.timeout * 1000 : undefined;
  const log = settings.output_loglevel === 'quiet' ? undefined : ctx.log;
  log?.at('info')?.(`Executing command '${name}' in directory '${shownFolder(launch.cwd, settings, ctx)}'`);
  if (settings.bg) return { pid: await startDetached(argv, launch), retcode: null, stdout: '', stderr: '' };

  const stdin = (settings.stdin_raw_newlines ? settings.stdin : settings.stdin?.replaceAll('\\n', '\n')) ?? undefined;
  const mergeStderr = settings.redirect_stderr;
  const onOutput = liveOutput(ctx, settings, encoding);
  const started = performance.now();
  const ended = await runProgram(argv, {
    ...launch,
    stdin,
    timeoutMs,
    mergeStderr,
    onOutput,
    signal: ctx.signal,
  });
  const ending = ended.timedOut ? 'timed out' : `ended with status ${ended.retcode}`;
  log?.at('profile')?.(`Command '${name}' ${ending} in ${since(started)}`);
  if (ended.timedOut) {
    const shown = typeof command === 'string' && settings.python_shell ? command : repr([...wordsOf(command)]);
    return { pid: ended.pid, retcode: 1, stdout: `${shown} : Timed out after ${settings.timeout} seconds`, stderr: '' };
  }
  const text = (bytes: Buffer): string => {
    const cut = ended.truncated && bytes.length === OUTPUT_LIMIT;
    const whole =
      decodeText(bytes, encoding, 'replace') + (cut ? `\n[Output past ${OUTPUT_LIMIT} bytes was dropped]` : '');
    return settings.rstrip ? whole.trimEnd() : whole;
  };
  const [stdout, stderr] = [text(ended.stdout), text(ended.stderr)];
  const accepted =
    settings.success_retcodes.includes(ended.retcode) ||
    settings.success_stdout.some((sign) => stdout.includes(sign)) ||
    settings.success_stderr.some((sign) => stderr.includes(sign));
  const retcode = accepted ? 0 : ended.retcode;
  if (retcode !== 0 && !settings.ignore_retcode) log?.error(`Command '${name}' failed with return code: ${retcode}`);
  return { pid: ended.pid, retcode, stdout, stderr };
}

interface Prepared extends LaunchOptions {
  readonly argv: readonly string[];
  /** The program alone, for the log. */
  readonly name: string;
}

async function prepare(ctx: Context, command: Command, settings: CommandSettings): Promise<Prepared> {
  const identity = await resolveIdentity(settings.runas ?? ctx.runas ?? null, settings.group);
  const shell = chooseShell(settings.shell);
  const cwd = await workingFolder(settings.cwd, identity);
  const env = await environment(ctx, settings, identity, shell);
  const line = typeof command === 'string' ? command : undefined;
  let argv = line !== undefined && settings.python_shell ? [shell, '-c', line] : wordsOf(command);
  const [program] = argv;
  if (!program) throw new CommandError('Unable to run an empty command');
  // A first word such as PASSWORD=x is not a program's name, and must stay out of the log.
  const first = line === undefined ? program : (/\S+/.exec(line)?.[0] ?? '');
  const name = /^[\w./+-]+$/.test(first) ? first : basename(shell);
  const found = which(program.includes('/') ? resolve(cwd, program) : program, env.PATH);
  if (found === undefined) {
    throw new CommandError(`Unable to run command '${name}': No such file or directory, or it is not executable`);
  }
  // Node cannot set a child's umask, and changing our own would affect whatever else is running.
  if (settings.umask !== null) argv = ['/bin/sh', '-c', `umask ${settings.umask} && exec "$@"`, 'sh', ...argv];
  // A detached command outlives this process, so it has to carry its own time limit.
  if (settings.bg && settings.timeout) argv = ['timeout', '-s', 'KILL', String(settings.timeout), ...argv];
  return { ...launchAs(identity, argv, env), cwd, name };
}

function wordsOf(command: Command): readonly string[] {
  return typeof command === 'string' ? splitWords(command) : command;
}

function chooseShell(wanted: string | null): string {
  if (wanted) {
    if (!isExecutable(wanted)) throw new CommandError(`The shell ${wanted} is not available`);
    return wanted;
  }
  const own = process.env.SHELL ?? '';
  return isExecutable(own) && !/\/(nologin|false)$/.test(own) ? own : '/bin/sh';
}

/** On a dead mount this never ends, and must not hold up the other jobs of the process. */
async function isFolder(path: string): Promise<boolean> {
  try {
    return isAbsolute(path) && (await stat(path)).isDirectory();
  } catch {
    return false;
  }
}

async function workingFolder(wanted: string | null, identity: RunAs | undefined): Promise<string> {
  if (!wanted) {
    const home = identity?.user.home ?? homedir();
    return (await isFolder(home)) ? home : '/';
  }
  if (!(await isFolder(wanted)))
    throw new CommandError(`Specified cwd '${wanted}' either not absolute or does not exist`);
  return wanted;
}

async function environment(
  ctx: Context,
  settings: CommandSettings,
  identity: RunAs | undefined,
  shell: string,
): Promise<Environment> {
  // With the service manager's socket, a command could report on the minion's own health.
  const { NOTIFY_SOCKET: _, ...inherited } = process.env as Environment;
  const locale = [...LOCALE_CATEGORIES.split(' ').map((category) => `LC_${category}`), 'LANGUAGE'];
  const env: Environment = {
    ...(settings.clean_env ? {} : inherited),
    ...(settings.reset_system_locale ? Object.fromEntries(locale.map((name) => [name, 'C'])) : {}),
    ...(identity && (await loginEnvironment(ctx, identity, shell))),
    ...settings.env,
  };
  if (settings.prepend_path) env.PATH = [settings.prepend_path, env.PATH].filter(Boolean).join(':');
  return env;
}

function liveOutput(
  { job: { progress } }: Context,
  settings: CommandSettings,
  encoding: string,
): ProgramOptions['onOutput'] {
  if (!progress || settings.hide_output || settings.output_loglevel === 'quiet') return undefined;
  const decoders = { stdout: chunkDecoder(encoding), stderr: chunkDecoder(encoding) };
  return (chunk, stream) => progress({ kind: 'output', text: decoders[stream](chunk) });
}
