import { statSync } from 'node:fs';
import { chmod, mkdir, readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { temporaryBeside } from '../../../../core/atomic-write.js';
import { removeAbandoned } from '../../../../core/temporary-files.js';
import type { FoundFile } from '../roots.js';
import type { Repository } from './repository.js';

export interface Blob {
  readonly id: string;
  readonly size: number;
  readonly mode: '644' | '755' | 'link';
}

/** Files' contents on disk, each named by its hash. No name or link from a repository ever reaches the file system. */
export class Blobs {
  readonly #folder: string;
  #unpacking: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly home: string,
    private readonly repository: Repository,
  ) {
    this.#folder = join(home, 'files');
  }

  /** If the file has to be unpacked, so are those that `companions` lists, which costs hardly more. */
  async open(blob: Blob, companions: () => Iterable<Blob>): Promise<FoundFile> {
    const found = this.#whole(blob);
    if (found) return found;
    const turn = this.#unpacking.then(() => (this.#whole(blob) ? undefined : this.#unpack(blob, companions())));
    this.#unpacking = turn.catch(() => {});
    await turn;
    const path = join(this.#folder, nameOf(blob));
    return { path, stats: statSync(path) };
  }

  /** Removes every file that none of these commits has, and what a process that was killed left behind. */
  async keepOnly(commits: readonly string[], signal: AbortSignal): Promise<void> {
    await mkdir(this.#folder, { recursive: true });
    const args = ['rev-list', '--objects', '--no-object-names', '--no-walk', '--ignore-missing', '--stdin'];
    const kept = new Set((await this.repository.run(args, { stdin: lines(commits), signal })).split('\n'));
    for (const name of await readdir(this.#folder)) {
      if (!kept.has(name.slice(0, name.indexOf('.')))) await rm(join(this.#folder, name), { force: true });
    }
    removeAbandoned(this.home);
  }

  /** A power cut can leave a file short. */
  #whole(blob: Blob): FoundFile | undefined {
    const path = join(this.#folder, nameOf(blob));
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats?.size === blob.size ? { path, stats } : undefined;
  }

  async #unpack(needed: Blob, companions: Iterable<Blob>): Promise<void> {
    await mkdir(this.#folder, { recursive: true });
    const present = new Set(await readdir(this.#folder));
    const missing = [needed, ...[...companions].filter((blob) => !present.has(nameOf(blob)))];
    const wanted = new Map(missing.map((blob) => [nameOf(blob), blob]));
    const draft = temporaryBeside(this.#folder);
    await mkdir(draft);
    try {
      const env = { GIT_INDEX_FILE: join(draft, 'index'), GIT_WORK_TREE: draft };
      const stdin = lines(Array.from(wanted, ([name, { id }]) => `100644 ${id}\t${name}`));
      await this.repository.run(['update-index', '--index-info'], { env, stdin });
      await this.repository.run(['checkout-index', '--all'], { env });
      for (const [name, { mode }] of wanted) {
        await chmod(join(draft, name), mode === '755' ? 0o755 : 0o644);
        await rename(join(draft, name), join(this.#folder, name));
      }
    } finally {
      await rm(draft, { recursive: true, force: true });
    }
  }
}

function nameOf({ id, mode }: Blob): string {
  return `${id}.${mode}`;
}

function lines(items: readonly string[]): string {
  return items.map((item) => `${item}\n`).join('');
}
