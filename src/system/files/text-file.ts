import { closeSync, constants, fstatSync, openSync, readFileSync, readSync } from 'node:fs';
import { CommandError } from '../../core/errors.js';
import { encodingOf, printable } from '../../value/encodings.js';
import { copyWithAccess } from './backups.js';
import { unifiedDiff } from './diff.js';
import { appendWhole } from './in-place.js';
import { statOf } from './inspect.js';
import { joinLines, linesOf } from './lines.js';
import { followLinks } from './paths.js';
import { type FileAccess, overwriteFile, replaceFile } from './replace-file.js';

const LARGEST_EDITED_MIB = 256;

export interface ReadOptions {
  /** The encoding of a file with no byte order mark. The default is UTF-8, and bytes that are not valid in it are kept. */
  readonly encoding?: string | null;
  /** Whether CRLF line endings are shown as they are. */
  readonly rawEndings?: boolean;
}

interface SaveOptions extends FileAccess {
  /** Keep the old file under its name with this added. */
  readonly backup?: string | null;
}

/**
 * A text file as it was when read, for editing. Whatever an edit leaves alone is written back byte for byte.
 * `text` has no byte order mark, and plain `\n` if every line ends in CRLF; saving restores both.
 */
export interface TextFile {
  /** A missing file reads as empty, and saving creates it. */
  readonly exists: boolean;
  readonly text: string;
  /** The unified diff that saving this text would make. */
  diff(edited: string): string;
  /** Replaces the file atomically, keeping its owner and mode. A symbolic link to it stays a link. */
  save(edited: string, options?: SaveOptions): Promise<void>;
}

export function readTextFile(path: string, options: ReadOptions = {}): TextFile {
  const stats = statOf(path);
  if (stats?.isDirectory()) throw new CommandError(`${path} is a directory`);
  if (stats && stats.size > LARGEST_EDITED_MIB * 1024 * 1024) {
    throw new CommandError(`${path} is too large to edit: the limit is ${LARGEST_EDITED_MIB} MiB`);
  }
  const bytes = stats?.isFile() ? readFileSync(path) : Buffer.alloc(0);
  const encoding = encodingOf(bytes, options.encoding ?? null);
  if (encoding.mark.length === 0 && !options.encoding && bytes.subarray(0, 512).includes(0)) {
    throw new CommandError(`Cannot perform string replacements on a binary file: ${path}`);
  }
  const stored = encoding.decode(bytes.subarray(encoding.mark.length));
  const crlf = !options.rawEndings && stored.includes('\r\n') && !/(?<!\r)\n|\r\r\n/.test(stored);
  const toStored = (text: string): string => (crlf ? text.replace(/\r?\n/g, '\r\n') : text);
  return {
    exists: stats !== undefined,
    text: crlf ? stored.replaceAll('\r\n', '\n') : stored,
    diff: (edited) => printable(unifiedDiff(linesOf(stored), linesOf(toStored(edited))).join('')),
    async save(edited, { backup, ...access } = {}): Promise<void> {
      const content = Buffer.concat([encoding.mark, encoding.encode(toStored(edited))]);
      await saveEdited(path, content, backup ?? null, access);
    },
  };
}

/** Replaces what `path` leads to. A file with several hard links is written in place, so that all of them see it. */
export async function saveEdited(
  path: string,
  content: Uint8Array,
  backup: string | null = null,
  access: FileAccess = {},
): Promise<void> {
  const stats = statOf(path);
  const real = stats && !stats.isFile() ? path : followLinks(path);
  if (stats && backup) await copyWithAccess(real, real + backup);
  await (stats && (stats.nlink > 1 || !stats.isFile()) ? overwriteFile : replaceFile)(real, content, access);
}

/** Adds lines in place, since the file may be a log that is large and that another program has open. */
export function appendLines(path: string, lines: readonly string[]): void {
  const descriptor = openSync(path, constants.O_RDWR | constants.O_APPEND);
  try {
    const { size } = fstatSync(descriptor);
    const tail = Buffer.alloc(Math.min(size, 2));
    if (size > 0) readSync(descriptor, tail, 0, tail.length, size - tail.length);
    const ending = tail.toString() === '\r\n' ? '\r\n' : '\n';
    const gap = size === 0 || tail.toString().endsWith('\n') ? '' : '\n';
    appendWhole(descriptor, path, Buffer.from(gap + joinLines(lines).replace(/\r?\n/g, ending)));
  } finally {
    closeSync(descriptor);
  }
}
