import { type FSWatcher, readFileSync, statSync, watch } from 'node:fs';
import { mkdir, readdir, rename, unlink } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { writeAtomic } from '../../core/atomic-write.js';
import { errorCode } from '../../core/errors.js';
import { explainFileError } from '../../core/own-files.js';
import { checkedId, isMinionId, KEY_FOLDERS, type KeyState, type KeyStore } from '../key-store.js';
import { StoreError } from '../store-error.js';
import { keyDigestOf } from '../tables/key-history.js';

/** The kernel's reports can be lost, and there are none for a network file system, so the folder is also listed. */
const RELIST_MS = 5000;

/** Keys in Salt's own layout: a folder of `pki_dir` for each state, holding a PEM file for each ID. */
export class KeyFiles implements KeyStore {
  constructor(private readonly pkiDir: string) {}

  async createFolders(): Promise<void> {
    await mkdir(join(this.pkiDir, '..'), { recursive: true });
    await mkdir(this.pkiDir, { recursive: true, mode: 0o700 });
    for (const folder of [...Object.values(KEY_FOLDERS), 'minions_autosign']) {
      await mkdir(join(this.pkiDir, folder), { recursive: true, mode: 0o755 });
    }
  }

  async ids(state: KeyState): Promise<string[]> {
    const entries = await readdir(this.#folder(state), { withFileTypes: true }).catch(ifAbsent([]));
    return entries.filter((entry) => !entry.isDirectory() && isMinionId(entry.name)).map((entry) => entry.name);
  }

  async read(state: KeyState, id: string): Promise<string | undefined> {
    const path = this.#file(state, id);
    // Every sign-in reads several of these small files. Going through libuv's pool would cost more than the RSA does.
    try {
      return statSync(path, { throwIfNoEntry: false })?.isFile() ? readFileSync(path, 'utf8') : undefined;
    } catch (error) {
      if (errorCode(error) === 'ENOENT') return undefined;
      throw new StoreError(`Cannot read the key ${path}: ${explainFileError(path, error)}`, { cause: error });
    }
  }

  async write(state: KeyState, id: string, pem: string, finish?: () => Promise<void>): Promise<void> {
    // The owner of `pki_dir` must be able to read a key that root put there.
    const owner = process.getuid?.() === 0 ? statSync(this.pkiDir) : undefined;
    await writeAtomic(this.#file(state, id), pem, { mode: 0o644, owner: owner?.uid ? owner : undefined, finish });
  }

  /** Only one master uses a folder. */
  async writeFirst(state: KeyState, id: string, pem: string): Promise<boolean> {
    await this.write(state, id, pem);
    return true;
  }

  /** The old key is looked at last, as `salt-key` may delete it while the new one is flushed. */
  async replace(id: string, former: string, pem: string): Promise<boolean> {
    const changed = new StoreError(`The key of ${id} has changed.`);
    try {
      await this.write('accepted', id, pem, async () => {
        if (keyDigestOf((await this.read('accepted', id)) ?? '') !== keyDigestOf(former)) throw changed;
      });
      return true;
    } catch (error) {
      if (error === changed) return false;
      throw error;
    }
  }

  async move(id: string, from: KeyState, to: KeyState): Promise<boolean> {
    return rename(this.#file(from, id), this.#file(to, id)).then(() => true, ifAbsent(false));
  }

  async remove(state: KeyState, id: string): Promise<boolean> {
    return unlink(this.#file(state, id)).then(() => true, ifAbsent(false));
  }

  async watchAccepted(changed: (id?: string) => void, signal: AbortSignal): Promise<void> {
    let watcher: FSWatcher | undefined;
    try {
      for (;;) {
        // Watching afresh each time follows a folder that was replaced.
        const previous = watcher;
        watcher = this.#watch(changed);
        previous?.close();
        changed();
        await sleep(RELIST_MS, undefined, { signal });
      }
    } finally {
      watcher?.close();
    }
  }

  #watch(changed: (id?: string) => void): FSWatcher | undefined {
    try {
      return watch(this.#folder('accepted'), (_kind, name) => {
        if (name === null || name === KEY_FOLDERS.accepted) changed();
        if (name !== null && isMinionId(name)) changed(name);
      }).on('error', () => changed());
    } catch {
      // The folder is gone, or the kernel has no watches left. Listing it still finds deleted keys.
      return undefined;
    }
  }

  #folder(state: KeyState): string {
    return join(this.pkiDir, KEY_FOLDERS[state]);
  }

  #file(state: KeyState, id: string): string {
    return join(this.#folder(state), checkedId(id));
  }
}

function ifAbsent<T>(answer: T): (error: unknown) => T {
  return (error) => {
    if (errorCode(error) === 'ENOENT') return answer;
    throw error;
  };
}
