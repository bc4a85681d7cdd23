import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { Dict } from '../../value/value.js';
import { flag, option, type ToolResult, toolFailure, tryTool } from '../command/tool.js';
import { readTextFile } from '../files/text-file.js';
import { inOwnScope } from '../services/systemd-scope.js';
import type { AvailableVersions, Package, PackageChoice, PackageManager } from './manager.js';
import type { ChangeOptions, RepoOptions, UpgradeOptions } from './params.js';
import { DNF_OPTIONS, environmentOf, refuseOptions } from './programs.js';
import { offersIn, packageOf, providedBy, rpmDatabase, splitArchitecture, withEpoch } from './rpm.js';

const ZYPPER = ['zypper', '--non-interactive'];
const LOCK_WAIT = { ZYPP_LOCK_TIMEOUT: '600' };
/** The work was done, though a reboot or a restart is advised or an unreadable repository was skipped. */
const ADVICE = [102, 103, 106];
const NO_REPOSITORIES = 6;
const NOT_FOUND = 104;

const ENTITIES: Readonly<Record<string, string>> = { lt: '<', gt: '>', amp: '&', quot: '"', apos: "'" };

async function call(ctx: Context, words: readonly string[], env: Dict | null = null): Promise<ToolResult> {
  const result = await tryTool(ctx, words, { env: { ...LOCK_WAIT, ...environmentOf(env) } });
  return ADVICE.includes(result.retcode) ? { ...result, retcode: 0 } : result;
}

/** zypper explains a conflict on standard output, where the report of a failure would miss it. */
function withProblems(result: ToolResult): ToolResult {
  const problems = /^Problem: .*?(?=\n*Choose from above)/ms.exec(result.stdout)?.[0];
  return { ...result, stderr: [problems, result.stderr].filter(Boolean).join('\n') };
}

/** The output of a command that must succeed, though it may find nothing. */
async function ask(ctx: Context, args: readonly string[]): Promise<string> {
  const result = await call(ctx, [...ZYPPER, ...args]);
  if (![0, NO_REPOSITORIES, NOT_FOUND].includes(result.retcode)) throw toolFailure('zypper', result);
  return result.stdout;
}

async function change(ctx: Context, args: readonly string[], options?: ChangeOptions): Promise<ToolResult> {
  const words = [...ZYPPER, '--no-refresh', ...flag('--no-gpg-checks', options?.skip_verify), ...args];
  return withProblems(await call(ctx, inOwnScope(ctx, words), options?.env));
}

/** The attributes of each element with this tag in `--xmlout`'s answer. */
function elementsOf(xml: string, tag: string): Record<string, string>[] {
  return Array.from(xml.matchAll(new RegExp(`<${tag} ([^>]*)>`, 'g')), ([, attributes = '']) =>
    Object.fromEntries(
      Array.from(attributes.matchAll(/([\w-]+)="([^"]*)"/g), ([, key, value = '']) => [
        key,
        value.replace(/&(\w+);/g, (whole, name: string) => ENTITIES[name] ?? whole),
      ]),
    ),
  );
}

function packageIn(ctx: Context, { name = '', edition = '', arch = '' }: Record<string, string>): Package {
  return packageOf(ctx, [name, ...withEpoch(edition), arch]);
}

function repoFlags(name: string, options: RepoOptions): string[] {
  refuseOptions('zypper', options, [...DNF_OPTIONS, 'only_upgrade']);
  return option(name, options.fromrepo ?? options.repo);
}

function changeFlags(options: ChangeOptions): string[] {
  return [
    '--auto-agree-with-licenses',
    ...flag('--no-recommends', options.no_recommends || options.install_recommends === false),
    ...flag('--recommends', !options.no_recommends && options.install_recommends === true),
    ...flag('--download-only', options.downloadonly),
  ];
}

function operandOf({ name, version, path }: PackageChoice): string {
  return path ?? (version === null ? name : `${name}=${version}`);
}

async function offers(
  ctx: Context,
  names: readonly string[],
  options: RepoOptions,
): Promise<Map<string, AvailableVersions>> {
  // To zypper, `pattern:name` is a thing of another kind, which has no versions to choose from.
  const plain = names.filter((name) => !name.includes(':')).map((name) => splitArchitecture(name)[0]);
  if (plain.length === 0) return new Map();
  const where = repoFlags('--repo', options);
  const search = ['search', '--details', '--match-exact', '--case-sensitive', '--type', 'package', ...where];
  const found = elementsOf(await ask(ctx, ['--no-refresh', '--xmlout', ...search, '--', ...plain]), 'solvable')
    .filter(({ repository }) => repository !== '(System Packages)')
    .map((element) => packageIn(ctx, element));
  // Only `info` applies the repositories' priorities and the rule that a package keeps its vendor.
  const several = plain.filter((one) => found.filter(({ name }) => name === one).length > 1);
  const info = several.length > 0 ? await ask(ctx, ['--no-refresh', 'info', ...where, '--', ...several]) : '';
  const chosen = Array.from(
    info.matchAll(/^Name +: (\S+)\nVersion +: (\S+)/gm),
    ([, name = '', version = '']) => [name, version] as const,
  );
  return offersIn(found, new Map(chosen));
}

/** Fetches the lists of these repositories, or of all. The result says for each whether it had changed. */
export async function refreshRepos(
  ctx: Context,
  { force = false, gpgautoimport = false },
  aliases: readonly string[] = [],
): Promise<Dict> {
  const args = [...flag('--gpg-auto-import-keys', gpgautoimport), 'refresh', ...flag('--force', force)];
  const lines = (await ask(ctx, [...args, '--', ...aliases])).matchAll(
    /^(?:Repository '(.*)' is up to date|Building repository '(.*)' cache)/gm,
  );
  return new Dict(Array.from(lines, ([, current, built = '']) => [current ?? built, current === undefined]));
}

function upgradeFlags(options: RepoOptions & Partial<UpgradeOptions>, names: readonly string[] = []): string[] {
  refuseOptions('zypper', options, ['security', 'exclude']);
  if (!options.dist_upgrade || names.length > 0) return ['update', ...repoFlags('--repo', options)];
  return ['dist-upgrade', ...repoFlags('--from', options), ...flag('--no-allow-vendor-change', options.novendorchange)];
}

async function holds(_ctx: Context, installed: readonly Package[], full = false): Promise<string[]> {
  const locks = readTextFile('/etc/zypp/locks').text.split(/\n\s*\n/);
  const names = locks
    .filter((lock) => !/^type: (?!package)/m.test(lock))
    .flatMap((lock) => /^solvable_name: (\S+)/m.exec(lock)?.[1] ?? []);
  if (!full) return names;
  const held = installed.filter(({ name }) => names.includes(name));
  return held.map(({ name, version }) => `${name}-${version.includes(':') ? '' : '0:'}${version}.*`);
}

export const zypper: PackageManager = {
  ...rpmDatabase,
  downloadFolders: ['/var/cache/zypp/packages'],
  async isProvided(ctx, name): Promise<boolean> {
    const [, kind, wanted] = /^(pattern|product):(.+)$/.exec(name) ?? [];
    if (kind === undefined) return rpmDatabase.isProvided(ctx, name);
    return (await providedBy(ctx, `${kind}()`)).includes(`${kind}() = ${wanted}`);
  },
  refresh: (ctx, options) => refreshRepos(ctx, options),
  offers,
  async upgrades(ctx, options): Promise<Map<string, string>> {
    refuseOptions('zypper', options, ['security', 'exclude']);
    const xml = await ask(ctx, ['--no-refresh', '--xmlout', 'list-updates', ...repoFlags('--repo', options)]);
    const held = await holds(ctx, []);
    const due = elementsOf(xml, 'update')
      .map((element) => packageIn(ctx, element))
      .filter(({ name }) => !held.includes(name));
    return new Map(due.map(({ name, version }) => [name, version]));
  },
  async distUpgrades(ctx, options): Promise<Map<string, string>> {
    const plan = [...upgradeFlags(options), '--dry-run', ...changeFlags({ ...options, downloadonly: false })];
    const { retcode, stdout: xml } = await call(ctx, [...ZYPPER, '--no-refresh', '--xmlout', ...plan]);
    // The same command without XML says what is wrong in a form that can be shown.
    if (retcode !== 0) throw toolFailure('zypper', withProblems(await call(ctx, [...ZYPPER, '--no-refresh', ...plan])));
    const due = elementsOf(xml.replace(/<to-remove>.*?<\/to-remove>/s, ''), 'solvable')
      .filter(({ type }) => type === 'package')
      .map((element) => packageIn(ctx, element));
    return new Map(due.map(({ name, version }) => [name, version]));
  },
  install(ctx, packages, options): Promise<ToolResult> {
    const flags = [...flag('--force', options.reinstall), ...flag('--oldpackage', options.downgrade)];
    const args = ['install', ...changeFlags(options), ...repoFlags('--from', options), ...flags];
    return change(ctx, [...args, '--', ...packages.map(operandOf)], options);
  },
  remove: (ctx, packages) => change(ctx, ['remove', '--', ...packages.map(operandOf)]),
  upgrade: (ctx, names, options) =>
    change(ctx, [...upgradeFlags(options, names), ...changeFlags(options), '--', ...names], options),
  holds,
  async setHolds(ctx, names, held): Promise<void> {
    const foreign = names.find((name) => splitArchitecture(name)[1] !== '');
    if (foreign)
      throw new CommandError(`zypper locks a name in every architecture, so it cannot hold ${foreign} alone`);
    await ask(ctx, ['--no-refresh', held ? 'addlock' : 'removelock', '--', ...names]);
  },
};
