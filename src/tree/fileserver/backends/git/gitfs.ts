import { matchesExpression } from '../../../../value/expression-match.js';
import { emptyListing, type Listing } from '../listing.js';
import type { FoundFile } from '../roots.js';
import { type FileHost, type FileSource, layered } from '../source.js';
import { isCommitName, type Mirror, mirrorOf, type Refs } from './mirror.js';
import { type FileRemote, fileRemotes, type RemoteMount } from './remotes.js';
import type { Tree } from './tree.js';

/** The `gitfs` backend: the first of `gitfs_remotes` that has a file serves it. */
export function gitfs(host: FileHost): FileSource {
  const isListed = async (saltenv: string): Promise<boolean> => {
    for (const source of sources) if ((await source.envs()).includes(saltenv)) return true;
    return false;
  };
  const sources = fileRemotes(host.opts).map((remote) => new RemoteFiles(host, remote, isListed));
  return layered(sources);
}

/** One remote, with its branches and tags as environments. */
class RemoteFiles implements FileSource {
  readonly #mirror: Mirror;
  #pinned: Promise<Refs | undefined> | undefined;
  #listed: { readonly refs: Refs; readonly envs: string[] } | undefined;

  constructor(
    private readonly host: FileHost,
    private readonly remote: FileRemote,
    /** Whether any remote has the environment. */
    private readonly isListed: (saltenv: string) => Promise<boolean>,
  ) {
    this.#mirror = mirrorOf(host, remote.origin);
  }

  async envs(): Promise<string[]> {
    const refs = await this.#refs();
    if (!refs) return [];
    if (this.#listed?.refs !== refs) this.#listed = { refs, envs: await this.#envsOf(refs) };
    return this.#listed.envs;
  }

  async #envsOf(refs: Refs): Promise<string[]> {
    const { base, saltenvs, mapsRefs, refTypes } = this.remote;
    const mapped = new Map([...saltenvs].flatMap(([saltenv, { ref }]) => (ref ? [[saltenv, ref] as const] : [])));
    const taken = new Set([base, ...mapped.values()]);
    const names = refTypes.flatMap((type) => (type === 'sha' ? [] : [...refs[type].keys()]));
    const hasBase = names.includes(base) || (await this.#mirror.tree(refs, base, refTypes)) !== undefined;
    const envs = [...(hasBase ? ['base'] : []), ...mapped.keys(), ...names.filter((n) => mapsRefs && !taken.has(n))];
    return envs.filter((saltenv) => this.#exposes(saltenv)).sort();
  }

  async listing(saltenv: string, prefix = ''): Promise<Listing> {
    const listing = (await this.#tree(saltenv))?.listing(this.#mount(saltenv), prefix);
    return listing ?? emptyListing();
  }

  async find(saltenv: string, path: string): Promise<FoundFile | undefined> {
    return (await this.#tree(saltenv))?.find(this.#mount(saltenv), path);
  }

  /** A master serves the latest fetch. A masterless job keeps to the one that it began with. */
  #refs(): Promise<Refs | undefined> {
    if (this.host.opts.role === 'master') return this.#mirror.refs(this.host);
    this.#pinned ??= this.#mirror.refs(this.host);
    return this.#pinned;
  }

  async #tree(saltenv: string): Promise<Tree | undefined> {
    const { fallback, refTypes } = this.remote;
    const ref = this.#exposes(saltenv) ? this.#refOf(saltenv) : undefined;
    const refs = ref === undefined ? undefined : await this.#refs();
    if (ref === undefined || !refs) return undefined;
    if (!fallback && !isCommitName(saltenv) && !(await this.isListed(saltenv))) return undefined;
    return (await this.#mirror.tree(refs, ref, refTypes)) ?? this.#mirror.tree(refs, fallback, refTypes);
  }

  #refOf(saltenv: string): string | undefined {
    const { allSaltenvs, base, saltenvs, mapsRefs } = this.remote;
    if (allSaltenvs) return allSaltenvs;
    if (saltenv === 'base') return base;
    return saltenvs.get(saltenv)?.ref ?? (mapsRefs ? saltenv : undefined);
  }

  #mount(saltenv: string): RemoteMount {
    const { root, mountpoint, saltenvs } = this.remote;
    return { root, mountpoint, ...saltenvs.get(saltenv) };
  }

  #exposes(saltenv: string): boolean {
    const { whitelist, blacklist } = this.remote;
    const matches = (expression: string): boolean => matchesExpression(saltenv, expression);
    return !blacklist.some(matches) && (whitelist.length === 0 || whitelist.some(matches));
  }
}
