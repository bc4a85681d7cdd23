import { chmodSync, chownSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Context } from '../../plugin/context.js';
import type { UserLogin } from '../command/tool.js';
import { expandHome } from './arguments.js';
import { readWhole } from './content.js';
import { Source } from './sources.js';

/** `use` gets a path for each file. A file from `salt://` is a copy that only this login can read, until `use` ends. */
export async function withPrivateCopies<T>(
  ctx: Context,
  files: readonly string[],
  { saltenv, login }: { readonly saltenv: string; readonly login: UserLogin | undefined },
  use: (paths: string[]) => Promise<T>,
): Promise<T> {
  if (!files.some((file) => file.startsWith('salt://'))) return use(files.map(expandHome));
  const folder = mkdtempSync(join(tmpdir(), 'saltpan-'));
  const handOver = (path: string): void => login && chownSync(path, login.identity.user.uid, -1);
  try {
    const paths: string[] = [];
    for (const [at, file] of files.entries()) {
      const copy = file.startsWith('salt://') ? join(folder, String(at)) : undefined;
      paths.push(copy ?? expandHome(file));
      if (!copy) continue;
      writeFileSync(copy, readWhole(await new Source(ctx, file, saltenv).read()), { mode: 0o600, flag: 'wx' });
      handOver(copy);
    }
    // The folder stays ours, so that the user can put nothing in it.
    chmodSync(folder, 0o711);
    return await use(paths);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
