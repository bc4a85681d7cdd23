import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { flag, runTool, type ToolResult, toolFailure, tryTool } from '../command/tool.js';
import { inOwnScope } from '../services/systemd-scope.js';
import type { AvailableVersions, Package, PackageChoice, PackageManager } from './manager.js';
import type { ChangeOptions, RepoOptions, UpgradeOptions } from './params.js';
import { environmentOf, rowsOf } from './programs.js';
import { FIELDS, offersIn, oldestFirst, packageOf, rpmDatabase, splitArchitecture } from './rpm.js';

const DNF = ['dnf', '--quiet', '--assumeyes'];
const NO_SUCH_COMMAND = /No such command|Unknown argument/;
const UPDATES_AVAILABLE = 100;

/** dnf wants the architecture after the version. */
export function operandOf({ name, version, path }: PackageChoice): string {
  if (path !== undefined || version === null) return path ?? name;
  const [base, architecture] = splitArchitecture(name);
  return `${base}-${version}${architecture}`;
}

function upgradeFlags({ security, exclude = [] }: Partial<UpgradeOptions>): string[] {
  return [...flag('--security', security), ...exclude.map((name) => `--exclude=${name}`)];
}

/** The packages in a table from `list` or `check-update`, in which a long row may be folded. */
export function packagesIn(ctx: Context, table: string): Package[] {
  const rows = table.replace(/^Obsoleting packages.*/ims, '').matchAll(/^(\S+)\.(\w+)\s+(?:(\d+):)?(\S+-\S+)\s/gm);
  return Array.from(rows)
    .filter(([, , architecture]) => architecture !== 'src')
    .map(([, name = '', architecture = '', epoch = '', version = '']) =>
      packageOf(ctx, [name, epoch, version, architecture]),
    );
}

function newestIn(ctx: Context, table: string): Map<string, string> {
  return new Map(oldestFirst(packagesIn(ctx, table)).map(({ name, version }) => [name, version]));
}

/** dnf 4 indents a list's items under its heading. dnf 5 puts each after a colon, and the first beside the heading. */
export function readGroup(description: string): Map<string, string[]> {
  const lists = new Map<string, string[]>();
  let items: string[] | undefined;
  for (const line of description.split('\n')) {
    const [, heading = '', item = ''] = /^(?:([^:]*):)?(.*)$/.exec(line.trim()) ?? [];
    if (heading !== '') {
      items = /^\w+ (packages|groups)$/i.test(heading.trim()) ? [] : undefined;
      if (items) lists.set(heading.trim().toLowerCase(), items);
    }
    if (item.trim() !== '') items?.push(item.trim());
  }
  return lists;
}

/** What differs between dnf and yum in the commands that they share. */
interface Dialect {
  readonly program: 'dnf' | 'yum';
  liftExcludes(which: string): string;
  weakDependencies(wanted: boolean): string[];
  holds(ctx: Context, installed: readonly Package[], full?: boolean): Promise<string[]>;
}

/** The commands that dnf took over from yum. */
export class DnfCommands {
  constructor(private readonly dialect: Dialect) {}

  repoFlags(options: RepoOptions): string[] {
    const only = options.fromrepo ?? options.repo;
    return [
      ...(only ? ['*'] : options.disablerepo).map((id) => `--disablerepo=${id}`),
      ...(only ? [only] : options.enablerepo).map((id) => `--enablerepo=${id}`),
      ...(options.disableexcludes ? [this.dialect.liftExcludes(options.disableexcludes)] : []),
      ...options.setopt.map((setting) => `--setopt=${setting}`),
    ];
  }

  change(ctx: Context, action: string, operands: readonly string[], options?: ChangeOptions): Promise<ToolResult> {
    const words = this.#words(action, ...(options ? this.#changeFlags(options) : []), ...operands);
    return tryTool(ctx, inOwnScope(ctx, words), { env: environmentOf(options?.env ?? null) });
  }

  manager(): Omit<PackageManager, 'offers'> {
    const { program, holds } = this.dialect;
    return {
      ...rpmDatabase,
      downloadFolders: program === 'yum' ? ['/var/cache/yum'] : ['/var/cache/dnf', '/var/cache/libdnf5'],
      holds,
      refresh: async (ctx, options) => {
        await runTool(ctx, this.#words('clean', ...this.repoFlags(options), 'expire-cache'));
        return (await this.#checkUpdate(ctx, this.repoFlags(options))).retcode === UPDATES_AVAILABLE || null;
      },
      upgrades: async (ctx, options) => {
        const held = await holds(ctx, []);
        const { stdout } = await this.#checkUpdate(ctx, [...this.repoFlags(options), ...upgradeFlags(options)]);
        return new Map([...newestIn(ctx, stdout)].filter(([name]) => !held.includes(name)));
      },
      install: (ctx, packages, options) =>
        this.change(ctx, options.reinstall ? 'reinstall' : 'install', packages.map(operandOf), options),
      remove: (ctx, packages) => this.change(ctx, 'remove', packages.map(operandOf)),
      autoremove: (ctx) => this.change(ctx, 'autoremove', []),
      upgrade: (ctx, names, options) => this.change(ctx, 'upgrade', [...upgradeFlags(options), ...names], options),
    };
  }

  #words(...args: string[]): string[] {
    return [this.dialect.program, '--quiet', '--assumeyes', ...args];
  }

  #changeFlags(options: ChangeOptions): string[] {
    return [
      ...this.repoFlags(options),
      ...flag('--nogpgcheck', options.skip_verify),
      ...(options.install_recommends === null ? [] : this.dialect.weakDependencies(options.install_recommends)),
      ...flag('--downloadonly', options.downloadonly),
    ];
  }

  async #checkUpdate(ctx: Context, flags: readonly string[]): Promise<ToolResult> {
    const result = await tryTool(ctx, this.#words('check-update', ...flags));
    if (result.retcode !== 0 && result.retcode !== UPDATES_AVAILABLE) throw toolFailure(this.dialect.program, result);
    return result;
  }
}

const commands = new DnfCommands({
  program: 'dnf',
  // dnf 5 has only the setting, and writes `*` where dnf 4 writes `all`.
  liftExcludes: (which) => `--setopt=disable_excludes=${which.replace(/^all$/, 'all,*')}`,
  weakDependencies: (wanted) => [`--setopt=install_weak_deps=${wanted}`],
  async holds(ctx, _installed, full): Promise<string[]> {
    const result = await tryTool(ctx, [...DNF, 'versionlock', 'list']);
    if (result.retcode !== 0 && !NO_SUCH_COMMAND.test(result.stderr)) throw toolFailure('dnf', result);
    // dnf 4 prints `name-epoch:version-release.*`, and dnf 5 `Package name: name`. A `!` marks a banned version.
    const locks = result.stdout.matchAll(/^(?:Package name: (\S+)$(?!\nevr !=)|([^!\s]+)-\d+:\S+$)/gm);
    return Array.from(locks, ([lock, five, four = '']) => five ?? (full ? lock : four));
  },
});

export const dnf: PackageManager = {
  ...commands.manager(),
  async offers(ctx, names, options): Promise<Map<string, AvailableVersions>> {
    const flags = commands.repoFlags(options);
    const query = [...DNF, 'repoquery', ...flags, '--queryformat', `${FIELDS}\t%{repoid}\n`, ...names];
    const rows = (await rowsOf(ctx, query)).filter((row) => row[3] !== 'src');
    // `repoquery` ignores the repositories' priorities, which `list` applies. They can matter only among several.
    const inSeveral = new Set(rows.map((row) => row[4])).size > 1;
    const chosen = newestIn(ctx, inSeveral ? await runTool(ctx, [...DNF, 'list', ...flags, ...names]) : '');
    return offersIn(
      rows.map((row) => packageOf(ctx, row)),
      chosen,
    );
  },
  async groupLists(ctx, name, options): Promise<Map<string, string[]>> {
    const describe = async (kind: string): Promise<string> =>
      (await tryTool(ctx, [...DNF, kind, 'info', ...commands.repoFlags(options), name])).stdout;
    // dnf 5 has a command of its own for environments.
    return readGroup((await describe('group')) || (await describe('environment')));
  },
  async setHolds(ctx, names, held): Promise<void> {
    const result = await tryTool(ctx, [...DNF, 'versionlock', held ? 'add' : 'delete', ...names]);
    if (result.retcode === 0) return;
    if (!NO_SUCH_COMMAND.test(result.stderr)) throw toolFailure('dnf', result);
    throw new CommandError('Cannot proceed, python3-dnf-plugin-versionlock is not installed.');
  },
};
