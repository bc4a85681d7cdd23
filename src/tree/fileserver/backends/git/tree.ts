import { readFile } from 'node:fs/promises';
import { posix } from 'node:path';
import { compareText } from '../../../../value/compare.js';
import type { Listing } from '../listing.js';
import type { FoundFile } from '../roots.js';
import type { Blob, Blobs } from './blobs.js';
import type { RemoteMount } from './remotes.js';
import type { Repository } from './repository.js';

const MOST_LINKS = 40;
const LONGEST_PATH = 4096;

/** The files of one commit. Links are followed within the commit, so none can lead to a file of this machine. */
export class Tree {
  readonly #files = new Map<string, Blob>();
  readonly #folders = new Set<string>();
  readonly #links = new Map<string, string>();

  private constructor(private readonly blobs: Blobs) {}

  static async read(repository: Repository, blobs: Blobs, commit: string): Promise<Tree> {
    const tree = new Tree(blobs);
    const links = new Map<string, Blob>();
    for (const line of (await repository.run(['ls-tree', '-r', '-t', '-l', '-z', commit])).split('\0')) {
      const [, bits, kind, id = '', size, path = ''] = /^(\d+) (\w+) (\w+) +(\S+)\t(.*)$/s.exec(line) ?? [];
      // Git itself never writes such names, but a repository can be made to hold them.
      if (/(?:^|\/)\.{0,2}(?:\/|$)/.test(path)) continue;
      if (kind === 'tree') tree.#folders.add(path);
      if (kind !== 'blob') continue;
      if (bits !== '120000') tree.#files.set(path, { id, size: Number(size), mode: bits === '100755' ? '755' : '644' });
      else if (Number(size) <= LONGEST_PATH) links.set(path, { id, size: Number(size), mode: 'link' });
    }
    for (const [path, link] of links) {
      tree.#links.set(path, await readFile((await blobs.open(link, () => links.values())).path, 'utf8'));
    }
    return tree;
  }

  get size(): number {
    return this.#files.size + this.#folders.size + this.#links.size;
  }

  async find({ root, mountpoint }: RemoteMount, path: string): Promise<FoundFile | undefined> {
    if (path.length > LONGEST_PATH || path.startsWith('/')) return undefined;
    const inside = below(mountpoint, posix.normalize(path));
    if (inside === undefined || inside.split('/')[0] === '..') return undefined;
    const blob = this.#fileAt(posix.join(root, inside));
    const companions = (): Blob[] => [...this.#files].flatMap(([name, file]) => (below(root, name) ? [file] : []));
    return blob && this.blobs.open(blob, companions);
  }

  listing({ root, mountpoint }: RemoteMount, prefix: string): Listing {
    const start = prefix.replace(/^\/+|\/+$/g, '');
    const served = (paths: Iterable<string>): (readonly [shown: string, path: string])[] =>
      [...paths].flatMap((path) => {
        const inside = below(root, path);
        const shown = inside && (mountpoint ? `${mountpoint}/${inside}` : inside);
        return shown?.startsWith(start) ? [[shown, path] as const] : [];
      });
    const links = served(this.#links.keys());
    const files = [...served(this.#files.keys()), ...links.filter(([, path]) => this.#fileAt(path))];
    const steps = mountpoint !== '' && (root === '' || this.#folders.has(root)) ? mountpoint.split('/') : [];
    const mounts = steps.map((_, last) => steps.slice(0, last + 1).join('/')).filter((dir) => dir.startsWith(start));
    return {
      files: files.map(([shown]) => shown).sort(compareText),
      dirs: [...mounts, ...served(this.#folders).map(([shown]) => shown)].sort(compareText),
      emptyDirs: [],
      symlinks: new Map(links.map(([shown, path]) => [shown, this.#links.get(path) ?? ''])),
    };
  }

  #fileAt(path: string): Blob | undefined {
    const [reached, ahead]: [string[], string[]] = [[], path.split('/').reverse()];
    let followed = 0;
    for (let part = ahead.pop(); part !== undefined; part = ahead.pop()) {
      if (part === '' || part === '.') continue;
      if (part === '..') {
        if (reached.pop() === undefined) return undefined;
        continue;
      }
      const here = [...reached, part].join('/');
      const target = this.#links.get(here);
      if (target === undefined) {
        if (!this.#folders.has(here)) return ahead.length === 0 ? this.#files.get(here) : undefined;
        reached.push(part);
      } else if (target.startsWith('/') || ++followed > MOST_LINKS) return undefined;
      else ahead.push(...target.split('/').reverse());
    }
    return undefined;
  }
}

/** The rest of a path that lies in the folder. */
function below(folder: string, path: string): string | undefined {
  if (folder === '') return path;
  return path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : undefined;
}
