import { chmodSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';

export type Tree = Record<string, string | Uint8Array>;

/** A folder that the caller removes. Other users may enter it, as they may enter /etc/salt. */
export function makeFolder() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'saltpan-')));
  chmodSync(folder, 0o755);
  return folder;
}

export function removeFolder(folder: string) {
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
}

/** Removes a folder of a running daemon. It starts again if the daemon has put a file back meanwhile. */
export function removeInUse(folder: string) {
  try {
    rmSync(folder, { recursive: true });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ENOTEMPTY') throw error;
    removeInUse(folder);
  }
}

/** A folder that lasts for the current test. */
export function tempFolder(tree: Tree = {}) {
  const folder = makeFolder();
  onTestFinished(() => removeFolder(folder));
  writeTree(folder, tree);
  return folder;
}

export function writeTree(root: string, tree: Tree) {
  mkdirSync(root, { recursive: true });
  for (const [name, content] of Object.entries(tree)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
}
