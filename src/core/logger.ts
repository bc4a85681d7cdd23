import { isExplained, messageOf } from './errors.js';

export type LogLevel = 'debug' | 'info' | 'warn' | 'error' | 'critical';

/** What an entry is about. JSON lines show these fields, and text lines do not. */
export interface LogFields {
  readonly jid?: string;
  readonly minion?: string;
}

/** Messages must not hold a job's arguments, environment, input or pillar. */
export interface Logger {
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

/** Returns a logger that hands each entry to `write`. */
export function loggerTo(write: (entry: LogEntry) => void, fields?: LogFields): Logger {
  return {
    debug: (message) => write({ level: 'debug', message, fields }),
    info: (message) => write({ level: 'info', message, fields }),
    warn: (message) => write({ level: 'warn', message, fields }),
    error: (message, cause) => write({ level: 'error', message: withCause(message, cause), fields }),
    critical: (message) => write({ level: 'critical', message, fields }),
    child: (added) => loggerTo(write, { ...fields, ...added }),
  };
}

/** Logs an entry that a thread or a child process sent. */
export function writeEntry(log: Logger, { level, message, fields }: LogEntry): void {
  (fields ? log.child(fields) : log)[level](message);
}

function withCause(message: string, cause: unknown): string {
  if (cause === undefined) return message;
  const description = (!isExplained(cause) && cause instanceof Error && cause.stack) || messageOf(cause);
  return `${message.replace(/\.$/, '')}: ${description}`;
}

/** Its child is itself, so a copy that replaces one method also sees its children's entries. */
export const silentLogger: Logger = Object.freeze({
  ...loggerTo(() => {}),
  child(this: Logger): Logger {
    return this;
  },
});
