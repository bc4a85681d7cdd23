import { createHash, randomUUID } from 'node:crypto';
import { type FileHandle, open, readdir, realpath, rm, stat } from 'node:fs/promises';
import { isAbsolute, join, normalize, relative, sep } from 'node:path';
import { CommandError, errorCode } from '../../core/errors.js';
import type { Context, MasterLink } from '../../plugin/context.js';
import { defineFunction, type FunctionTable, runningIn } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { fnmatch } from '../../value/glob.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';

const CHUNK_BYTES = 1024 * 1024;
const CHUNKS_IN_FLIGHT = 4;

/** One file on its way to the master. */
class Push {
  readonly #master: MasterLink;
  readonly #path: string[];

  constructor(
    private readonly ctx: Context,
    private readonly source: string,
    destination: string,
  ) {
    if (!ctx.master) throw this.#failure('there is no master to push it to');
    if (destination.split(sep).includes('..')) throw this.#failure("'upload_path' must not hold '..'");
    this.#master = ctx.master;
    this.#path = normalize(destination).split(sep).filter(Boolean);
  }

  /** The result is the number of bytes that the master now holds. */
  async send(): Promise<number> {
    const stats = await stat(this.source);
    if (!stats.isFile())
      throw this.#failure(stats.isDirectory() ? 'it is a folder; use cp.push_dir' : 'it is not a file');
    const file = await open(this.source, 'r');
    try {
      return await (this.#master.extended ? this.#sendConfirmed(file, stats.size) : this.#sendPlain(file, stats.size));
    } finally {
      await file.close();
    }
  }

  /** Our master takes chunks in any order, says why it refuses one, and checks the whole against a hash. */
  async #sendConfirmed(file: FileHandle, size: number): Promise<number> {
    const upload = randomUUID();
    const hash = createHash('sha256');
    const inFlight: Promise<void>[] = [];
    // A buffer is used again once its chunk has been answered, as garbage of this size sets off full collections.
    const buffers: Buffer[] = [];
    for (let loc = 0; ; ) {
      const data = await readChunk(file, buffers.length === CHUNKS_IN_FLIGHT ? buffers.shift() : undefined);
      buffers.push(data);
      hash.update(data);
      if (data.length < CHUNK_BYTES) {
        await Promise.all(inFlight);
        await this.#sendChunk({ loc, data, size, upload, sha256: hash.digest('hex') });
        return loc + data.length;
      }
      const sent = this.#sendChunk({ loc, data, size, upload });
      // A chunk's failure is reported later, where it is awaited.
      sent.catch(() => {});
      if (inFlight.push(sent) >= CHUNKS_IN_FLIGHT) await inFlight.shift();
      loc += data.length;
    }
  }

  /** Salt's master appends each chunk as it comes, so there is only one in flight. */
  async #sendPlain(file: FileHandle, size: number): Promise<number> {
    for (let loc = 0; ; ) {
      const data = await readChunk(file);
      if (data.length > 0 || loc === 0) await this.#sendChunk({ loc, data, size });
      loc += data.length;
      if (data.length < CHUNK_BYTES) return loc;
    }
  }

  async #sendChunk(fields: { loc: number } & Record<string, Value>): Promise<void> {
    const reply = await this.#master.request('_file_recv', dict({ path: this.#path, ...fields }), this.ctx.signal);
    if (reply === true) return;
    if (reply instanceof Dict && reply.has('error')) throw this.#failure(str(reply.get('error') ?? ''));
    throw this.#failure(
      fields.loc === 0
        ? "the master refused it without saying why. Check that 'file_recv' is True in its config"
        : `the master refused it after ${fields.loc} bytes. It is probably larger than 'file_recv_max_size'`,
    );
  }

  #failure(reason: string): CommandError {
    return pushFailure(this.source, reason);
  }
}

/** Only the last chunk may be short, but files under /proc give short reads before their end. */
async function readChunk(file: FileHandle, chunk: Buffer = Buffer.allocUnsafe(CHUNK_BYTES)): Promise<Buffer> {
  let filled = 0;
  while (filled < CHUNK_BYTES) {
    const { bytesRead } = await file.read(chunk, filled, CHUNK_BYTES - filled, null);
    if (bytesRead === 0) break;
    filled += bytesRead;
  }
  return chunk.subarray(0, filled);
}

function pushFailure(path: string, reason: string): CommandError {
  return new CommandError(`${path} was not pushed: ${reason}.`);
}

async function resolveSource(path: string): Promise<string> {
  if (!isAbsolute(path) || path.split(sep).includes('..'))
    throw pushFailure(path, "the path must be absolute, with no '..'");
  return realpath(path).catch((error: unknown) => {
    throw errorCode(error) === 'ENOENT' ? pushFailure(path, 'it does not exist') : error;
  });
}

/** Links to files count as files, and links to folders are not entered. */
async function* filesBelow(folder: string): AsyncGenerator<{ path: string; name: string }> {
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) yield* filesBelow(path);
    else if (entry.isFile() || (await stat(path).catch(() => undefined))?.isFile()) yield { path, name: entry.name };
  }
}

const push = defineFunction({
  summary: "Copy a file to the master, below its cachedir in minions/<id>/files. The master must set 'file_recv'.",
  params: {
    path: p.str('The absolute path of the file'),
    keep_symlinks: p.bool("File it under the link's own path instead of its target's").default(false),
    upload_path: p.str("Where to put it within the minion's folder on the master").optional(),
    remove_source: p.bool('Delete the file once the master has all of it').default(false),
  },
  examples: [
    "salt '*' cp.push /etc/fstab",
    "salt '*' cp.push /var/log/app.log upload_path=/app.log remove_source=True",
  ],
  run: async (args, ctx) => {
    const real = await resolveSource(args.path);
    const source = args.keep_symlinks ? args.path : real;
    const sent = await new Push(ctx, source, args.upload_path || source).send();
    if (!args.remove_source) return true;
    if ((await stat(source)).size !== sent)
      throw new CommandError(`${source} was pushed, but kept: it has changed since.`);
    await rm(source);
    return true;
  },
});

const push_dir = defineFunction({
  summary: "Copy a folder's files to the master, as cp.push does for one.",
  params: {
    path: p.str('The absolute path of the folder'),
    glob: p.str('Push only files whose name matches this').optional(),
    upload_path: p.str("Where to put the folder within the minion's folder on the master").optional(),
  },
  examples: ["salt '*' cp.push_dir /etc/nginx glob='*.conf'"],
  run: async ({ path, glob, upload_path }, ctx) => {
    const root = await resolveSource(path);
    if (!(await stat(root)).isDirectory()) return new Push(ctx, root, upload_path || root).send().then(() => true);
    let pushed = 0;
    for await (const file of filesBelow(root)) {
      if (glob !== null && !fnmatch(file.name, glob)) continue;
      const real = await realpath(file.path);
      await new Push(ctx, real, upload_path ? [upload_path, relative(root, file.path)].join(sep) : real).send();
      pushed++;
    }
    if (pushed === 0) throw pushFailure(root, glob === null ? 'it holds no files' : `no file in it matches '${glob}'`);
    return true;
  },
});

export const pushFunctions: FunctionTable = runningIn('daemon', { push, push_dir });
