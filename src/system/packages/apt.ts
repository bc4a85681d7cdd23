import { setTimeout as sleep } from 'node:timers/promises';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { Dict } from '../../value/value.js';
import { flag, option, runTool, type ToolResult, toolFailure, tryTool } from '../command/tool.js';
import { statOf } from '../files/inspect.js';
import { inOwnScope } from '../services/systemd-scope.js';
import { dpkgDetails } from './details.js';
import type { AvailableVersions, Package, PackageChoice, PackageManager, RefreshOptions } from './manager.js';
import type { ChangeOptions, RepoOptions } from './params.js';
import { environmentOf, rowsOf } from './programs.js';
import { compareDebianVersions } from './versions.js';

const FIELDS = ['Package', 'Version', 'Architecture', 'Status', 'Provides'];
const FORMAT = `--showformat=${FIELDS.map((field) => `\${${field}}`).join('\t')}\n`;

const UNATTENDED = {
  DEBIAN_FRONTEND: 'noninteractive',
  APT_LISTBUGS_FRONTEND: 'none',
  APT_LISTCHANGES_FRONTEND: 'none',
  UCF_FORCE_CONFFOLD: '1',
  // Maintainer scripts inherit this, and some keep it: PostgreSQL would make an ASCII cluster under plain C.
  LC_ALL: 'C.UTF-8',
};

/** Without this, apt tries a name that it does not know as a regular expression, and `lib.` matches thousands. */
const LITERAL_NAMES = ['-o', 'APT::Cmd::Pattern-Only=true'];

const LOCK_WAIT_MS = 10 * 60_000;
const LOCK_POLL_MS = 1000;

function packageOf(ctx: Context, row: readonly string[], status: Package['status']): Package {
  const [name = '', version = '', architecture, progress = '', provides = ''] = row;
  const native = architecture === 'all' || architecture === ctx.grains.get('osarch');
  return {
    name: native ? name : `${name}:${architecture}`,
    version,
    status,
    held: progress.startsWith('hold'),
    provides: provides.split(', ').map((each) => each.replace(/ .*/, '')),
  };
}

/** A package that is only half installed or unpacked counts as absent, so that a state will finish the work. */
function statusOf(progress: string): Package['status'] | undefined {
  const [wanted, , actual] = progress.split(' ');
  if (actual === 'config-files') return 'removed';
  if (!['installed', 'triggers-pending', 'triggers-awaited'].includes(actual ?? '')) return undefined;
  return wanted === 'purge' ? 'purge_desired' : 'installed';
}

/** Waits while another program, such as unattended-upgrades, has the lock. */
async function whenUnlocked(ctx: Context, run: () => Promise<ToolResult>): Promise<ToolResult> {
  for (let waited = 0; ; waited += LOCK_POLL_MS) {
    const result = await run();
    const locked = result.retcode !== 0 && /Could not get lock|was locked by another process/.test(result.stderr);
    if (!locked || waited >= LOCK_WAIT_MS) return result;
    if (waited === 0) ctx.log.warn(`Waiting for another package manager. ${result.stderr.split('\n')[0]}`);
    await sleep(LOCK_POLL_MS, undefined, { signal: ctx.signal });
  }
}

function aptGet(ctx: Context, args: readonly string[], extra: Dict | null = null): Promise<ToolResult> {
  const words = inOwnScope(ctx, ['apt-get', '-q', '-y', ...LITERAL_NAMES, ...args]);
  return whenUnlocked(ctx, () => tryTool(ctx, words, { env: { ...UNATTENDED, ...environmentOf(extra) } }));
}

function release(options: RepoOptions): string[] {
  return option('-t', options.fromrepo ?? options.repo);
}

function changeFlags(options: ChangeOptions): string[] {
  const conflicts = options.force_conf_new ? ['confnew'] : ['confold', 'confdef'];
  return [
    ...conflicts.flatMap((choice) => ['-o', `DPkg::Options::=--force-${choice}`]),
    ...release(options),
    ...flag('--allow-unauthenticated', options.skip_verify),
    ...flag('--install-recommends', options.install_recommends === true),
    ...flag('--no-install-recommends', options.install_recommends === false),
    ...flag('--only-upgrade', options.only_upgrade),
    ...flag('--download-only', options.downloadonly),
    ...(options.force_yes ? ['--allow-downgrades', '--allow-remove-essential', '--allow-change-held-packages'] : []),
  ];
}

function operandOf({ name, version, path }: PackageChoice): string {
  return path ?? (version === null ? name : `${name}=${version}`);
}

/** Reads `apt-cache policy`. A virtual package has no candidate, and so no offer. */
function parsePolicy(output: string): Map<string, AvailableVersions> {
  const offers = new Map<string, AvailableVersions>();
  for (const block of output.split(/^(?=\S)/m)) {
    const [, name, candidate] = /^(\S+):\n.*\n {2}Candidate: ([^(\s]+)/.exec(block) ?? [];
    const pins = [...block.matchAll(/^ (?:\*{3}| {3}) (\S+) (-?\d+)(?: \(phased \d+%\))?$/gm)];
    const versions = pins.sort((a, b) => Number(b[2]) - Number(a[2])).map(([, version = '']) => version);
    if (name && candidate) offers.set(name, { candidate, versions });
  }
  return offers;
}

async function refresh(ctx: Context, options: RefreshOptions): Promise<Dict> {
  const age = Date.now() - (statOf('/var/lib/apt/lists')?.mtimeMs ?? 0);
  if (options.cache_valid_time && age < options.cache_valid_time * 1000) return new Dict();
  const result = await whenUnlocked(ctx, () => tryTool(ctx, ['apt-get', '-q', 'update']));
  if (result.retcode !== 0) throw toolFailure('apt-get', result);
  const lines = [...result.stdout.matchAll(/^(Get|Hit|Ign|Err):\d+ (.*?)(?: \[[\d.,]+ \w?B\])?$/gm)];
  const failures = lines.filter(([, word]) => word === 'Err').map(([, , list]) => list);
  if (options.failhard && failures.length > 0) throw new CommandError(`Error getting repos: ${failures.join(', ')}`);
  return new Dict(lines.map(([, word, list = '']) => [list, word === 'Hit' ? null : word === 'Get']));
}

export const apt: PackageManager = {
  compare: compareDebianVersions,
  databaseFiles: ['/var/lib/dpkg/status'],
  archSeparator: ':',
  fileSuffix: '.deb',
  overridesHolds: true,
  notHeld: 'install',
  keepsConfig: true,
  downloadFolders: ['/var/cache/apt'],
  refresh,
  details: dpkgDetails,
  async read(ctx): Promise<Package[]> {
    return (await rowsOf(ctx, ['dpkg-query', '--show', FORMAT])).flatMap((row) => {
      const status = statusOf(row[3] ?? '');
      return status ? [packageOf(ctx, row, status)] : [];
    });
  },
  isProvided: async (_ctx, name, installed) => installed.some(({ provides }) => provides?.includes(name)),
  async inspect(ctx, path): Promise<Package> {
    const [row = []] = await rowsOf(ctx, ['dpkg-deb', '--show', FORMAT, '--', path]);
    return packageOf(ctx, row, 'installed');
  },
  async owner(ctx, path): Promise<string> {
    const { stdout } = await tryTool(ctx, ['dpkg-query', '--search', '--', path]);
    return /^(?!diversion by |local diversion )[^:\n]+/m.exec(stdout)?.[0] ?? '';
  },
  files: async (ctx, name) => (await runTool(ctx, ['dpkg-query', '--listfiles', '--', name])).match(/^\/.*/gm) ?? [],
  offers: async (ctx, names, options) =>
    parsePolicy(
      await runTool(ctx, ['apt-cache', '-q', ...LITERAL_NAMES, ...release(options), 'policy', '--', ...names]),
    ),
  async upgrades(ctx, options): Promise<Map<string, string>> {
    const action = options.dist_upgrade ? 'dist-upgrade' : 'upgrade';
    const plan = await runTool(ctx, ['apt-get', '--just-print', ...release(options), action]);
    return new Map(
      Array.from(plan.matchAll(/^Conf (\S+) \((\S+)/gm), ([, name = '', version = '']) => [name, version]),
    );
  },
  install(ctx, packages, options): Promise<ToolResult> {
    const flags = [...flag('--reinstall', options.reinstall), ...flag('--allow-downgrades', options.downgrade)];
    return aptGet(ctx, [...changeFlags(options), ...flags, 'install', '--', ...packages.map(operandOf)], options.env);
  },
  remove: (ctx, packages, purge) =>
    aptGet(ctx, [purge ? 'purge' : 'remove', '--', ...packages.map(({ name }) => name)]),
  autoremove: (ctx, purge) => aptGet(ctx, [...flag('--purge', purge), 'autoremove']),
  upgrade(ctx, names, options): Promise<ToolResult> {
    if (options.security || options.exclude.length > 0) {
      throw new CommandError(
        "apt has no 'security' or 'exclude'. Hold the packages, or name those to upgrade in 'pkgs'.",
      );
    }
    const everything = options.dist_upgrade ? 'dist-upgrade' : 'upgrade';
    const action = names.length > 0 ? ['--only-upgrade', 'install', '--', ...names] : [everything];
    const flags = [...changeFlags(options), ...flag('--allow-downgrades', options.allow_downgrades)];
    return aptGet(ctx, [...flags, ...action], options.env);
  },
  holds: async (_ctx, installed) => installed.filter(({ held }) => held).map(({ name }) => name),
  async setHolds(ctx, names, held): Promise<void> {
    const stdin = names.map((name) => `${name} ${held ? 'hold' : 'install'}\n`).join('');
    const result = await whenUnlocked(ctx, () => tryTool(ctx, ['dpkg', '--set-selections'], { stdin }));
    if (result.retcode !== 0) throw toolFailure('dpkg', result);
  },
};
