import { appendFileSync, mkdirSync, writeSync } from 'node:fs';
import { dirname } from 'node:path';
import { isExplained, messageOf } from './errors.js';
import type { Logger } from './logger.js';
import { isLogUrl } from './syslog-address.js';
import { escapeControls } from './text.js';

type Level = keyof Logger;

/** Salt's level names, by the least severe message that each lets through. */
const THRESHOLDS: ReadonlyMap<string, number> = new Map([
  ['all', 0],
  ['garbage', 0],
  ['trace', 0],
  ['debug', 0],
  ['profile', 1],
  ['info', 1],
  ['warning', 2],
  ['warn', 2],
  ['error', 3],
  ['critical', 4],
  ['quiet', 5],
]);
export const LOG_LEVELS: readonly string[] = [...THRESHOLDS.keys()];

const LEVELS: Readonly<Record<Level, { readonly rank: number; readonly label: string; readonly severity: number }>> = {
  debug: { rank: 0, label: '[DEBUG   ]', severity: 7 },
  info: { rank: 1, label: '[INFO    ]', severity: 6 },
  warn: { rank: 2, label: '[WARNING ]', severity: 4 },
  error: { rank: 3, label: '[ERROR   ]', severity: 3 },
};

/** Plain data, so that it can be handed to a thread or a child process. */
export interface LogSettings {
  readonly consoleLevel: string;
  readonly file?: { readonly path: string; readonly level: string };
  /** One JSON object a line instead of text. */
  readonly json?: boolean;
}

interface Sink {
  readonly level: string;
  readonly stamped: boolean;
  /** The severity is syslog's number for the entry's level. */
  readonly write: (line: string, severity: number) => void;
}

type Emit = (level: Level, message: string) => void;

export async function openLog({ consoleLevel, file, json }: LogSettings): Promise<Logger> {
  const sinks: Sink[] = [{ level: consoleLevel, stamped: false, write: writeToConsole }];
  if (file) sinks.push(await fileSink(file.path, file.level));
  const outputs = await Promise.all(
    sinks.map(async (sink) => ({
      threshold: THRESHOLDS.get(sink.level.toLowerCase()) ?? LEVELS.warn.rank,
      emit: json ? await jsonEmitter(sink) : textEmitter(sink),
    })),
  );
  const log: Emit = (level, message) => {
    for (const { threshold, emit } of outputs) if (LEVELS[level].rank >= threshold) emit(level, message);
  };
  return {
    debug: (message) => log('debug', message),
    info: (message) => log('info', message),
    warn: (message) => log('warn', message),
    error: (message, cause) =>
      log('error', cause === undefined ? message : `${message.replace(/\.$/, '')}: ${describeCause(cause)}`),
  };
}

async function fileSink(path: string, level: string): Promise<Sink> {
  if (!isLogUrl(path)) return { level, stamped: true, write: fileWriter(path) };
  const { syslogWriter } = await import('./syslog.js');
  return {
    level,
    stamped: false,
    write: syslogWriter(path, (text) => writeToConsole(`${LEVELS.warn.label} ${text}\n`)),
  };
}

function describeCause(cause: unknown): string {
  return (!isExplained(cause) && cause instanceof Error && cause.stack) || messageOf(cause);
}

function textEmitter({ stamped, write }: Sink): Emit {
  return (level, message) => {
    // Later lines are indented so that text from a peer cannot pass for an entry of its own.
    const text = `${LEVELS[level].label} ${escapeControls(message).replaceAll('\n', '\n    ')}\n`;
    write(stamped ? `${new Date().toISOString()} [${process.pid}] ${text}` : text, LEVELS[level].severity);
  };
}

async function jsonEmitter({ write }: Sink): Promise<Emit> {
  const { default: pino } = await import('pino');
  let severity = 0;
  const logger = pino(
    { level: 'debug', timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    { write: (line) => write(line, severity) },
  );
  return (level, message) => {
    severity = LEVELS[level].severity;
    logger[level]({ msg: message });
  };
}

function writeToConsole(line: string): void {
  try {
    writeSync(2, line);
  } catch {
    // A closed or stalled console must not stop a daemon.
  }
}

/** Opens the file for each entry, so that rotating it needs no signal. */
function fileWriter(path: string): (line: string) => void {
  let failing = false;
  let hasFolder = false;
  return (line) => {
    try {
      if (!hasFolder) mkdirSync(dirname(path), { recursive: true });
      hasFolder = true;
      appendFileSync(path, line, { mode: 0o640 });
      failing = false;
    } catch (error) {
      if (!failing) writeToConsole(`${LEVELS.warn.label} Cannot write to the log file: ${messageOf(error)}\n`);
      failing = true;
    }
  };
}
