import { randomBytes } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { resolve } from 'node:path';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../plugin/function.js';
import { p } from '../plugin/params.js';

/** `create` must fail if the path exists, so that a planted link is never followed. */
function making(noun: string, create: (path: string) => Promise<void>): FunctionSpec {
  return defineFunction({
    summary: `Make an empty ${noun} that only the minion's user can use, and give its path. Nothing removes it.`,
    params: {
      suffix: p.str('The end of its name').optional(''),
      prefix: p.str('The start of its name').optional('tmp'),
      parent: p.str('The folder to make it in; by default `TMPDIR` or /tmp').optional(),
    },
    runsIn: 'daemon',
    run: async ({ suffix, prefix, parent }) => {
      const path = resolve(parent ?? tmpdir(), `${prefix ?? 'tmp'}${randomBytes(6).toString('hex')}${suffix ?? ''}`);
      await create(path);
      return path;
    },
  });
}

export const functions: FunctionTable = {
  dir: making('folder', (path) => mkdir(path, { mode: 0o700, recursive: false })),
  file: making('file', (path) => writeFile(path, '', { flag: 'wx', mode: 0o600 })),
};
