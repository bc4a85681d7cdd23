import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { flag, runTool, type ToolResult, tryTool } from '../command/tool.js';
import type { AvailableVersions, Package, PackageChoice, PackageManager } from './manager.js';
import type { ChangeOptions, RepoOptions } from './params.js';
import { DNF_OPTIONS, environmentOf, refuseOptions } from './programs.js';
import { compareApkVersions } from './versions.js';

const APK = ['apk', '--no-progress', '--wait', '600'];
const LACKING = [...DNF_OPTIONS, 'fromrepo', 'repo', 'only_upgrade', 'downloadonly', 'security', 'exclude'] as const;

function change(ctx: Context, args: readonly string[], options?: ChangeOptions): Promise<ToolResult> {
  if (options) refuseOptions('apk', options, LACKING);
  const words = [...APK, ...flag('--allow-untrusted', options?.skip_verify), ...args];
  return tryTool(ctx, words, { env: environmentOf(options?.env ?? null) });
}

/** `apk policy` lists each version, oldest first, above the places that have it. */
async function offers(
  ctx: Context,
  names: readonly string[],
  options: RepoOptions,
): Promise<Map<string, AvailableVersions>> {
  refuseOptions('apk', options, LACKING);
  const found = new Map<string, AvailableVersions>();
  for (const block of (await runTool(ctx, [...APK, 'policy', '--', ...names])).split(/^(?=\S)/m)) {
    // A repository with an `@tag` supplies only what is asked for with that tag.
    const versions = Array.from(block.matchAll(/^ {2}(\S+):((?:\n {4}.*)*)/gm))
      .filter(([, , places = '']) => /^ {4}(?!@|\S*apk\/db\/installed$)/m.test(places))
      .map(([, version = '']) => version)
      .sort((a, b) => compareApkVersions(b, a));
    const [name, candidate] = [/^(\S+) policy:/.exec(block)?.[1], versions[0]];
    if (name && candidate) found.set(name, { candidate, versions });
  }
  return found;
}

export const apk: PackageManager = {
  compare: compareApkVersions,
  databaseFiles: ['/lib/apk/db/installed'],
  fileSuffix: '.apk',
  overridesHolds: false,
  notHeld: '',
  keepsConfig: false,
  async read(ctx): Promise<Package[]> {
    const lines = (await runTool(ctx, [...APK, 'info', '--verbose'])).matchAll(
      /^(\S+?)-(\d[^\s-]*(?:-r\d+)?)(?: - .*)?$/gm,
    );
    return Array.from(lines, ([, name = '', version = '']) => ({ name, version, status: 'installed' }));
  },
  isProvided: async (ctx, name) => (await tryTool(ctx, [...APK, 'info', '-e', '--', name])).retcode === 0,
  async inspect(ctx, path): Promise<Package> {
    const { stdout } = await tryTool(ctx, ['tar', '-xzOf', path, '.PKGINFO']);
    const [name, version] = ['pkgname', 'pkgver'].map((key) => new RegExp(`^${key} = (.+)`, 'm').exec(stdout)?.[1]);
    if (!name || !version) throw new CommandError(`${path} cannot be read as a package in apk's second format`);
    return { name, version, status: 'installed' };
  },
  async owner(ctx, path): Promise<string> {
    const { stdout } = await tryTool(ctx, [...APK, 'info', '--who-owns', '--', path]);
    return / is owned by (\S+?)-\d[^\s-]*(?:-r\d+)?$/.exec(stdout)?.[1] ?? '';
  },
  async files(ctx, name): Promise<string[]> {
    const [heading, ...paths] = (await runTool(ctx, [...APK, 'info', '--contents', '--', name])).split('\n');
    if (!heading) throw new CommandError(`The package '${name}' is not installed`);
    return paths.filter(Boolean).map((path) => `/${path}`);
  },
  refresh: async (ctx) => runTool(ctx, [...APK, 'update']).then(() => true),
  offers,
  async upgrades(ctx, options): Promise<Map<string, string>> {
    refuseOptions('apk', options, LACKING);
    const plan = await runTool(ctx, [...APK, 'upgrade', '--simulate']);
    const lines = plan.matchAll(/^\( *\d+\/\d+\) Upgrading ([^\s@]+)\S* \(\S+ -> (\S+)\)/gm);
    return new Map(Array.from(lines, ([, name = '', version = '']) => [name, version]));
  },
  async install(ctx, packages, options): Promise<ToolResult> {
    const names = packages.map(({ name }) => name);
    if (options.reinstall) return change(ctx, ['fix', '--reinstall', '--', ...names], options);
    // apk remembers a version that it is given, and would never upgrade the package. The newest needs none.
    const newest = packages.some(({ version, path }) => version && !path) ? await offers(ctx, names, options) : null;
    const operandOf = ({ name, version, path }: PackageChoice): string =>
      path ?? (version === null || version === newest?.get(name)?.candidate ? name : `${name}=${version}`);
    // `--upgrade` also upgrades all that the packages need, so it is given only where one of them is to be replaced.
    const replaces = (await apk.read(ctx)).some(({ name }) => names.includes(name));
    return change(ctx, ['add', ...flag('--upgrade', replaces), '--', ...packages.map(operandOf)], options);
  },
  remove: (ctx, packages, purge) =>
    change(ctx, ['del', ...flag('--purge', purge), '--', ...packages.map(({ name }) => name)]),
  upgrade: (ctx, names, options) => change(ctx, ['upgrade', '--', ...names], options),
};
