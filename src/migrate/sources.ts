import { existsSync, readdirSync, statSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { expandGlob, unlessMissing } from '../config/expand-glob.js';
import type { Opts } from '../config/opts.js';
import { isWithin } from '../core/confine.js';
import { ConfigError } from '../core/errors.js';
import { mirrorOf } from '../tree/fileserver/backends/git/mirror.js';
import { allPillarRemotes, fileRemotes, type Remote } from '../tree/fileserver/backends/git/remotes.js';
import { Roots } from '../tree/fileserver/backends/roots.js';
import type { FileHost, FileSource } from '../tree/fileserver/backends/source.js';
import { openFileServer, usesGitfs } from '../tree/fileserver/server.js';
import { fnmatch } from '../value/glob.js';
import { str } from '../value/repr.js';
import { Dict } from '../value/value.js';
import type { CheckedConfig } from './config.js';
import { blocker, unjudged } from './findings.js';
import { readText, type TreeFile } from './tree-file.js';

const MASTERS_MODULE = /^_(?:runners|pillar|tops)\//;
const ORCHESTRATES = /^ +salt\.(?:state|function|runner|wheel|wait_for_event|parallel_runners)\b/m;

/** Lists the modules that a minion has synced, by their names in the tree. They are all that it has of its master's. */
export function syncedModules(opts: Opts): TreeFile[] {
  const folder = opts.get('extension_modules');
  return (unlessMissing(() => readdirSync(folder, { recursive: true, encoding: 'utf8' })) ?? []).flatMap((name) => {
    const path = join(folder, name);
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats?.isFile() ? [{ name: `_${name}`, path, shown: path, size: stats.size }] : [];
  });
}

/** Finds the files of one config's trees, as a list for each environment. Git remotes are fetched into `cachedir`. */
export class TreeSources {
  constructor(
    private readonly host: FileHost,
    private readonly noteOption: CheckedConfig['noteOption'],
  ) {}

  /** Of the branches and tags in git, only those with a stated purpose are read. */
  async states(alsoWanted: readonly string[]): Promise<TreeFile[][]> {
    const { opts } = this.host;
    const remotes = usesGitfs(opts) ? await this.#remotes(fileRemotes, 'gitfs_remotes') : [];
    for (const remote of remotes) await this.#fetch(remote, 'gitfs_remotes');
    const roots = new Roots(opts, 'file_roots');
    const server = remotes.length > 0 ? openFileServer(this.host) : roots;
    const mapped = remotes.flatMap(({ saltenvs }) => [...saltenvs.keys()]);
    const wanted = ['base', ...roots.envs(), ...mapped, ...alsoWanted];
    const all = await server.envs();
    const others = all.filter((saltenv) => !wanted.includes(saltenv)).length;
    if (others > 0) {
      const message = `Branches and tags that were not read: ${others}. Name those that minions use with saltenvs=.`;
      await this.noteOption(unjudged('file', message), 'gitfs_remotes');
    }
    for (const missing of alsoWanted.filter((saltenv) => !all.includes(saltenv))) {
      await this.noteOption(unjudged('file', `There is no environment '${missing}'.`), 'gitfs_remotes');
    }
    const environments: TreeFile[][] = [];
    for (const saltenv of all.filter((one) => wanted.includes(one))) {
      environments.push(await this.#filesOf(server, saltenv, (name) => `salt://${name}?saltenv=${saltenv}`));
    }
    return environments;
  }

  async pillar(withGit: boolean): Promise<TreeFile[][]> {
    const roots = new Roots(this.host.opts, 'pillar_roots');
    const environments: TreeFile[][] = [];
    for (const saltenv of roots.envs()) environments.push(await this.#filesOf(roots, saltenv, String));
    for (const remote of withGit ? await this.#remotes(allPillarRemotes, 'ext_pillar') : []) {
      if (!(await this.#fetch(remote, 'ext_pillar'))) continue;
      const mirror = mirrorOf(this.host, remote.origin);
      const { branch, allSaltenvs, base, fallback, refTypes } = remote;
      const [refs, ref] = [await mirror.refs(this.host), branch === '__env__' ? allSaltenvs || base : branch];
      const tree = refs && ((await mirror.tree(refs, ref, refTypes)) ?? (await mirror.tree(refs, fallback, refTypes)));
      if (!tree) {
        await this.noteOption(unjudged('file', `The remote ${remote.id} has no branch or tag '${ref}'.`), 'ext_pillar');
        continue;
      }
      const source = {
        listing: async () => tree.listing(remote, ''),
        find: (_: string, name: string) => tree.find(remote, name),
      };
      environments.push(await this.#filesOf(source, '', (name) => `${remote.id} ${name}`));
    }
    return environments;
  }

  /** The files that the `reactor` option names by their paths on this machine. */
  reactors(): TreeFile[] {
    return this.#reactorLocations()
      .filter((path) => isAbsolute(path))
      .flatMap(expandGlob)
      .filter((path) => existsSync(path))
      .map((path) => ({ name: path, path, shown: path, size: statSync(path).size }));
  }

  /** Picks out the master's own modules, its reactors, and the files that hold a step of an orchestration. */
  runByMaster(files: readonly TreeFile[]): TreeFile[] {
    const reactors = this.#reactorLocations().map((location) => location.replace(/\?.*/, ''));
    return files.filter(
      (file) =>
        MASTERS_MODULE.test(file.name) ||
        reactors.some((glob) => fnmatch(file.path, glob) || fnmatch(`salt://${file.name}`, glob)) ||
        (file.name.endsWith('.sls') && ORCHESTRATES.test(readText(file, () => {}) ?? '')),
    );
  }

  #reactorLocations(): string[] {
    const routes = [this.host.opts.data.get('reactor') ?? []].flat();
    return routes.flatMap((route) => (route instanceof Dict ? [...route.values()].flat().map(str) : []));
  }

  async #remotes<R>(read: (opts: Opts) => R[], option: string): Promise<R[]> {
    try {
      return read(this.host.opts);
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      await this.noteOption(blocker('option', error.message), option);
      return [];
    }
  }

  async #fetch({ origin, id }: Remote, option: string): Promise<boolean> {
    const fetched = (await mirrorOf(this.host, origin).update(this.host)) !== 'failed';
    if (!fetched) await this.noteOption(unjudged('file', `The remote ${id} could not be fetched.`), option);
    return fetched;
  }

  async #filesOf(
    source: Pick<FileSource, 'listing' | 'find'>,
    saltenv: string,
    nameInGit: (name: string) => string,
  ): Promise<TreeFile[]> {
    const files: TreeFile[] = [];
    for (const name of (await source.listing(saltenv)).files) {
      const found = /(?:^|\/)\.(?:git|hg|svn)\//.test(name) ? undefined : await source.find(saltenv, name);
      if (!found) continue;
      const shown = isWithin(this.host.opts.get('cachedir'), found.path) ? nameInGit(name) : found.path;
      files.push({ name, path: found.path, shown, size: found.stats.size });
    }
    return files;
  }
}
