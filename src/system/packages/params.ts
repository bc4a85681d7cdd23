import { ArgumentError } from '../../core/errors.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { switchParam } from '../../plugin/switch-param.js';
import { repr, str } from '../../value/repr.js';
import { Dict, truthy, type Value } from '../../value/value.js';
import { safe } from '../command/tool.js';

/** A package as a state or function names it. */
export interface PackageTarget {
  readonly name: string;
  /** The version is exact, a wildcard, comparisons such as `>=1.2,<2`, or `latest`. */
  readonly version: string | null;
  /** The URL of a package file. */
  readonly source?: string;
}

/** Formulas pass an empty value for none. */
function origin(doc: string): Param<string | null> {
  const word = safe.word(doc);
  return new Param(doc, word.type, (value) => (truthy(value) ? word.coerce(value) : null)).optional();
}

export const repoParams = {
  fromrepo: origin('Use this release (apt) or only this repository (dnf, zypper and pacman)'),
  repo: origin('The old name of `fromrepo`'),
  cache_valid_time: p.int('apt: skip a refresh if the lists are younger than this many seconds').optional(),
  enablerepo: safe.list(safe.word('dnf: repositories to enable for this call'), ',').default([]),
  disablerepo: safe.list(safe.word('dnf: repositories to disable for this call'), ',').default([]),
  disableexcludes: safe.word('dnf: ignore the excludes of `all`, `main` or one repository').optional(),
  setopt: safe.list(safe.line('dnf: settings, each as `key=value`'), ',').default([]),
};

const changeParams = {
  ...repoParams,
  skip_verify: switchParam(
    'Accept packages that are not signed, and RPM files in `sources` whose key rpm lacks',
  ).default(false),
  install_recommends: switchParam('Whether recommended packages come too').optional(),
  only_upgrade: switchParam('apt: leave out packages that are not installed yet').default(false),
  force_yes: switchParam('apt: allow downgrades, and changes to held and essential packages').default(false),
  force_conf_new: switchParam("apt: replace edited config files with the package's").default(false),
  downloadonly: switchParam('Download without installing').default(false),
  env: p.dict("Variables for the package manager's environment").optional(),
  no_recommends: switchParam('zypper: leave out recommended packages').default(false),
};

export const installParams = {
  ...changeParams,
  reinstall: switchParam('Install again what is already installed').default(false),
  update_holds: switchParam('dnf and zypper: lift holds while installing, as is always done with apt').default(false),
  ignore_epoch: switchParam('Compare versions without their epochs').optional(),
  normalize: switchParam("Drop the machine's own architecture from names").default(true),
  verify_ssl: switchParam("Check the certificate of a source's server").default(true),
  debconf: p.str('The URL of debconf answers to load first').optional(),
  sysupgrade: switchParam('pacman: upgrade every package too').default(false),
};

export const upgradeParams = {
  ...changeParams,
  dist_upgrade: switchParam('apt and zypper: also add and remove packages where an upgrade needs it').default(false),
  allow_downgrades: switchParam('apt: allow downgrades that pinning asks for').default(false),
  download_only: switchParam('The same as `downloadonly`').default(false),
  exclude: safe.list(safe.word('dnf and pacman: packages to leave alone'), ',').default([]),
  security: switchParam('dnf: only security updates').default(false),
  novendorchange: switchParam('zypper: with `dist_upgrade`, keep each package with its vendor').default(false),
};

export type RepoOptions = Args<typeof repoParams>;
export type ChangeOptions = Args<typeof changeParams>;
export type UpgradeOptions = Args<typeof upgradeParams>;

/** A leading hyphen is an option; to apt, a trailing one means "remove" and a leading `?` or `~` starts a search. */
const NAME = /^[\w@/][\w@/.+:()*~^-]*(?<!-)$/;
const VERSION = /^[\w.+:~^*?<>=!, -]*(?<!-)$/;

export function packageName(value: Value): string {
  const name = p.str('').coerce(value);
  if (!NAME.test(name)) throw new ArgumentError(`${repr(name)} is not a package name`);
  return name;
}

/** A name may be written in apt's own form, `name=version`. */
function targetOf(written: Value, wanted: Value): PackageTarget {
  const [, name, inline] = /^([^=]+)=(.+)$/.exec(str(written)) ?? [];
  const version = wanted === null ? (inline ?? '') : str(wanted).trim();
  if (!VERSION.test(version)) throw new ArgumentError(`${repr(version)} is not a package version`);
  return { name: packageName(name ?? written), version: version || null };
}

function pairsOf(value: Value): [Value, Value][] {
  return p
    .list('')
    .coerce(value)
    .flatMap((item): [Value, Value][] => (item instanceof Dict ? [...item] : [[item, null]]));
}

export const targetParams = {
  version: p.str('The version: exact, with `*`, comparisons such as `>=1.2,<2`, or `latest`').optional(),
  pkgs: new Param('Several packages, each a name or `name: version`, in place of `name`', 'list', pairsOf).optional(),
};

export const sourcesParam: Param<[Value, Value][] | null> = new Param(
  'Package files, each as `name: URL`, in place of `name`',
  'list',
  pairsOf,
).optional();

interface Naming extends Partial<Args<typeof targetParams>> {
  readonly name: string | null;
  readonly sources?: readonly [Value, Value][] | null;
}

export function targetsOf({ name, version = null, pkgs, sources }: Naming): PackageTarget[] {
  if (pkgs?.length && sources?.length) throw new ArgumentError('Only one of "pkgs" and "sources" is permitted.');
  if (sources?.length) {
    return sources.map(([key, source]) => {
      if (typeof source !== 'string') throw new ArgumentError("Each of 'sources' must have the form `name: URL`");
      return { name: packageName(key), version: null, source };
    });
  }
  if (pkgs) return pkgs.map(([key, wanted]) => targetOf(key, wanted));
  return name === null ? [] : name.split(',').map((each) => targetOf(each, version));
}
