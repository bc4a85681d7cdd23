import { UnavailableError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { chooseProvider } from '../../plugin/providers.js';
import { fnmatch } from '../../value/glob.js';
import { Dict, dict } from '../../value/value.js';
import { type ToolResult, toolFailure } from '../command/tool.js';
import { statOf } from '../files/inspect.js';
import { loadDriver } from '../provider.js';
import { type GroupMembers, groupMembers } from './groups.js';
import { bestOf, fetchPackage, type InstallRequest, install } from './install.js';
import {
  type AvailableVersions,
  type Package,
  type PackageChoice,
  PackageError,
  type PackageManager,
} from './manager.js';
import type { PackageTarget, RepoOptions, UpgradeOptions } from './params.js';
import { PKG_PROVIDERS } from './registry.js';
import { meeting, type VersionComparison, type VersionRules } from './versions.js';

/** Each package's versions, oldest first. Only rpm installs several at once. */
export type PackageVersions = ReadonlyMap<string, readonly string[]>;

const NO_HOLDS = 'This package manager cannot hold packages.';

interface Reading {
  readonly stamp: string;
  readonly packages: readonly Package[];
  readonly byStatus: Map<Package['status'], PackageVersions>;
}

/** What one job knows: its last reading of the database, and whether it has refreshed the repositories' lists. */
export function jobKnowledge(): { reading?: Reading; refreshed?: boolean } {
  return {};
}

/** What the `pkg` states need of a provider. A tree's own may be unable to list its holds. */
export interface PackageProvider
  extends Omit<Packages, 'manager' | 'refreshAsUsual' | 'holds' | 'offers' | 'change' | 'forget'> {
  holds(): Promise<string[] | undefined>;
}

/** The built-in provider: the machine's packages, as one job sees them. A method that changes them gives the changes. */
export class Packages {
  readonly compare: VersionComparison;
  readonly notHeld: string;
  readonly #known: ReturnType<typeof jobKnowledge>;

  private constructor(
    readonly ctx: Context,
    readonly manager: PackageManager,
  ) {
    this.compare = manager.compare;
    this.notHeld = manager.notHeld;
    this.#known = ctx.memo.of(jobKnowledge);
  }

  static async of(ctx: Context): Promise<Packages> {
    return new Packages(ctx, await loadDriver(PKG_PROVIDERS, ctx));
  }

  /** Whether a built-in provider can serve the states here. */
  static suit({ grains, catalog }: Context): boolean {
    return chooseProvider(PKG_PROVIDERS, grains, catalog.providers.named) !== undefined;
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

  /** The result has the installed versions of at least these packages. */
  versionsOf(_names: readonly string[]): Promise<PackageVersions> {
    return this.versions();
  }

  /** The result is undefined where a tree's own provider cannot read package files. */
  async versionInFile(source: string, request: InstallRequest): Promise<string | undefined> {
    return (await fetchPackage(this, source, request)).version;
  }

  async holds(full = false): Promise<string[]> {
    if (!this.manager.holds) throw new UnavailableError(NO_HOLDS);
    return this.manager.holds(this.ctx, (await this.#read()).packages, full);
  }

  /** The result is a tree's own record of each package, and so is empty here. */
  async setHolds(names: readonly string[], held: boolean): Promise<Dict> {
    if (names.length === 0) return new Dict();
    if (!this.manager.setHolds) throw new UnavailableError(NO_HOLDS);
    await this.manager.setHolds(this.ctx, names, held);
    this.forget();
    return new Dict();
  }

  async isProvided(name: string): Promise<boolean> {
    const installed = (await this.#read()).packages.filter(({ status }) => status !== 'removed');
    return this.manager.isProvided(this.ctx, name, installed);
  }

  /** The name as the database lists it. */
  normalized(name: string): string {
    const { archSeparator } = this.manager;
    if (archSeparator === undefined) return name;
    const own = [this.ctx.grains.get('osarch'), 'noarch', 'all', 'any'].map((arch) => archSeparator + arch);
    return name.slice(0, name.length - (own.find((suffix) => name.endsWith(suffix))?.length ?? 0));
  }

  /** A state's `refresh`: always, never, or by default only for the first state of the run that needs it. */
  async refresh(wanted: boolean | null, options: RepoOptions): Promise<void> {
    if (!(wanted ?? !this.#known.refreshed)) return;
    await this.manager.refresh(this.ctx, options);
    this.#known.refreshed = true;
  }

  /** The `refresh` of a function that, with most package managers, refreshes by default. */
  async refreshAsUsual(wanted: boolean | null, options: RepoOptions): Promise<void> {
    if (wanted ?? !this.manager.refreshesOnlyIfAsked) await this.manager.refresh(this.ctx, options);
  }

  /** What the repositories have, under the names as they were given. */
  async offers(names: readonly string[], options: RepoOptions): Promise<Map<string, AvailableVersions | undefined>> {
    if (names.length === 0) return new Map();
    const normal = names.map((name) => this.normalized(name));
    const offers = await this.manager.offers(this.ctx, normal, options);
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

  /** The version that installing each target would bring: '' if that cannot be told, and none if it is not on offer. */
  async installable(
    targets: readonly PackageTarget[],
    request: InstallRequest,
  ): Promise<Map<string, string | undefined>> {
    const names = targets.map(({ name }) => name);
    const offers = await this.offers(names, request);
    const best = new Map<string, string | undefined>();
    for (const { name, version } of targets)
      best.set(name, await bestOf(offers.get(name), version, this.compare, request));
    return best;
  }

  /** What `upgrade` would change. A package that is upgraded by name may bring in others, as with `dist_upgrade`. */
  upgrades(options: UpgradeOptions, byName: boolean): Promise<Map<string, string>> {
    const { ctx, manager } = this;
    if (options.dist_upgrade && !byName && manager.distUpgrades) return manager.distUpgrades(ctx, options);
    return manager.upgrades(ctx, { ...options, dist_upgrade: options.dist_upgrade || byName });
  }

  groupMembers(name: string, options: RepoOptions): Promise<GroupMembers> {
    return groupMembers(this, name, options);
  }

  install(targets: readonly PackageTarget[], request: InstallRequest): Promise<Dict> {
    return install(this, targets, request);
  }

  /** Installs targets whose version, if they have one, is the newest. */
  installNewest(targets: readonly PackageTarget[], request: InstallRequest): Promise<Dict> {
    return this.install(targets, request);
  }

  /** For a purge with apt, the changes list installed packages and leftover config files apart. */
  async remove(selections: readonly PackageChoice[], purge: boolean): Promise<Dict> {
    if (selections.length === 0) return new Dict();
    const leftovers = await this.versions('removed');
    const installed = await this.change('removing', () => this.manager.remove(this.ctx, selections, purge));
    if (!purge || !this.manager.keepsConfig) return installed;
    return dict({ removed: differences(leftovers, await this.versions('removed')), installed });
  }

  /** No names means every package. */
  upgrade(names: readonly string[], options: UpgradeOptions): Promise<Dict> {
    const downloadonly = options.downloadonly || options.download_only;
    return this.change('upgrading', () => this.manager.upgrade(this.ctx, names, { ...options, downloadonly }));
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

function differences(before: PackageVersions, after: PackageVersions): Dict {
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

/** What is there of the targets: installed packages and, for a purge, the config files of removed ones. */
export async function removable(
  packages: PackageProvider,
  targets: readonly PackageTarget[],
  purge: boolean,
  rules: VersionRules,
): Promise<PackageChoice[]> {
  const listed = new Map([...(purge ? await packages.versions('removed') : []), ...(await packages.versions())]);
  const found: PackageChoice[] = [];
  for (const { name: pattern, version: wanted } of targets) {
    for (const name of expandName(packages.normalized(pattern), listed)) {
      const have = listed.get(name);
      const versions = have && (wanted === null ? [null] : await meeting(have, wanted, packages.compare, rules));
      found.push(...(versions ?? []).map((version) => ({ name, version })));
    }
  }
  return found;
}
