import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { ConfigError } from '../core/errors.js';
import { isNoRoom } from '../core/full-disk.js';
import type { Logger } from '../core/logger.js';
import { explainFileError } from '../core/own-files.js';
import type { Opts } from './opts.js';
import type { OptionName } from './table.js';

export interface CheckHost {
  readonly opts: Opts;
  readonly log: Logger;
  readonly signal: AbortSignal;
  readonly writesNothing: true;
}

/**
 * One step of a daemon's start that its config can make fail, with the options that it reads. It calls the code that
 * the start calls, and throws or logs what that does. It writes nothing, opens no port and contacts no one.
 */
export type StartCheck = readonly [options: readonly OptionName[], run: (host: CheckHost) => unknown];

/** Throws unless this user can write in the folder, or make it. A daemon waits for room, so a full disk is no fault. */
export function requireWritableFolder(folder: string, option: OptionName): void {
  let found = folder;
  while (!existsSync(found) && found !== dirname(found)) found = dirname(found);
  const lead = `The option '${option}' needs the folder ${folder}, which cannot be`;
  if (!statSync(found).isDirectory()) throw new ConfigError(`${lead} made: ${found} is a file.`);
  try {
    accessSync(found, constants.W_OK | constants.X_OK);
  } catch (error) {
    if (!isNoRoom(error)) throw new ConfigError(`${lead} written to: ${explainFileError(found, error)}`);
  }
}
