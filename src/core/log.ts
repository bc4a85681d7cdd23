import { appendFileSync, existsSync, mkdirSync, writeSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Logger as Pino, StreamEntry } from 'pino';
import { messageOf } from './errors.js';
import { locateNoRoom } from './full-disk.js';
import { type LogEntry, type LogFields, type Logger, type LogLevel, loggerTo } from './logger.js';
import { withoutExcerpts } from './source-error.js';
import { isLogUrl } from './syslog-address.js';
import { escapeControls } from './text.js';

/** Each level's number in pino, label in Salt's text lines, and severity in syslog. */
const LEVELS: Readonly<
  Record<LogLevel, { readonly value: number; readonly label: string; readonly severity: number }>
> = {
  trace: { value: 10, label: '[TRACE   ]', severity: 7 },
  debug: { value: 20, label: '[DEBUG   ]', severity: 7 },
  profile: { value: 25, label: '[PROFILE ]', severity: 7 },
  info: { value: 30, label: '[INFO    ]', severity: 6 },
  warn: { value: 40, label: '[WARNING ]', severity: 4 },
  error: { value: 50, label: '[ERROR   ]', severity: 3 },
  critical: { value: 60, label: '[CRITICAL]', severity: 2 },
};

/** Salt's level names, each with the least severe level that it lets through. */
const THRESHOLDS: ReadonlyMap<string, LogLevel | 'silent'> = new Map([
  ['all', 'trace'],
  ['garbage', 'trace'],
  ['trace', 'trace'],
  ['debug', 'debug'],
  ['profile', 'profile'],
  ['info', 'info'],
  ['warning', 'warn'],
  ['warn', 'warn'],
  ['error', 'error'],
  ['critical', 'critical'],
  ['quiet', 'silent'],
]);
export const LOG_LEVELS: readonly string[] = [...THRESHOLDS.keys()];

/** The settings are plain data, so that they can be handed to a thread or a child process. */
export interface LogSettings {
  readonly consoleLevel: string;
  readonly file?: { readonly path: string; readonly level: string };
  /** Whether each line is a JSON object instead of text. */
  readonly json?: boolean;
}

/** The levels that pino lacks. */
type OwnLevel = 'profile' | 'critical';

interface LogDestination {
  /** The name of its threshold in Salt's config. */
  readonly level: string;
  /** Whether a text line starts with the time and the process ID. */
  readonly stamped: boolean;
  readonly write: (line: string, severity: number) => void;
  readonly close?: () => void;
}

/** The part of one of pino's lines that the destinations read. */
interface PinoLine {
  readonly level: LogLevel;
  readonly time: string;
  readonly pid: number;
  readonly msg: string;
}

/** Where entries go under one set of settings. */
interface LogOutput {
  readonly write: (entry: LogEntry) => void;
  readonly shows: (level: LogLevel) => boolean;
  readonly close: () => void;
}

export interface DaemonLog {
  readonly log: Logger;
  /** Returns the function that moves `log` and its children to these settings. */
  readonly prepare: (settings: LogSettings) => Promise<() => void>;
}

export async function openLog(settings: LogSettings): Promise<Logger> {
  const { write, shows } = await openOutput(settings);
  return loggerTo(write, shows);
}

export async function openDaemonLog(first: LogSettings): Promise<DaemonLog> {
  let output = await openOutput(first);
  return {
    log: loggerTo(
      (entry) => output.write(entry),
      (level) => output.shows(level),
    ),
    prepare: async (settings) => {
      const next = await openOutput(settings);
      return () => {
        output.close();
        output = next;
      };
    },
  };
}

async function openOutput({ consoleLevel, file, json = false }: LogSettings): Promise<LogOutput> {
  const destinations: LogDestination[] = [{ level: consoleLevel, stamped: false, write: writeToConsole }];
  if (file) destinations.push(await fileDestination(file.path, file.level));
  const streams = destinations.flatMap((destination) => {
    const level = THRESHOLDS.get(destination.level.toLowerCase()) ?? 'warn';
    return level === 'silent' ? [] : [{ level, stream: { write: lineWriter(destination, json) } }];
  });
  const threshold = Math.min(...streams.map(({ level }) => LEVELS[level].value));
  let root: Pino<OwnLevel> | undefined;
  const children = new WeakMap<LogFields, Pino<OwnLevel>>();
  const shows = (level: LogLevel): boolean => LEVELS[level].value >= threshold;
  const write = ({ level, message, fields }: LogEntry): void => {
    if (!shows(level)) return;
    root ??= startPino(streams);
    if (fields && !children.has(fields)) children.set(fields, root.child(fields));
    // As a field, the message is not read as a format string.
    ((fields && children.get(fields)) ?? root)[level]({ msg: withoutExcerpts(message) });
  };
  return { write, shows, close: () => destinations.at(-1)?.close?.() };
}

/** Most commands log nothing, so pino is loaded by the first entry. `import()` would lose an entry made just before exit. */
function startPino(streams: StreamEntry<LogLevel>[]): Pino<OwnLevel> {
  const pino: typeof import('pino') = require('pino');
  const customLevels = { profile: LEVELS.profile.value, critical: LEVELS.critical.value };
  return pino(
    {
      level: 'trace',
      customLevels,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
    },
    pino.multistream(streams, { levels: customLevels }),
  );
}

/** Returns a function that writes one of pino's lines to the destination, as JSON or as Salt's text. */
function lineWriter({ stamped, write }: LogDestination, json: boolean): (line: string) => void {
  return (line) => {
    const { level, time, pid, msg }: PinoLine = JSON.parse(line);
    const { label, severity } = LEVELS[level];
    // JSON allows these control characters, but a terminal obeys them.
    if (json)
      return write(
        line.replace(/[\x7f-\x9f]/g, (char) => `\\u00${char.charCodeAt(0).toString(16)}`),
        severity,
      );
    // Later lines are indented so that text from a peer cannot pass for an entry of its own.
    const text = `${label} ${escapeControls(msg).replaceAll('\n', '\n    ')}\n`;
    write(stamped ? `${time} [${pid}] ${text}` : text, severity);
  };
}

async function fileDestination(path: string, level: string): Promise<LogDestination> {
  if (!isLogUrl(path)) return { level, stamped: true, write: fileWriter(path) };
  const { syslogWriter } = await import('./syslog.js');
  return { level, stamped: false, ...syslogWriter(path, warnOnConsole) };
}

function warnOnConsole(text: string): void {
  writeToConsole(`${LEVELS.warn.label} ${text}\n`);
}

function writeToConsole(line: string): void {
  try {
    writeSync(2, line);
  } catch {
    // A closed or stalled console must not stop a daemon.
  }
}

/** The file is opened for each entry, so that rotating or removing it needs no signal. */
function fileWriter(path: string): (line: string) => void {
  let failing = false;
  return (line) => {
    try {
      if (!existsSync(path)) mkdirSync(dirname(path), { recursive: true });
      appendFileSync(path, line, { mode: 0o640 });
      failing = false;
    } catch (error) {
      if (!failing) warnOnConsole(`Cannot write to the log file: ${messageOf(locateNoRoom(error, path))}`);
      failing = true;
    }
  };
}
