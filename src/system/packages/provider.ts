import type { Context } from '../../plugin/context.js';
import type { Dict } from '../../value/value.js';
import { type GroupMembers, groupMembers } from './groups.js';
import { bestOf, fetchPackage, type InstallRequest, install } from './install.js';
import type { Package, PackageChoice } from './manager.js';
import type { Packages, PackageVersions } from './packages.js';
import type { RepoOptions, Target, UpgradeOptions } from './params.js';
import { remove } from './remove.js';
import type { VersionComparison } from './versions.js';

/** What the `pkg` states need of a provider. Each method that changes packages gives the changes. */
export interface PackageProvider {
  readonly ctx: Context;
  readonly compare: VersionComparison;
  /** How changes show a package that is not held. */
  readonly notHeld: string;
  normalized(name: string): string;
  versions(status?: Package['status']): Promise<PackageVersions>;
  /** The installed versions of at least these packages. */
  versionsOf(names: readonly string[]): Promise<PackageVersions>;
  isProvided(name: string): Promise<boolean>;
  /** The version in a package file, if the provider can read one. */
  versionInFile(source: string, request: InstallRequest): Promise<string | undefined>;
  refresh(wanted: boolean | null, options: RepoOptions): Promise<void>;
  newer(names: readonly string[], options: RepoOptions): Promise<Map<string, string>>;
  /** The version that installing each target would bring: '' if that cannot be told, and none if it is not on offer. */
  installable(targets: readonly Target[], request: InstallRequest): Promise<Map<string, string | undefined>>;
  upgrades(options: UpgradeOptions): Promise<Map<string, string>>;
  groupMembers(name: string, options: RepoOptions): Promise<GroupMembers>;
  /** The held packages, if the provider can list them. */
  holds(): Promise<string[] | undefined>;
  /** A tree's own provider gives its record of each package. */
  setHolds(names: readonly string[], held: boolean): Promise<Dict | undefined>;
  install(targets: readonly Target[], request: InstallRequest): Promise<Dict>;
  /** Installs targets whose version, if they have one, is the newest. */
  installNewest(targets: readonly Target[], request: InstallRequest): Promise<Dict>;
  remove(selections: readonly PackageChoice[], purge: boolean): Promise<Dict>;
  /** No names means every package. */
  upgrade(names: readonly string[], options: UpgradeOptions): Promise<Dict>;
}

export function builtinProvider(packages: Packages): PackageProvider {
  const { ctx, manager } = packages;
  return {
    ctx,
    compare: manager.compare,
    notHeld: manager.notHeld,
    normalized: (name) => packages.normalized(name),
    versions: (status) => packages.versions(status),
    versionsOf: () => packages.versions(),
    isProvided: (name) => packages.isProvided(name),
    versionInFile: async (source, request) => (await fetchPackage(packages, source, request)).version,
    refresh: (wanted, options) => packages.refresh(wanted, options),
    newer: (names, options) => packages.newer(names, options),
    async installable(targets, request): Promise<Map<string, string | undefined>> {
      const offers = await packages.offers(
        targets.map(({ name }) => name),
        request,
      );
      const best = new Map<string, string | undefined>();
      for (const { name, version } of targets) {
        best.set(name, await bestOf(offers.get(name), version, manager.compare, request));
      }
      return best;
    },
    upgrades: (options) => manager.upgrades(ctx, options),
    groupMembers: (name, options) => groupMembers(packages, name, options),
    holds: () => packages.holds(),
    setHolds: (names, held) => packages.setHolds(names, held).then(() => undefined),
    install: (targets, request) => install(packages, targets, request),
    installNewest: (targets, request) => install(packages, targets, request),
    remove: (selections, purge) => remove(packages, selections, purge),
    upgrade(names, options): Promise<Dict> {
      const downloadonly = options.downloadonly || options.download_only;
      return packages.change('upgrading', () => manager.upgrade(ctx, names, { ...options, downloadonly }));
    },
  };
}
