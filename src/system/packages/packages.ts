import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { chooseProvider } from '../../plugin/providers.js';
import { fnmatch } from '../../value/glob.js';
import { Dict, dict } from '../../value/value.js';
import { type ToolResult, toolFailure } from '../command/tool.js';
import { statOf } from '../files/inspect.js';
import { loadDriver } from '../provider.js';
import type { AvailableVersions, Package, PackageManager } from './manager.js';
import type { RepoOptions } from './params.js';
import { PKG_PROVIDERS } from './registry.js';

/** Each package's versions, oldest first. Only rpm installs several at once. */
export type PackageVersions = ReadonlyMap<string, readonly string[]>;

/** The package manager failed, perhaps after changing something. */
export class PackageError extends CommandError {
  override name = 'PackageError';

  constructor(
    doing: string,
    reason: string,
    readonly changes: Dict,
  ) {
    const errors = `errors:\n    - ${reason.replaceAll('\n', '\n      ')}`;
    super(`Problem encountered ${doing} package(s). Additional info follows:\n\n${errors}`);
  }
}

interface Reading {
  readonly stamp: string;
  readonly packages: readonly Package[];
  readonly byStatus: Map<Package['status'], PackageVersions>;
}

/** What one job knows: its last reading of the database, and whether it has refreshed the repositories' lists. */
export function jobKnowledge(): { reading?: Reading; refreshed?: boolean } {
  return {};
}

/** The machine's packages, as one job sees them. */
export class Packages {
  readonly #known: ReturnType<typeof jobKnowledge>;

  private constructor(
    readonly ctx: Context,
    readonly manager: PackageManager,
  ) {
    this.#known = ctx.memo.of(jobKnowledge);
  }

  static async of(ctx: Context): Promise<Packages> {
    return new Packages(ctx, await loadDriver(PKG_PROVIDERS, ctx));
  }

  /** Whether a built-in provider can serve the states here. */
  static suit({ grains, catalog }: Context): boolean {
    const provider = chooseProvider(PKG_PROVIDERS, grains, catalog.providers.named);
    return provider !== undefined && !provider.only;
  }

  /** `installed` includes those that are marked for purging. */
  async versions(wanted: Package['status'] = 'installed'): Promise<PackageVersions> {
    const { packages, byStatus } = await this.#read();
    const known = byStatus.get(wanted);
    if (known) return known;
    const versions = new Map<string, string[]>();
    for (const { name, version, status } of packages) {
      if (status !== wanted && (wanted !== 'installed' || status === 'removed')) continue;
      versions.set(name, [...new Set([...(versions.get(name) ?? []), version])].sort(this.manager.compare));
    }
    byStatus.set(wanted, versions);
    return versions;
  }

  async holds(full = false): Promise<string[]> {
    return this.manager.holds(this.ctx, (await this.#read()).packages, full);
  }

  async setHolds(names: readonly string[], held: boolean): Promise<void> {
    if (names.length === 0) return;
    await this.manager.setHolds(this.ctx, names, held);
    this.forget();
  }

  async isProvided(name: string): Promise<boolean> {
    const installed = (await this.#read()).packages.filter(({ status }) => status !== 'removed');
    return this.manager.isProvided(this.ctx, name, installed);
  }

  /** The name as the database lists it. */
  normalized(name: string): string {
    const own = [this.ctx.grains.get('osarch'), 'noarch', 'all', 'any'].map(
      (arch) => this.manager.archSeparator + arch,
    );
    return name.slice(0, name.length - (own.find((suffix) => name.endsWith(suffix))?.length ?? 0));
  }

  /** A state's `refresh`: always, never, or by default only for the first state of the run that needs it. */
  async refresh(wanted: boolean | null, options: RepoOptions): Promise<void> {
    if (!(wanted ?? !this.#known.refreshed)) return;
    await this.manager.refresh(this.ctx, options);
    this.#known.refreshed = true;
  }

  /** What the repositories have, under the names as they were given. */
  async offers(names: readonly string[], options: RepoOptions): Promise<Map<string, AvailableVersions | undefined>> {
    if (names.length === 0) return new Map();
    const offers = await this.manager.offers(
      this.ctx,
      names.map((name) => this.normalized(name)),
      options,
    );
    return new Map(names.map((name) => [name, offers.get(this.normalized(name))]));
  }

  /** The version that installing each name would bring, or '' if there is none or it is no newer. */
  async newer(
    names: readonly string[],
    options: RepoOptions & { show_installed?: boolean },
  ): Promise<Map<string, string>> {
    const offers = await this.offers(names, options);
    const installed = await this.versions();
    return new Map(
      names.map((name) => {
        const candidate = offers.get(name)?.candidate ?? '';
        const current = options.show_installed ? undefined : installed.get(this.normalized(name))?.at(-1);
        return [name, current === undefined || this.manager.compare(candidate, current) > 0 ? candidate : ''];
      }),
    );
  }

  /** Runs the package manager, and gives the old and new version of every package that changed. */
  async change(doing: string, run: () => Promise<ToolResult>): Promise<Dict> {
    const before = await this.versions();
    const result = await run().finally(() => this.forget());
    const changes = differences(before, await this.versions());
    if (result.retcode !== 0) throw new PackageError(doing, reasonOf(result), changes);
    return changes;
  }

  forget(): void {
    this.#known.reading = undefined;
  }

  /** Asks the database again only if its files have changed, whoever changed them. */
  async #read(): Promise<Reading> {
    const stamp = this.manager.databaseFiles
      .map((path) => statOf(path))
      .map((stats) => (stats?.size ? `${stats.ino} ${stats.size} ${stats.mtimeMs}` : ''))
      .join();
    if (this.#known.reading?.stamp === stamp) return this.#known.reading;
    const reading = { stamp, packages: await this.manager.read(this.ctx), byStatus: new Map() };
    this.#known.reading = reading;
    return reading;
  }
}

/** Makes the next state that installs something refresh first. */
export function reposChanged(ctx: Context): void {
  ctx.memo.of(jobKnowledge).refreshed = false;
}

/** apt explains a conflict or a failed script on standard output, and only sums it up on standard error. */
function reasonOf(result: ToolResult): string {
  const unmet = /^The following packages have unmet dependencies:.*/ms.exec(result.stdout)?.[0];
  const failedScript = result.stdout.replaceAll('\r', '').match(/(?:^.*\n){0,5}^dpkg: error .*(?:\n .*)*/m)?.[0];
  return [unmet ?? failedScript, toolFailure('The package manager', result).message].filter(Boolean).join('\n');
}

export function differences(before: PackageVersions, after: PackageVersions): Dict {
  const changes = new Dict();
  for (const name of new Set([...after.keys(), ...before.keys()])) {
    const [old = '', now = ''] = [before.get(name)?.join(), after.get(name)?.join()];
    if (old !== now) changes.set(name, dict({ old, new: now }));
  }
  return changes;
}

/** The listed packages that a name with `*` stands for; any other name stands for itself. */
export function expandName(name: string, listed: PackageVersions): string[] {
  return name.includes('*') ? [...listed.keys()].filter((other) => fnmatch(other, name)) : [name];
}
