import { chmod, mkdir, open, realpath } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { CommandError, isExplained, messageOf } from '../../core/errors.js';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { appendWhole } from '../../system/files/in-place.js';
import { isDirectory, isFile } from '../../system/files/inspect.js';
import { replaceFile } from '../../system/files/replace-file.js';
import { str } from '../../value/repr.js';
import { Dict } from '../../value/value.js';

const LARGEST_PIECE_BYTES = 256 * 1024 * 1024;
const OWNER_WRITES = 0o200;

/** The minion's half of `salt-cp`. */
export const receiveFunctions: FunctionTable = {
  recv: defineFunction({
    summary: 'Write the files that `salt-cp` sends.',
    params: { files: p.dict("Each file's content, by its path at the source"), dest: p.str('A file or a folder') },
    run: async ({ files, dest }, ctx) => {
      const intoFolder = isDirectory(dest);
      if (!intoFolder && (files.size > 1 || dest.endsWith('/') || !isDirectory(dirname(dest)))) {
        return new Outcome('Destination unavailable', 1);
      }
      const written = new Dict();
      for (const [source, content] of files) {
        const path = intoFolder ? join(dest, basename(str(source))) : dest;
        try {
          await replaceFile(await followed(path), content instanceof Uint8Array ? content : Buffer.from(str(content)));
          written.set(path, true);
        } catch (error) {
          if (!isExplained(error)) throw error;
          ctx.log.error(`cp.recv could not write ${path}: ${messageOf(error)}`);
          written.set(path, false);
        }
      }
      return new Outcome(written, Number([...written.values()].includes(false)));
    },
  }),
  recv_chunked: defineFunction({
    summary: 'Write one piece of a file that `salt-cp --chunked` sends.',
    params: {
      dest: p.str('The file'),
      chunk: p.any('The piece in base64, or None to make a folder'),
      append: p.bool('It is not the first piece').default(false),
      compressed: p.bool('It is compressed with gzip').default(true),
      mode: p.int("The file's permission bits, as a number").optional(),
    },
    run: async ({ dest, chunk, append, compressed, mode }) => {
      if (chunk === null) {
        if (isFile(dest)) return new Outcome('Path exists and is a file', 1);
        await mkdir(dest, { recursive: true });
        return true;
      }
      if (isDirectory(dest)) throw new CommandError(`${dest} is a folder. To copy into it, end it with a slash.`);
      const piece = decode(chunk instanceof Uint8Array ? Buffer.from(chunk).toString() : str(chunk), compressed);
      if (append) await appendPiece(dest, piece, mode);
      else {
        await mkdir(dirname(dest), { recursive: true });
        await replaceFile(await followed(dest), piece, { mode: mode ?? undefined });
      }
      return true;
    },
  }),
};

/** As with `cp`, a link at the destination stays, and the file behind it is written. */
async function followed(path: string): Promise<string> {
  return isFile(path) ? realpath(path) : path;
}

function decode(text: string, compressed: boolean): Buffer {
  if (/[^A-Za-z0-9+/=\r\n]/.test(text)) throw new CommandError('The piece is not base64.');
  const bytes = Buffer.from(text, 'base64');
  try {
    return compressed ? gunzipSync(bytes, { maxOutputLength: LARGEST_PIECE_BYTES }) : bytes;
  } catch (error) {
    throw new CommandError(`The piece cannot be decompressed: ${messageOf(error)}`);
  }
}

async function appendPiece(path: string, piece: Buffer, mode: number | null): Promise<void> {
  // A minion that is not root could not add to a read-only file, and writing clears the set-ID bits.
  if (mode !== null && isFile(path)) await chmod(path, mode | OWNER_WRITES);
  const file = await open(path, 'a', mode ?? undefined);
  try {
    appendWhole(file.fd, path, piece);
  } finally {
    await file.close();
  }
  if (mode !== null) await chmod(path, mode);
}
