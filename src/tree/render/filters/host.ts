import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { andThen } from '../../../core/awaitable.js';
import { expectText } from '../../../languages/jinja/python/expect.js';
import { type NativeTable, pure } from '../../../languages/jinja/runtime/native.js';
import type { TemplateRun } from '../../../languages/jinja/runtime/run.js';
import type { Context } from '../../../plugin/context.js';
import { Dict, truthy } from '../../../value/value.js';
import { startHash } from '../digests.js';
import { callable } from '../salt-object.js';

/** Salt's filters that look at the machine which renders the template. */
export function hostFilters(ctx: Context): NativeTable<TemplateRun> {
  return {
    file_hashsum: pure('path form? chunk_size?', async (path, algorithm = 'sha256') => {
      const hash = startHash(expectText(algorithm));
      for await (const chunk of createReadStream(expectText(path), { signal: ctx.signal })) hash.update(chunk);
      return hash.digest('hex');
    }),
    get_uid: pure('user?', (user = null) =>
      user === null
        ? (process.geteuid?.() ?? null)
        : andThen(ctx.call('user.info', [expectText(user)]), (info) =>
            info instanceof Dict ? (info.get('uid') ?? null) : null,
          ),
    ),
    http_query: (run, args, kwargs) => callable('http.query', ctx).call(run, args, kwargs),
    is_bin_file: pure('path', (path) => startOf(expectText(path), 2048).then(isBinary, () => false)),
    is_empty: pure('filename', (path) =>
      stat(expectText(path)).then(
        ({ size }) => size === 0,
        () => false,
      ),
    ),
    is_text_file: pure('fp_', (path) =>
      startOf(expectText(path), 512).then(
        (bytes) => !isBinary(bytes),
        () => false,
      ),
    ),
    list_files: pure('directory', async (directory) => {
      const root = expectText(directory);
      const below = await readdir(root, { recursive: true }).catch(() => []);
      return [root, ...below.sort().map((name) => join(root, name))];
    }),
    which: pure('exe?', (program = null) => (truthy(program) ? ctx.call('cmd.which', [expectText(program)]) : null)),
  };
}

async function startOf(path: string, length: number): Promise<Buffer> {
  // Opening a pipe or a device could wait for ever.
  if (!(await stat(path)).isFile()) throw new Error(`${path} is not a file`);
  return Buffer.concat(await createReadStream(path, { end: length - 1 }).toArray());
}

/** Salt's rule: any NUL, or more than 30% of bytes that text does not have. */
function isBinary(bytes: Buffer): boolean {
  // The sample may end within a character.
  const isUnicode = [0, 1, 2, 3].some((cut) => isUtf8(bytes.subarray(0, bytes.length - cut)));
  const odd = bytes.filter((byte) =>
    byte < 0x20 ? !'\n\r\t\f\b'.includes(String.fromCharCode(byte)) : byte === 0x7f || (byte > 0x7f && !isUnicode),
  );
  return bytes.includes(0) || odd.length > 0.3 * bytes.length;
}
