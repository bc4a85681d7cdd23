import { isExplained, messageOf } from './errors.js';

/** From the least severe to the most, as in Salt. */
const LEVEL_ORDER = ['trace', 'debug', 'profile', 'info', 'warn', 'error', 'critical'] as const;
export type LogLevel = (typeof LEVEL_ORDER)[number];

/** What an entry is about. JSON lines show these fields, and text lines do not. */
export interface LogFields {
  readonly jid?: string;
  readonly minion?: string;
}

/** Messages must not hold a job's arguments, environment, input or pillar. */
export interface Logger {
  /** Gives nothing if nobody reads this level, so that `log.at('trace')?.(message)` builds no message then. */
  at(level: LogLevel): ((message: string) => void) | undefined;
  debug(message: string): void;
  info(message: string): void;
  warn(message: string): void;
  /** The cause's stack is logged when it is a bug rather than an explained failure. */
  error(message: string, cause?: unknown): void;
  critical(message: string): void;
  /** Returns a logger that adds these fields to every entry. It costs next to nothing until it writes. */
  child(fields: LogFields): Logger;
}

/** An entry is plain data, so that a thread or a child process can send it to the owner of the log. */
export interface LogEntry {
  readonly level: LogLevel;
  readonly message: string;
  readonly fields?: LogFields;
}

/** Returns a logger that hands each entry to `write`. `shows` says which levels are read at the moment. */
export function loggerTo(
  write: (entry: LogEntry) => void,
  shows: (level: LogLevel) => boolean = (level) => isAtLeast(level, 'info'),
  fields?: LogFields,
): Logger {
  return {
    at: (level) => (shows(level) ? (message) => write({ level, message, fields }) : undefined),
    debug: (message) => write({ level: 'debug', message, fields }),
    info: (message) => write({ level: 'info', message, fields }),
    warn: (message) => write({ level: 'warn', message, fields }),
    error: (message, cause) => write({ level: 'error', message: withCause(message, cause), fields }),
    critical: (message) => write({ level: 'critical', message, fields }),
    child: (added) => loggerTo(write, shows, { ...fields, ...added }),
  };
}

export function isAtLeast(level: LogLevel, threshold: LogLevel): boolean {
  return LEVEL_ORDER.indexOf(level) >= LEVEL_ORDER.indexOf(threshold);
}

/** The least severe level that is read, for a worker to know what is worth sending. */
export function thresholdOf(log: Logger): LogLevel {
  return LEVEL_ORDER.find((level) => log.at(level)) ?? 'critical';
}

/** The time since a reading of `performance.now()`, as the log gives it. */
export function since(start: number): string {
  return `${(performance.now() - start).toFixed(1)} ms`;
}

/** Logs an entry that a thread or a child process sent. */
export function writeEntry(log: Logger, { level, message, fields }: LogEntry): void {
  const own = fields ? log.child(fields) : log;
  if (level === 'trace' || level === 'profile') own.at(level)?.(message);
  else own[level](message);
}

function withCause(message: string, cause: unknown): string {
  if (cause === undefined) return message;
  const description = (!isExplained(cause) && cause instanceof Error && cause.stack) || messageOf(cause);
  return `${message.replace(/\.$/, '')}: ${description}`;
}

/** Its child is itself, so a copy that replaces one method also sees its children's entries. */
export const silentLogger: Logger = Object.freeze({
  ...loggerTo(
    () => {},
    () => false,
  ),
  child(this: Logger): Logger {
    return this;
  },
});
