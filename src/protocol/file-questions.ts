/**
 * Our extension by which a minion puts many questions to the file server in one round trip.
 *
 * It adds `questions: [[command, saltenv, path, content], …]` to FILE_STATS_COMMAND, with an empty `files`, so a master
 * that knows only that command replies with an empty list. Otherwise the reply is `{answers}`, or `{gzip}` with those
 * packed and compressed. Each answer is what its command would give, or null where the minion should ask that way: the
 * master does not hash a large file, work for long, or report a fault, for a mere look ahead. It may also end the
 * answers early.
 *
 * The answer to STAT is shorter: false for no such file, or `[hash, hash type, mode, size]`, and then the file's bytes
 * if `content` was true and they fit in the reply.
 */

import { Dict, sequenceOf, type Value } from '../value/value.js';
import { bytesOf } from './codec.js';

export const STAT = '_file_hash_and_stat';
const OTHER_COMMANDS = [
  '_file_list',
  '_dir_list',
  '_file_list_emptydirs',
  '_symlink_list',
  '_file_envs',
  '_master_opts',
] as const;
export type FileCommand = typeof STAT | (typeof OTHER_COMMANDS)[number];

export const MOST_QUESTIONS = 2048;
/** One reply carries at most this much of files, which is as much as one of Salt's chunks. */
export const MOST_CONTENT_BYTES: number = 1024 * 1024;

export interface FileQuestion {
  readonly command: FileCommand;
  readonly saltenv: string;
  /** For a listing, this is what paths must start with. */
  readonly path: string;
  readonly content?: boolean;
}

export interface FileStat {
  readonly hash: string;
  readonly hashType: string;
  readonly mode: number;
  /** Not every backend of Salt's file server gives the size. */
  readonly size: number | undefined;
  readonly content?: Buffer;
}

export function writeQuestion({ command, saltenv, path, content }: FileQuestion): Value[] {
  return content ? [command, saltenv, path, true] : [command, saltenv, path];
}

export function readQuestion(item: Value): FileQuestion | undefined {
  const [name, saltenv, path, content] = sequenceOf(item) ?? [];
  const command = name === STAT ? STAT : OTHER_COMMANDS.find((known) => known === name);
  if (!command || typeof saltenv !== 'string' || typeof path !== 'string') return undefined;
  return { command, saltenv, path, content: content === true };
}

/** Returns the fields with which the question's own command asks it. */
export function fieldsOf({ command, saltenv, path }: FileQuestion): Dict {
  if (command === '_file_envs' || command === '_master_opts') return new Dict();
  return new Dict().set(command === STAT ? 'path' : 'prefix', path).set('saltenv', saltenv);
}

export function writeStat(stat: FileStat | undefined): Value {
  if (!stat) return false;
  const { hash, hashType, mode, size = null, content } = stat;
  return content ? [hash, hashType, mode, size, content] : [hash, hashType, mode, size];
}

export function readStat(answer: Value): FileStat | undefined {
  const [hash, hashType, mode, size, content] = sequenceOf(answer) ?? [];
  if (typeof hash !== 'string' || typeof hashType !== 'string') return undefined;
  return {
    hash,
    hashType,
    mode: Number(mode),
    size: typeof size === 'number' ? size : undefined,
    content: bytesOf(content),
  };
}
