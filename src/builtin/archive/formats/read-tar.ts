import { closeSync, createReadStream, openSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { createGunzip } from 'node:zlib';
import { Parser } from 'tar/parse';
import type { ReadEntry } from 'tar/read-entry';
import { CommandError } from '../../../core/errors.js';
import { startProgram } from '../../../core/process.js';
import { firstBytes } from '../../../system/files/content.js';
import { which } from '../../../system/which.js';
import type { Member, Visitor } from './member.js';

/** The program for each kind of compression that Node lacks, by the bytes that such a file starts with. */
const DECOMPRESSORS: readonly (readonly [start: RegExp, program: string])[] = [
  [/^425a683.(314159|177245)/, 'bzip2'],
  [/^(fd377a585a00|5d0000)/, 'xz'],
  [/^(28b52ffd|5.2a4d18)/, 'zstd'],
];

const KINDS: Readonly<Partial<Record<ReadEntry['type'], Member['kind']>>> = {
  File: 'file',
  OldFile: 'file',
  ContiguousFile: 'file',
  Directory: 'folder',
  GNUDumpDir: 'folder',
  SymbolicLink: 'symlink',
  Link: 'hardlink',
};

/** Hands each member of a tar archive to the visitor, however it is compressed. Devices and pipes are skipped. */
export async function readTar(path: string, visit: Visitor, signal: AbortSignal): Promise<void> {
  const failures: unknown[] = [];
  const guarded = (action: () => void): void => {
    try {
      if (failures.length === 0) action();
    } catch (error) {
      failures.push(error);
    }
  };
  const parser = new Parser({ strict: true, brotli: false, zstd: false });
  parser.on('error', (error) => failures.push(error));
  parser.on('ignoredEntry', (entry: ReadEntry) => {
    if (entry.type !== 'TapeVolumeHeader') failures.push(unreadable(entry));
  });
  parser.on('entry', (entry: ReadEntry) => {
    guarded(() => {
      if (entry.path.includes('GNUSparseFile.')) throw unreadable(entry);
      const member = memberOf(entry);
      const sink = member && visit(member);
      let size = 0;
      if (!sink) return;
      entry.on('end', () => guarded(() => size === entry.size && sink.end()));
      entry.on('data', (chunk) => {
        size += chunk.length;
        guarded(() => sink.write(chunk));
      });
    });
    entry.resume();
  });
  for await (const chunk of decompressed(path)) {
    signal.throwIfAborted();
    parser.write(chunk);
    if (failures.length > 0) break;
  }
  if (failures.length === 0) parser.end();
  if (failures.length > 0) throw failures[0];
}

function unreadable({ path }: ReadEntry): Error {
  return new Error(`its member ${path} is a sparse file or of another kind that is not supported`);
}

function memberOf({ type, path, linkpath = '', mode, mtime, uid, gid, uname, gname }: ReadEntry): Member | undefined {
  const kind = KINDS[type];
  const name = kind === 'folder' && !path.endsWith('/') ? `${path}/` : path;
  return kind && { name, kind, target: linkpath, mode, mtime, owner: { uid, gid, user: uname, group: gname } };
}

async function* decompressed(path: string): AsyncGenerator<Buffer> {
  const start = firstBytes({ path }, 10).toString('hex');
  const [, program] = DECOMPRESSORS.find(([pattern]) => pattern.test(start)) ?? [];
  if (program !== undefined) return yield* throughProgram(program, path);
  const file = createReadStream(path);
  if (!start.startsWith('1f8b')) return yield* file;
  const gunzip = createGunzip({ chunkSize: 256 * 1024 });
  try {
    yield* file.on('error', (error) => gunzip.destroy(error)).pipe(gunzip);
  } finally {
    file.destroy();
  }
}

async function* throughProgram(name: string, path: string): AsyncGenerator<Buffer> {
  const program = which(name);
  if (program === undefined)
    throw new CommandError(`Unable to decompress the archive: the ${name} program is not installed`);
  const input = openSync(path, 'r');
  const child = await startProgram([program, '-dc'], { stdin: input }).finally(() => closeSync(input));
  const stderr = child.stderr && text(child.stderr);
  try {
    yield* child.stdout ?? [];
    if ((await child.ended) !== 0) throw new Error((await stderr)?.slice(0, 500).trim() || `${name} failed`);
  } finally {
    // A reader that stops early ends the program at its next write.
    child.stdout?.destroy();
  }
}
