import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { Dict } from '../../value/value.js';
import { flag, runTool, type ToolResult, toolFailure, tryTool } from '../command/tool.js';
import { inOwnScope } from '../services/systemd-scope.js';
import type { AvailableVersions, Package, PackageChoice, PackageManager } from './manager.js';
import type { ChangeOptions, RepoOptions } from './params.js';
import { environmentOf, rowsOf } from './programs.js';
import { compareRpmVersions } from './versions.js';

const FORMAT = ['--queryformat', '%{name}\t%{epoch}\t%{version}-%{release}\t%{arch}\n'];
const RPM_QUERY = ['rpm', '--query', '--nodigest', '--nosignature'];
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
  return [
    ...(only ? ['*'] : options.disablerepo).map((id) => `--disablerepo=${id}`),
    ...(only ? [only] : options.enablerepo).map((id) => `--enablerepo=${id}`),
    ...flag(`--disableexcludes=${options.disableexcludes}`, options.disableexcludes),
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

async function query(
  ctx: Context,
  args: readonly string[],
  options: RepoOptions,
): Promise<Map<string, AvailableVersions>> {
  const rows = await rowsOf(ctx, [...DNF, 'repoquery', ...repoFlags(options), ...FORMAT, ...args]);
  const packages = rows.filter((row) => row[3] !== 'src').map((row) => packageOf(ctx, row));
  const offers = new Map<string, AvailableVersions>();
  for (const { name, version } of packages.sort((a, b) => compareRpmVersions(a.version, b.version))) {
    offers.set(name, { candidate: version, versions: [...new Set([version, ...(offers.get(name)?.versions ?? [])])] });
  }
  return offers;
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
    const [row = []] = await rowsOf(ctx, [...RPM_QUERY, ...FORMAT, '--nomanifest', '--package', '--', path]);
    return packageOf(ctx, row);
  },
  async owner(ctx, path): Promise<string> {
    const { retcode, stdout } = await tryTool(ctx, [...RPM_QUERY, '--queryformat', '%{name}\n', '--file', '--', path]);
    return retcode === 0 ? stdout.replace(/\n.*/s, '') : '';
  },
  files: async (ctx, name) => (await runTool(ctx, [...RPM_QUERY, '--list', '--', name])).match(/^\/.*/gm) ?? [],
  describeGroup: async (ctx, name, options) =>
    (await tryTool(ctx, [...DNF, 'group', 'info', ...repoFlags(options), name])).stdout,
  async refresh(ctx, options): Promise<true | null> {
    await runTool(ctx, [...DNF, 'clean', ...repoFlags(options), 'expire-cache']);
    const result = await tryTool(ctx, [...DNF, 'check-update', ...repoFlags(options)]);
    if (result.retcode !== 0 && result.retcode !== UPDATES_AVAILABLE) throw toolFailure('dnf', result);
    return result.retcode === UPDATES_AVAILABLE || null;
  },
  offers: query,
  async upgrades(ctx, options): Promise<Map<string, string>> {
    const held = await dnf.holds(ctx, []);
    const offers = [...(await query(ctx, ['--upgrades'], options))].filter(([name]) => !held.includes(name));
    return new Map(offers.map(([name, { candidate }]) => [name, candidate]));
  },
  install(ctx, packages, options): Promise<ToolResult> {
    const action = options.reinstall ? 'reinstall' : 'install';
    return dnfChange(ctx, [action, ...changeFlags(options), ...packages.map(operandOf)], options.env);
  },
  remove: (ctx, packages) => dnfChange(ctx, ['remove', ...packages.map(operandOf)]),
  autoremove: (ctx) => dnfChange(ctx, ['autoremove']),
  upgrade(ctx, names, options): Promise<ToolResult> {
    const limits = [...flag('--security', options.security), ...options.exclude.map((name) => `--exclude=${name}`)];
    return dnfChange(ctx, ['upgrade', ...changeFlags(options), ...limits, ...names], options.env);
  },
  async holds(ctx, _installed, full): Promise<string[]> {
    const result = await tryTool(ctx, [...DNF, 'versionlock', 'list']);
    if (result.retcode !== 0 && !NO_SUCH_COMMAND.test(result.stderr)) throw toolFailure('dnf', result);
    // dnf 4 prints `name-epoch:version-release.*`, and dnf 5 `Package name: name`.
    const locks = result.stdout.matchAll(/^(?:Package name: (\S+)|([^!\s]+)-\d+:\S+)$/gm);
    return Array.from(locks, ([lock, five, four = '']) => five ?? (full ? lock : four));
  },
  async setHolds(ctx, names, held): Promise<void> {
    const result = await tryTool(ctx, [...DNF, 'versionlock', held ? 'add' : 'delete', ...names]);
    if (result.retcode === 0) return;
    if (!NO_SUCH_COMMAND.test(result.stderr)) throw toolFailure('dnf', result);
    throw new CommandError('Cannot proceed, python3-dnf-plugin-versionlock is not installed.');
  },
};
