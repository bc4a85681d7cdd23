import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { Dict, Value } from '../../value/value.js';
import type { ToolResult } from '../command/tool.js';
import type { DetailsRequest } from './details.js';
import type { ChangeOptions, RepoOptions, UpgradeOptions } from './params.js';
import type { VersionOrder } from './versions.js';

export interface Package {
  /** The name includes the architecture where that is not the machine's own. */
  readonly name: string;
  readonly version: string;
  /** `removed` keeps only its config files; `purge_desired` is installed but marked for purging. */
  readonly status: 'installed' | 'removed' | 'purge_desired';
  /** These two are present where the database itself records them. */
  readonly held?: boolean;
  readonly provides?: readonly string[];
}

/** A package, at one exact version or at any. */
export interface PackageChoice {
  readonly name: string;
  readonly version: string | null;
  /** A package file to install in place of the repositories' copy. */
  readonly path?: string;
}

/** What the repositories have of one package. */
export interface AvailableVersions {
  /** The version that installing it would choose. */
  readonly candidate: string;
  /** The versions that the machine pins highest come first, and among those the newest. */
  readonly versions: readonly string[];
}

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

export interface RefreshOptions extends RepoOptions {
  readonly failhard?: boolean;
  readonly force?: boolean;
  readonly gpgautoimport?: boolean;
}

interface InstallOptions extends ChangeOptions {
  readonly sysupgrade: boolean;
  readonly reinstall: boolean;
  /** A version was asked for that is older than the installed one. */
  readonly downgrade: boolean;
}

/** The commands of one family of distributions. Callers have checked every name and version. */
export interface PackageManager {
  readonly compare: VersionOrder;
  /** One of these changes whenever anything changes the installed packages. */
  readonly databaseFiles: readonly string[];
  /** What comes between a name and an architecture, where a name can have one. */
  readonly archSeparator?: string;
  readonly fileSuffix: string;
  /** Whether naming a held package installs it even without `update_holds`. */
  readonly overridesHolds: boolean;
  /** How changes show a package that is not held. */
  readonly notHeld: string;
  /** Whether a removed package can leave config files behind. */
  readonly keepsConfig: boolean;
  /** Whether a function leaves the repositories' lists alone unless it is given `refresh`. */
  readonly refreshesOnlyIfAsked?: boolean;
  /** Where downloaded packages are kept. */
  readonly downloadFolders?: readonly string[];
  read(ctx: Context): Promise<Package[]>;
  /** Whether an installed package provides this name. */
  isProvided(ctx: Context, name: string, installed: readonly Package[]): Promise<boolean>;
  inspect(ctx: Context, path: string): Promise<Package>;
  /** Whether a key that the machine trusts has signed a package file. Absent where files bear no signature. */
  isSigned?(ctx: Context, path: string): Promise<boolean>;
  owner(ctx: Context, path: string): Promise<string>;
  /** The paths that an installed package has. */
  files(ctx: Context, name: string): Promise<string[]>;
  /** What the database records of installed packages, in the form of `pkg.info_installed`. */
  details?(ctx: Context, request: DetailsRequest): Promise<Dict>;
  /** A group's lists, by headings such as `default packages`, where there are groups. */
  groupLists?(ctx: Context, name: string, options: RepoOptions): Promise<Map<string, string[]>>;
  refresh(ctx: Context, options: RefreshOptions): Promise<Value>;
  offers(ctx: Context, names: readonly string[], options: RepoOptions): Promise<Map<string, AvailableVersions>>;
  /** The new version of each package that `upgrade` would change. */
  upgrades(ctx: Context, options: RepoOptions & Partial<UpgradeOptions>): Promise<Map<string, string>>;
  /** The same for `dist_upgrade`, where `upgrades` lists only plain updates. */
  distUpgrades?(ctx: Context, options: UpgradeOptions): Promise<Map<string, string>>;
  install(ctx: Context, packages: readonly PackageChoice[], options: InstallOptions): Promise<ToolResult>;
  remove(ctx: Context, packages: readonly PackageChoice[], purge: boolean): Promise<ToolResult>;
  autoremove?(ctx: Context, purge: boolean): Promise<ToolResult>;
  /** No names means every package. */
  upgrade(ctx: Context, names: readonly string[], options: UpgradeOptions): Promise<ToolResult>;
  /** With `full`, a hold that names a version is given whole. */
  holds?(ctx: Context, installed: readonly Package[], full?: boolean): Promise<string[]>;
  setHolds?(ctx: Context, names: readonly string[], held: boolean): Promise<void>;
}
