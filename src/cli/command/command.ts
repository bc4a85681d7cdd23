import { setMaxListeners } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { homeFolder } from '../../config/personal.js';
import { errorCode, isExplained, messageOf } from '../../core/errors.js';
import { escapeControls } from '../../core/text.js';
import { SALT_VERSION, saltpanRelease } from '../../core/version.js';
import { type CommandLine, type Flag, type FlagTable, UsageError } from '../flags/flags.js';
import { declareFlags, parseCommandLine } from '../flags/parse.js';

export const COMMON_FLAGS = {
  help: { short: 'h', summary: 'Show this help.' },
  version: { summary: 'Show the version.' },
  'versions-report': { short: 'V', summary: 'Show the versions of the program, its libraries and the system.' },
  'config-dir': { short: 'c', value: 'DIR', summary: 'The folder of config files. Default: /etc/salt.' },
  'log-level': { short: 'l', value: 'LEVEL', summary: 'Console log level: debug, info, warning, error or quiet.' },
  'log-file': { value: 'FILE', summary: 'The log file.' },
  'log-file-level': { value: 'LEVEL', summary: "The log file's level." },
  saltfile: { value: 'FILE', summary: 'A file of default flags. Default: ./Saltfile or ~/.salt/Saltfile.' },
  'hard-crash': { lacking: 'ignored', summary: 'A bug always prints its stack.' },
} as const satisfies FlagTable;

export type CommonFlag = keyof typeof COMMON_FLAGS;

export type WordKind = 'minion' | 'function' | 'runner';

export interface CliCommand<Name extends string> {
  readonly name: string;
  /** What follows the flags, such as `'<target>' <function> [arguments]`. */
  readonly usage: string;
  readonly summary: string;
  readonly flags: FlagTable<Name>;
  /** What the command's first arguments are, for the shell's completion. */
  readonly words?: readonly WordKind[];
  /** Returns the exit status. The signal aborts, with the signal's name as its reason, on SIGINT or SIGTERM. */
  readonly run: (line: CommandLine<Name | CommonFlag>, signal: AbortSignal) => Promise<number>;
}

const HELP_COLUMNS = 110;
const USAGE_STATUS = 2;
export const INTERRUPTED_STATUS = 130;

/** Runs a command as this process: its flags, signals, error message and exit status. */
export async function runCommand<Name extends string>(command: CliCommand<Name>): Promise<void> {
  const interrupt = new AbortController();
  // Each request in progress listens, and a batch has many.
  setMaxListeners(0, interrupt.signal);
  for (const name of ['SIGINT', 'SIGTERM'] as const) process.once(name, () => interrupt.abort(name));
  let unwritten: Error | undefined;
  process.stderr.on('error', () => {});
  process.stdout.on('error', (error) => {
    // The reader of a pipe may leave early, as `head` does; the job's status still counts.
    if (errorCode(error) !== 'EPIPE') unwritten ??= error;
  });
  const status = await execute(command, process.argv.slice(2), interrupt.signal);
  await flushed(process.stdout);
  if (unwritten) printError(`${command.name} could not write its output: ${unwritten.message}`);
  await flushed(process.stderr);
  process.exit(status || Number(unwritten !== undefined || Boolean(process.exitCode)));
}

/** A stream reports a failed write only after that write's callback. */
function flushed(stream: NodeJS.WriteStream): Promise<void> {
  return new Promise((done) => stream.write('', () => setImmediate(done)));
}

/** Returns the exit status, having printed any failure. */
export async function execute<Name extends string>(
  command: CliCommand<Name>,
  argv: readonly string[],
  signal: AbortSignal,
): Promise<number> {
  try {
    return await dispatch(command, argv, signal);
  } catch (error) {
    return signal.aborted ? INTERRUPTED_STATUS : report(command.name, error);
  }
}

async function dispatch<Name extends string>(
  command: CliCommand<Name>,
  argv: readonly string[],
  signal: AbortSignal,
): Promise<number> {
  const flags: FlagTable<Name | CommonFlag> = { ...COMMON_FLAGS, ...command.flags };
  if (argv[0] === '--complete') return (await import('./complete.js')).complete({ ...command, flags }, argv);
  if (argv[0] === '--man-page') return show((await import('./man-page.js')).manPage({ ...command, flags }));
  const typed = parseCommandLine(flags, argv);
  if (typed.has('version')) return show(`${command.name} ${SALT_VERSION} (Saltpan ${saltpanRelease()})`);
  if (typed.has('help')) return show(await helpText(command, flags));
  if (typed.has('versions-report')) return show((await import('../../core/versions-report.js')).versionsReport());
  const line = await withSaltfile(typed, command.name, flags);
  for (const [name, { lacking, summary }] of Object.entries<Flag>(flags)) {
    if (!lacking || !line.has(name as Name)) continue;
    if (lacking === 'refused') throw new UsageError(`--${name} is not supported. ${summary}`);
    printError(`--${name} has no effect. ${summary}`);
  }
  return command.run(line, signal);
}

async function withSaltfile<Name extends string>(
  line: CommandLine<Name | CommonFlag>,
  command: string,
  flags: FlagTable,
): Promise<CommandLine<Name | CommonFlag>> {
  const named = line.text('saltfile') ?? process.env.SALT_SALTFILE;
  const path = named ?? ['Saltfile', join(homeFolder(), '.salt/Saltfile')].find((usual) => existsSync(usual));
  if (!path) return line;
  const { saltfileFlags } = await import('../flags/saltfile.js');
  return line.withDefaults(saltfileFlags({ path, named: named !== undefined }, command, flags, printError));
}

function helpText({ name, usage, summary }: Omit<CliCommand<string>, 'run'>, flags: FlagTable): Promise<string> {
  return declareFlags(flags)
    .wrap(Math.min(process.stdout.columns || HELP_COLUMNS, HELP_COLUMNS))
    .usage(`Usage: ${name} [options] ${usage}\n\n${summary}`)
    .getHelp();
}

function show(text: string): number {
  process.stdout.write(`${text}\n`);
  return 0;
}

function report(name: string, error: unknown): number {
  if (error instanceof UsageError) {
    printError(`${name}: error: ${error.message}\nSee '${name} --help'.`);
    return USAGE_STATUS;
  }
  const bug = `${name} failed because of a bug:\n${error instanceof Error ? error.stack : String(error)}`;
  const advice = errorCode(error) === 'EACCES' ? '. Run as a user who may use that path, such as root.' : '';
  printError(isExplained(error) ? `${name}: ${messageOf(error)}${advice}` : bug);
  return 1;
}

export function printError(text: string): void {
  process.stderr.write(`${escapeControls(text)}\n`);
}
