import { readFileSync } from 'node:fs';
import { isExplained } from '../core/errors.js';
import { decodeSource } from '../core/text.js';
import { type Note, unjudged } from './findings.js';

export interface TreeFile {
  /** The name is the file's path within its environment. */
  readonly name: string;
  /** The file's path on this machine. */
  readonly path: string;
  /** What findings call it, which for a file from git is not its path. */
  readonly shown: string;
  readonly size: number;
}

/** A file's text with `\n` for every line end. A failure to read it is noted. */
export function readText({ path, shown }: Pick<TreeFile, 'path' | 'shown'>, note: Note): string | undefined {
  try {
    return decodeSource(readFileSync(path), shown).replace(/\r\n?/g, '\n');
  } catch (error) {
    if (!isExplained(error)) throw error;
    note(unjudged('file', error.message));
    return undefined;
  }
}
