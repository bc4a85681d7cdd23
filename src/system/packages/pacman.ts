import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { fnmatch } from '../../value/glob.js';
import { Dict } from '../../value/value.js';
import { flag, runTool, type ToolResult, tryTool } from '../command/tool.js';
import { inOwnScope } from '../services/systemd-scope.js';
import type { AvailableVersions, Package, PackageChoice, PackageManager } from './manager.js';
import type { ChangeOptions, RepoOptions, UpgradeOptions } from './params.js';
import { DNF_OPTIONS, environmentOf, refuseOptions } from './programs.js';
import { comparePacmanVersions } from './versions.js';

const PACMAN = ['pacman', '--noconfirm', '--color=never'];

function rowsIn(output: string): string[][] {
  return output.split('\n').map((line) => line.split(' '));
}

function packageOf([name = '', version = '']: readonly string[]): Package {
  return { name, version, status: 'installed' };
}

/** The status says little: it is 1 for an empty database, and 0 for a damaged list of a repository. */
async function listing(ctx: Context, args: readonly string[]): Promise<string> {
  const { stdout, stderr } = await tryTool(ctx, [...PACMAN, ...args]);
  if (/^error:/m.test(stderr)) throw new CommandError(stderr);
  return stdout;
}

function change(ctx: Context, args: readonly string[], options?: ChangeOptions): Promise<ToolResult> {
  const lacking = [...DNF_OPTIONS, 'only_upgrade', 'skip_verify', 'security'] as const;
  if (options) refuseOptions('pacman', options, lacking);
  const words = [...PACMAN, '--noprogressbar', ...flag('--downloadonly', options?.downloadonly), ...args];
  return tryTool(ctx, inOwnScope(ctx, words), { env: environmentOf(options?.env ?? null) });
}

function upgradeFlags(options: RepoOptions & Partial<UpgradeOptions>): string[] {
  refuseOptions('pacman', options, ['fromrepo', 'repo', 'security']);
  return (options.exclude ?? []).map((name) => `--ignore=${name}`);
}

/** The first repository that has a package supplies it, even if a later one has a newer version. */
async function offers(
  ctx: Context,
  names: readonly string[],
  options: RepoOptions,
): Promise<Map<string, AvailableVersions>> {
  const only = options.fromrepo ?? options.repo;
  const [wanted, patterns] = [new Set(names), names.filter((name) => name.includes('*'))];
  const stdout = await listing(ctx, ['--sync', '--list', '--', ...(only ? [only] : [])]);
  const found = new Map<string, AvailableVersions>();
  for (const [, name = '', version] of rowsIn(stdout)) {
    if (!version || !(wanted.has(name) || patterns.some((pattern) => fnmatch(name, pattern)))) continue;
    const { candidate = version, versions = [] } = found.get(name) ?? {};
    found.set(name, { candidate, versions: [...new Set([...versions, version])] });
  }
  return found;
}

export const pacman: PackageManager = {
  compare: comparePacmanVersions,
  // Each installed version has a folder in this one.
  databaseFiles: ['/var/lib/pacman/local'],
  fileSuffix: '.pkg.tar',
  overridesHolds: false,
  notHeld: '',
  keepsConfig: false,
  // Newer lists make the next installation a partial upgrade, which Arch does not support.
  refreshesOnlyIfAsked: true,
  async read(ctx): Promise<Package[]> {
    const stdout = await listing(ctx, ['--query']);
    return stdout === '' ? [] : rowsIn(stdout).map(packageOf);
  },
  isProvided: async (ctx, name) => (await tryTool(ctx, [...PACMAN, '--deptest', '--', name])).retcode === 0,
  inspect: async (ctx, path) =>
    packageOf((await runTool(ctx, [...PACMAN, '--query', '--file', '--', path])).split(' ')),
  owner: async (ctx, path) =>
    (await tryTool(ctx, [...PACMAN, '--query', '--quiet', '--owns', '--', path])).stdout.replace(/\n.*/s, ''),
  files: async (ctx, name) =>
    (await runTool(ctx, [...PACMAN, '--query', '--quiet', '--list', '--', name])).match(/^\/.*/gm) ?? [],
  async groupLists(ctx, name): Promise<Map<string, string[]>> {
    const { stdout } = await tryTool(ctx, [...PACMAN, '--sync', '--quiet', '--groups', '--', name]);
    return new Map(stdout === '' ? [] : [['default packages', stdout.split('\n')]]);
  },
  async refresh(ctx): Promise<Dict> {
    const output = await runTool(ctx, [...PACMAN, '--noprogressbar', '--sync', '--refresh']);
    const lines = output.matchAll(/^ (\S+) (downloading|is up to date)/gm);
    return new Dict(Array.from(lines, ([, repo = '', what]) => [repo, what === 'downloading']));
  },
  offers,
  async upgrades(ctx, options): Promise<Map<string, string>> {
    const plan = ['--sync', '--sysupgrade', '--print-format=%n %v', ...upgradeFlags(options)];
    const lines = (await runTool(ctx, [...PACMAN, ...plan])).matchAll(/^([^\s:]+) (\S+)$/gm);
    return new Map(Array.from(lines, ([, name = '', version = '']) => [name, version]));
  },
  install(ctx, packages, options): Promise<ToolResult> {
    const only = options.fromrepo ?? options.repo;
    const operandOf = ({ name, version, path }: PackageChoice): string =>
      path ?? `${only ? `${only}/` : ''}${name}${version === null ? '' : `=${version}`}`;
    const fromFiles = packages.some(({ path }) => path !== undefined);
    const action = fromFiles ? ['--upgrade'] : ['--sync', ...flag('--sysupgrade', options.sysupgrade)];
    return change(ctx, [...action, ...flag('--needed', !options.reinstall), '--', ...packages.map(operandOf)], options);
  },
  remove: (ctx, packages, purge) =>
    change(ctx, [
      '--remove',
      ...(purge ? ['--recursive', '--cascade'] : []),
      '--',
      ...packages.map(({ name }) => name),
    ]),
  upgrade(ctx, names, options): Promise<ToolResult> {
    const what = names.length > 0 ? ['--needed', '--', ...names] : ['--sysupgrade'];
    return change(ctx, ['--sync', ...upgradeFlags(options), ...what], options);
  },
};
