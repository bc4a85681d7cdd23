import { chmodSync, chownSync } from 'node:fs';
import { join } from 'node:path';
import { writeAtomic } from '../../core/atomic-write.js';
import { withTemporaryFolder } from '../../core/temporary-folder.js';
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
  return withTemporaryFolder('copies', async (folder) => {
    const paths: string[] = [];
    for (const [at, file] of files.entries()) {
      const isServed = file.startsWith('salt://');
      const path = isServed ? join(folder, String(at)) : expandHome(file);
      paths.push(path);
      if (!isServed) continue;
      await writeAtomic(path, readWhole(await new Source(ctx, file, saltenv).read()), { mode: 0o600 });
      if (login) chownSync(path, login.identity.user.uid, -1);
    }
    // The folder stays ours, so that the user can put nothing in it.
    chmodSync(folder, 0o711);
    return use(paths);
  });
}
