/** Messages must not hold a job's arguments, environment, input or pillar. */
export interface Logger {
  debug(message: string): void;
  info(message: string): void;
  warn(message: string): void;
  /** The cause's stack is logged when it is a bug rather than an explained failure. */
  error(message: string, cause?: unknown): void;
}

function discard(): void {}

export const silentLogger: Logger = Object.freeze({ debug: discard, info: discard, warn: discard, error: discard });
