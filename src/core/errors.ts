import { describeNoRoom, isNoRoom } from './full-disk.js';

/** A failure whose message is written for the operator. Any other error is a bug and is logged with its stack. */
export class SaltError extends Error {
  override name = 'SaltError';
}

/** A function was called with arguments that do not fit its declaration. */
export class ArgumentError extends SaltError {
  override name = 'ArgumentError';
}

/** A function, state or runner does not exist, or cannot run on this machine. */
export class UnavailableError extends SaltError {
  override name = 'UnavailableError';
}

/** A function could not do what it was asked: Salt's CommandExecutionError. */
export class CommandError extends SaltError {
  override name = 'CommandError';
}

/** An operation does not apply to the values it was given: Python's TypeError and ValueError. */
export class ValueError extends SaltError {
  override name = 'ValueError';
}

export class ConfigError extends SaltError {
  override name = 'ConfigError';
}

/** The caller is not allowed to do this, or a stated limit was passed. */
export class RefusedError extends SaltError {
  override name = 'RefusedError';
}

/** The caller has not proved who they are, or lacks the right. */
export class DeniedError extends RefusedError {
  override name = 'DeniedError';
}

/** The same request may succeed after a wait. */
export class ThrottledError extends RefusedError {
  override name = 'ThrottledError';
}

/** The fault is not the request's: the master is down, or cannot do its work. */
export class OutageError extends SaltError {
  override name = 'OutageError';
}

export function messageOf(error: unknown): string {
  if (isNoRoom(error)) return describeNoRoom(error);
  return error instanceof Error ? error.message : String(error);
}

/** The errno name of a system error, such as ENOENT. */
export function errorCode(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

/** A handler for a promise's `catch`, in which a missing file gives undefined and any other failure is thrown. */
export function undefinedIfMissing(error: unknown): undefined {
  if (errorCode(error) === 'ENOENT') return undefined;
  throw error;
}

/** Whether the message alone explains the failure: one of ours, one from the operating system, or a limit of Node's. */
export function isExplained(error: unknown): error is Error {
  if (error instanceof SaltError || (error instanceof Error && 'syscall' in error)) return true;
  return errorCode(error) === 'ERR_STRING_TOO_LONG' || errorCode(error) === 'ERR_FS_FILE_TOO_LARGE';
}
