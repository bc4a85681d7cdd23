import { isUtf8 } from 'node:buffer';
import { accessSync, constants, readdirSync, readFileSync, realpathSync, type Stats, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { SaltError } from '../../core/errors.js';
import { Dict } from '../../value/value.js';

/** One job holds all the files, and every minion of a zeromq master receives that job. */
const MOST_TEXT_BYTES = 32 * 1024 * 1024;

/** A file to copy or, without `file`, an empty folder to make. */
export interface CopyEntry {
  readonly destination: string;
  readonly file?: { readonly path: string; readonly mode: number };
}

/** Returns each file's text by its path. */
export function readTexts(paths: readonly string[]): Dict {
  refuseClashes(paths.map((path) => basename(path)));
  let bytes = 0;
  return new Dict(
    paths.map((path) => {
      const stats = inspect(path);
      if (stats.isDirectory()) {
        throw new SaltError(`${path} is a directory, only files are supported in non-chunked mode. Use --chunked.`);
      }
      bytes += stats.size;
      if (bytes > MOST_TEXT_BYTES)
        throw new SaltError('That is more than 32 MiB, too much for one job. Use --chunked.');
      const content = readFileSync(path);
      if (!isUtf8(content)) throw new SaltError(`${path} is not UTF-8 text. Use --chunked.`);
      return [path, content.toString('utf8')];
    }),
  );
}

/** Lists all below the sources before anything is sent. A folder with a final slash stands for its contents. */
export function listEntries(sources: readonly string[], destination: string): CopyEntry[] {
  const intoFolder = sources.length > 1 || destination.endsWith('/');
  const entries = sources.flatMap((path) => {
    const named = inspect(path).isDirectory() ? !/(\/|(^|\/)\.\.?)$/.test(path) : intoFolder;
    return [...entriesAt(path, named ? join(destination, basename(path)) : destination, [])];
  });
  refuseClashes(entries.flatMap((entry) => (entry.file ? [entry.destination] : [])));
  return entries;
}

/** Symbolic links are followed. */
function* entriesAt(path: string, destination: string, ancestors: readonly string[]): Generator<CopyEntry> {
  const stats = inspect(path);
  if (stats.isFile()) return yield { destination, file: { path, mode: stats.mode & 0o7777 } };
  const real = realpathSync.native(path);
  if (ancestors.includes(real)) throw new SaltError(`${path} links to a folder that contains it.`);
  const names = readdirSync(path).sort();
  if (names.length === 0) yield { destination };
  for (const name of names) yield* entriesAt(join(path, name), join(destination, name), [...ancestors, real]);
}

function inspect(path: string): Stats {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) throw new SaltError(`${path} does not exist`);
  if (!stats.isFile() && !stats.isDirectory()) throw new SaltError(`${path} is neither a file nor a folder.`);
  accessSync(path, constants.R_OK);
  return stats;
}

function refuseClashes(names: readonly string[]): void {
  const seen = new Set<string>();
  for (const name of names) {
    if (seen.has(name)) throw new SaltError(`Two of the sources would both become ${name}.`);
    seen.add(name);
  }
}
