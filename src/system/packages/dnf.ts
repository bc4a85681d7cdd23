import { symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { withTemporaryFolder } from '../../core/temporary-folder.js';
import type { Context } from '../../plugin/context.js';
import type { Dict } from '../../value/value.js';
import { flag, runTool, type ToolResult, toolFailure, tryTool } from '../command/tool.js';
import { inOwnScope } from '../services/systemd-scope.js';
import type { AvailableVersions, Package, PackageChoice, PackageManager } from './manager.js';
import type { ChangeOptions, RepoOptions, UpgradeOptions } from './params.js';
import { environmentOf, rowsOf } from './programs.js';
import { compareRpmVersions } from './versions.js';

const FIELDS = '%{name}\t%{epoch}\t%{version}-%{release}\t%{arch}';
const FORMAT = ['--queryformat', `${FIELDS}\n`];
const RPM_QUERY = ['rpm', '--query', '--nodigest', '--nosignature'];
/** Without these settings rpm passes a file that has no signature at all. */
const CHECK_SIGNATURE = [
  'rpmkeys',
  '--checksig',
  '--define=_pkgverify_level signature',
  '--define=_pkgverify_flags 0x0',
];
const DNF = ['dnf', '--quiet', '--assumeyes'];
const NO_SUCH_COMMAND = /No such command|Unknown argument/;
const UPDATES_AVAILABLE = 100;

function packageOf(ctx: Context, [name = '', epoch = '', version = '', architecture]: readonly string[]): Package {
  const native = architecture === 'noarch' || architecture === ctx.grains.get('osarch');
  return {
    name: native ? name : `${name}.${architecture}`,
    version: /^[1-9]/.test(epoch) ? `${epoch}:${version}` : version,
    status: 'installed',
  };
}

function repoFlags(options: RepoOptions): string[] {
  const only = options.fromrepo ?? options.repo;
  // dnf 5 has only the setting, and writes `*` where dnf 4 writes `all`.
  const unfiltered = options.disableexcludes?.replace(/^all$/, 'all,*');
  return [
    ...(only ? ['*'] : options.disablerepo).map((id) => `--disablerepo=${id}`),
    ...(only ? [only] : options.enablerepo).map((id) => `--enablerepo=${id}`),
    ...flag(`--setopt=disable_excludes=${unfiltered}`, unfiltered),
    ...options.setopt.map((setting) => `--setopt=${setting}`),
  ];
}

function changeFlags(options: ChangeOptions): string[] {
  return [
    ...repoFlags(options),
    ...flag('--nogpgcheck', options.skip_verify),
    ...flag(`--setopt=install_weak_deps=${options.install_recommends}`, options.install_recommends !== null),
    ...flag('--downloadonly', options.downloadonly),
  ];
}

function dnfChange(ctx: Context, args: readonly string[], env: Dict | null = null): Promise<ToolResult> {
  return tryTool(ctx, inOwnScope(ctx, [...DNF, ...args]), { env: environmentOf(env) });
}

/** dnf wants the architecture after the version. */
function operandOf({ name, version, path }: PackageChoice): string {
  if (path !== undefined || version === null) return path ?? name;
  const [, base = name, architecture = ''] =
    /^(.*)(\.(?:i[3-6]86|x86_64|aarch64|ppc64le|s390x|noarch))$/.exec(name) ?? [];
  return `${base}-${version}${architecture}`;
}

function upgradeFlags({ security, exclude = [] }: Partial<UpgradeOptions>): string[] {
  return [...flag('--security', security), ...exclude.map((name) => `--exclude=${name}`)];
}

/** The newest version of each package in a table from `list` or `check-update`. dnf 4 may fold a long row. */
function newestIn(ctx: Context, table: string): Map<string, string> {
  const rows = table.replace(/^Obsoleting packages.*/ims, '').matchAll(/^(\S+)\.(\w+)\s+(?:(\d+):)?(\S+-\S+)\s/gm);
  const packages = Array.from(rows)
    .filter(([, , architecture]) => architecture !== 'src')
    .map(([, name = '', architecture = '', epoch = '', version = '']) =>
      packageOf(ctx, [name, epoch, version, architecture]),
    );
  return new Map(oldestFirst(packages).map(({ name, version }) => [name, version]));
}

function oldestFirst(packages: Package[]): Package[] {
  return packages.sort((a, b) => compareRpmVersions(a.version, b.version));
}

async function offers(
  ctx: Context,
  names: readonly string[],
  options: RepoOptions,
): Promise<Map<string, AvailableVersions>> {
  const query = [...DNF, 'repoquery', ...repoFlags(options), '--queryformat', `${FIELDS}\t%{repoid}\n`, ...names];
  const rows = (await rowsOf(ctx, query)).filter((row) => row[3] !== 'src');
  // `repoquery` ignores the repositories' priorities, which `list` applies. They can matter only among several.
  const inSeveral = new Set(rows.map((row) => row[4])).size > 1;
  const chosen = newestIn(ctx, inSeveral ? await runTool(ctx, [...DNF, 'list', ...repoFlags(options), ...names]) : '');
  const found = new Map<string, AvailableVersions>();
  for (const { name, version } of oldestFirst(rows.map((row) => packageOf(ctx, row)))) {
    const versions = [...new Set([version, ...(found.get(name)?.versions ?? [])])];
    found.set(name, { candidate: chosen.get(name) ?? version, versions });
  }
  return found;
}

async function checkUpdate(ctx: Context, flags: readonly string[]): Promise<ToolResult> {
  const result = await tryTool(ctx, [...DNF, 'check-update', ...flags]);
  if (result.retcode !== 0 && result.retcode !== UPDATES_AVAILABLE) throw toolFailure('dnf', result);
  return result;
}

/** rpm expands wildcards and macros in a file's name, and `%(…)` runs a shell. */
function underPlainName<T>(path: string, use: (link: string) => Promise<T>): Promise<T> {
  return withTemporaryFolder('rpm', async (folder) => {
    const link = join(folder, 'package.rpm');
    await symlink(path, link);
    return use(link);
  });
}

export const dnf: PackageManager = {
  compare: compareRpmVersions,
  databaseFiles: ['/var/lib/rpm', '/usr/lib/sysimage/rpm'].flatMap((folder) =>
    ['rpmdb.sqlite', 'rpmdb.sqlite-wal', 'Packages', 'Packages.db'].map((name) => `${folder}/${name}`),
  ),
  archSeparator: '.',
  fileSuffix: '.rpm',
  overridesHolds: false,
  notHeld: '',
  keepsConfig: false,
  async read(ctx): Promise<Package[]> {
    const rows = await rowsOf(ctx, [...RPM_QUERY, '--all', ...FORMAT]);
    return rows.filter(([name]) => name !== 'gpg-pubkey').map((row) => packageOf(ctx, row));
  },
  isProvided: async (ctx, name) => (await tryTool(ctx, [...RPM_QUERY, '--whatprovides', '--', name])).retcode === 0,
  async inspect(ctx, path): Promise<Package> {
    const query = [...RPM_QUERY, ...FORMAT, '--nomanifest', '--package'];
    const { retcode, stdout, stderr } = await underPlainName(path, (link) => tryTool(ctx, [...query, link]));
    if (retcode !== 0) throw new CommandError(`${path} cannot be read as an RPM package. ${stderr}`.trim());
    return packageOf(ctx, stdout.split('\t'));
  },
  isSigned: (ctx, path) =>
    underPlainName(path, async (link) => (await tryTool(ctx, [...CHECK_SIGNATURE, link])).retcode === 0),
  async owner(ctx, path): Promise<string> {
    // rpm would expand a macro in the path, and no escape works in all of its versions.
    if (path.includes('%')) {
      const rows = await rowsOf(ctx, [...RPM_QUERY, '--all', '--queryformat', '[%{filenames}\t%{=name}\n]']);
      return rows.find(([file]) => file === path)?.[1] ?? '';
    }
    const { retcode, stdout } = await tryTool(ctx, [...RPM_QUERY, '--queryformat', '%{name}\n', '--file', '--', path]);
    return retcode === 0 ? stdout.replace(/\n.*/s, '') : '';
  },
  files: async (ctx, name) => (await runTool(ctx, [...RPM_QUERY, '--list', '--', name])).match(/^\/.*/gm) ?? [],
  async describeGroup(ctx, name, options): Promise<string> {
    const describe = async (kind: string): Promise<string> =>
      (await tryTool(ctx, [...DNF, kind, 'info', ...repoFlags(options), name])).stdout;
    // dnf 5 has a command of its own for environments.
    return (await describe('group')) || describe('environment');
  },
  async refresh(ctx, options): Promise<true | null> {
    await runTool(ctx, [...DNF, 'clean', ...repoFlags(options), 'expire-cache']);
    return (await checkUpdate(ctx, repoFlags(options))).retcode === UPDATES_AVAILABLE || null;
  },
  offers,
  async upgrades(ctx, options): Promise<Map<string, string>> {
    const held = await dnf.holds(ctx, []);
    const { stdout } = await checkUpdate(ctx, [...repoFlags(options), ...upgradeFlags(options)]);
    return new Map([...newestIn(ctx, stdout)].filter(([name]) => !held.includes(name)));
  },
  install(ctx, packages, options): Promise<ToolResult> {
    const action = options.reinstall ? 'reinstall' : 'install';
    return dnfChange(ctx, [action, ...changeFlags(options), ...packages.map(operandOf)], options.env);
  },
  remove: (ctx, packages) => dnfChange(ctx, ['remove', ...packages.map(operandOf)]),
  autoremove: (ctx) => dnfChange(ctx, ['autoremove']),
  upgrade(ctx, names, options): Promise<ToolResult> {
    return dnfChange(ctx, ['upgrade', ...changeFlags(options), ...upgradeFlags(options), ...names], options.env);
  },
  async holds(ctx, _installed, full): Promise<string[]> {
    const result = await tryTool(ctx, [...DNF, 'versionlock', 'list']);
    if (result.retcode !== 0 && !NO_SUCH_COMMAND.test(result.stderr)) throw toolFailure('dnf', result);
    // dnf 4 prints `name-epoch:version-release.*`, and dnf 5 `Package name: name`. A `!` marks a banned version.
    const locks = result.stdout.matchAll(/^(?:Package name: (\S+)$(?!\nevr !=)|([^!\s]+)-\d+:\S+$)/gm);
    return Array.from(locks, ([lock, five, four = '']) => five ?? (full ? lock : four));
  },
  async setHolds(ctx, names, held): Promise<void> {
    const result = await tryTool(ctx, [...DNF, 'versionlock', held ? 'add' : 'delete', ...names]);
    if (result.retcode === 0) return;
    if (!NO_SUCH_COMMAND.test(result.stderr)) throw toolFailure('dnf', result);
    throw new CommandError('Cannot proceed, python3-dnf-plugin-versionlock is not installed.');
  },
};
