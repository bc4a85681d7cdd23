import { basename, join } from 'node:path';
import { proxyUrl } from '../../config/proxy.js';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { keywordsFor, mappingOf, perform } from '../../plugin/perform.js';
import { toEnvironment } from '../../system/command/params.js';
import {
  flag,
  loginOf,
  option,
  safe,
  type ToolResult,
  toolFailure,
  tryTool,
  type UserLogin,
} from '../../system/command/tool.js';
import { fileParam } from '../../system/files/arguments.js';
import { isDirectory } from '../../system/files/inspect.js';
import { withPrivateCopies } from '../../system/files/private-copies.js';
import { findUser } from '../../system/passwd.js';
import { isExecutable, which } from '../../system/which.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';

/** These say which pip runs, in which folder and as whom. */
export const pipParams = {
  bin_env: fileParam.path("A virtualenv, a pip or a Python; by default the system's python3").optional(),
  user: p.str('The user to run pip as').optional(),
  cwd: fileParam.path('The folder to run pip in').optional(),
  env_vars: new Param('Environment variables', 'mapping', toEnvironment).default(null),
  use_vt: p.ignored("pip's output is returned at the end.", false),
};
type PipSettings = Omit<Args<typeof pipParams>, 'use_vt' | 'env_vars'> & { readonly env_vars?: Record<string, string> };

/** pip's own advice is for someone at a shell. */
const EXTERNALLY_MANAGED =
  "This Python belongs to the system's package manager (PEP 668). Set `bin_env` to a virtualenv, which " +
  "virtualenv.managed can make, or use pkg.installed for the system's own package. To change this Python anyway, " +
  "set `env_vars: {PIP_BREAK_SYSTEM_PACKAGES: '1'}`.";

const REMOVED = 'pip no longer has this option.';

function toArguments(value: Value): string[] {
  return p
    .list('')
    .coerce(value)
    .flatMap((item) => (item instanceof Dict ? [...item].flat().map(str) : str(item)));
}

/** A comma separates packages, unless it is within a package's versions or extras. */
function toPackages(value: Value): string[] {
  const split = (text: string): string[] => text.split(/,(?!\s*[<>=!~]|[^[\]]*\])/).map((item) => item.trim());
  const items = typeof value === 'string' ? split(value).filter(Boolean) : value;
  return safe.list(safe.operand('')).coerce(items);
}

export const installParams = {
  pkgs: new Param('The packages, each as pip takes it', 'list', toPackages).default(null),
  requirements: safe.list(safe.operand('Requirements files, on the minion or from `salt://`'), ',').default(null),
  ...pipParams,
  editable: safe.list(safe.operand('Projects to install in editable mode'), ',').default(null),
  find_links: safe.list(safe.line('More places to look for packages'), ',').default(null),
  index_url: safe.line('The package index').optional(),
  extra_index_url: safe.list(safe.line('More indexes'), ',').default(null),
  no_index: p.bool('Use no index').default(false),
  proxy: p.any('The proxy, in settings of `proxy_host`, or False for none').default(null),
  timeout: p.number('Seconds to wait for a server').optional(),
  trusted_host: safe.list(safe.line('Hosts that need no valid certificate'), ',').default(null),
  cert: fileParam.path('The certificate authorities').optional(),
  log: fileParam.path("A file for pip's full log").optional(),
  target: fileParam.path('A folder to install into').optional(),
  source: fileParam.path('A folder for editable checkouts').optional(),
  upgrade: p.bool('Install the newest version that fits').default(false),
  force_reinstall: p.bool('Install again what is installed').default(false),
  ignore_installed: p.bool('Overwrite what is installed').default(false),
  exists_action: p.oneOf('What to do about a path that exists', ['s', 'i', 'w', 'b']).optional(),
  no_deps: p.bool('Do not install dependencies').default(false),
  pre_releases: p.bool('Consider pre-releases').default(false),
  no_binary: safe.list(safe.line('Packages to build from source, or `:all:`'), ',').default(null),
  no_cache_dir: p.bool('Use no cache').default(false),
  cache_dir: fileParam.path('The cache').optional(),
  extra_args: new Param('More arguments for pip: words, or mappings of options to values', 'list', toArguments).default(
    null,
  ),
  global_options: p.unsupported(REMOVED),
  install_options: p.unsupported(REMOVED),
  download: p.unsupported(REMOVED),
  no_install: p.unsupported(REMOVED, false),
  no_download: p.unsupported(REMOVED, false),
  no_use_wheel: p.unsupported('Use `no_binary`.', false),
  disable_version_check: p.bool('Accepted for compatibility: pip never looks for a newer pip').default(false),
  use_wheel: p.ignored(REMOVED, false),
  build: p.ignored(REMOVED),
  mirrors: p.ignored(REMOVED),
  download_cache: p.ignored(REMOVED),
  allow_all_external: p.ignored(REMOVED, false),
  allow_external: p.ignored(REMOVED),
  allow_unverified: p.ignored(REMOVED),
  process_dependency_links: p.ignored(REMOVED, false),
};
export type Installation = Args<typeof installParams>;

export type RunAllResult = Pick<ToolResult, 'retcode' | 'stdout' | 'stderr'>;

/** The named function must answer as `cmd.run_all` does. */
export async function performRunAll(
  ctx: Context,
  name: string,
  args: readonly Value[],
  kwargs: Dict,
): Promise<RunAllResult> {
  const answer = mappingOf(await perform(ctx, name, args, kwargs));
  const text = (key: string): string => str(answer.get(key) ?? '');
  return { retcode: Number(answer.get('retcode') ?? 1), stdout: text('stdout'), stderr: text('stderr') };
}

/** States install through `pip.install`, so that a tree's own version of it serves too. */
export function performInstall(ctx: Context, a: Installation, saltenv: string): Promise<RunAllResult> {
  const kwargs = keywordsFor(installParams, { ...a, env_vars: dict(a.env_vars) });
  return performRunAll(ctx, 'pip.install', [], kwargs.set('saltenv', saltenv));
}

/** Python compares the names of packages in this form. */
export function normalizedName(name: string): string {
  return name.toLowerCase().replace(/[-_.]+/g, '-');
}

function commandOf(binEnv: string | null): string[] | undefined {
  const program =
    binEnv && isDirectory(binEnv)
      ? ['bin/python', 'bin/python3', 'python'].map((name) => join(binEnv, name)).find(isExecutable)
      : which(binEnv || 'python3');
  return program === undefined ? undefined : [program, ...(basename(program).includes('python') ? ['-m', 'pip'] : [])];
}

/** URLs may hold passwords, so they reach pip in its environment. */
function indexVariables({ opts }: Context, a: Partial<Installation>): Record<string, string> {
  const variables = {
    PIP_INDEX_URL: a.index_url,
    PIP_EXTRA_INDEX_URL: a.extra_index_url?.join(' '),
    PIP_PROXY: a.proxy === false ? undefined : (typeof a.proxy === 'string' && a.proxy) || proxyUrl(opts)?.href,
  };
  return Object.fromEntries(Object.entries(variables).flatMap(([name, value]) => (value ? [[name, value]] : [])));
}

function indexOptions(a: Partial<Installation>): string[] {
  return [
    ...(a.find_links ?? []).flatMap((link) => ['--find-links', link]),
    ...(a.trusted_host ?? []).flatMap((host) => ['--trusted-host', host]),
    ...flag('--no-index', a.no_index),
    ...flag('--pre', a.pre_releases),
    ...option('--timeout', a.timeout),
    ...option('--cert', a.cert),
  ];
}

/** `pip list` gives the `latest_` fields only with `--outdated`. */
type ListedPackage = Readonly<Record<'name' | 'version' | 'latest_version' | 'latest_filetype', string>>;

export class Pip {
  private constructor(
    private readonly ctx: Context,
    private readonly command: readonly string[],
    private readonly settings: PipSettings & Partial<Installation>,
    private readonly login: UserLogin | undefined,
  ) {}

  static async at(ctx: Context, settings: PipSettings & Partial<Installation>): Promise<Pip> {
    const command = commandOf(settings.bin_env);
    if (!command) throw new CommandError(`Could not find a pip binary in ${settings.bin_env ?? 'python3'}`);
    if (settings.cwd && !isDirectory(settings.cwd)) throw new CommandError(`${settings.cwd} is not a directory`);
    return new Pip(ctx, command, settings, await loginOf(ctx, settings.user ?? ctx.runas));
  }

  /** Nothing counts as installed while an earlier state has yet to provide the user, the virtualenv or pip. */
  static async installedAt(ctx: Context, settings: PipSettings & Partial<Installation>): Promise<Map<string, string>> {
    const user = settings.user ?? ctx.runas;
    if (!commandOf(settings.bin_env) || (user && !(await findUser(user)))) return new Map();
    try {
      return await (await Pip.at(ctx, { ...settings, cwd: null })).installed();
    } catch (error) {
      if (error instanceof CommandError && error.message.includes('No module named pip')) return new Map();
      throw error;
    }
  }

  async attempt(...args: readonly string[]): Promise<ToolResult> {
    const { settings, login } = this;
    const env = {
      PIP_DISABLE_PIP_VERSION_CHECK: '1',
      PIP_NO_INPUT: '1',
      PYTHONUTF8: '1',
      ...indexVariables(this.ctx, settings),
      ...settings.env_vars,
    };
    const result = await tryTool(this.ctx, [...this.command, ...args], { cwd: settings.cwd ?? '/', env, login });
    const isRefused = result.retcode !== 0 && result.stderr.includes('externally-managed-environment');
    return isRefused ? { ...result, stderr: `${result.stderr}\n\n${EXTERNALLY_MANAGED}` } : result;
  }

  async run(...args: readonly string[]): Promise<string> {
    const result = await this.attempt(...args);
    if (result.retcode !== 0) throw toolFailure('pip', result);
    return result.stdout;
  }

  /** The result maps each normalised name to its version. */
  async installed(): Promise<Map<string, string>> {
    const listed = await this.#list(option('--path', this.settings.target));
    return new Map(listed.map(({ name, version }) => [normalizedName(name), version]));
  }

  upgrades(): Promise<ListedPackage[]> {
    return this.#list(['--outdated', ...indexOptions(this.settings)]);
  }

  /** The result maps the normalised name of each outdated package to its newest version. */
  async outdated(): Promise<Map<string, string>> {
    return new Map((await this.upgrades()).map(({ name, latest_version }) => [normalizedName(name), latest_version]));
  }

  /** The versions come oldest first, and include pre-releases. */
  async versionsOf(name: string): Promise<string[]> {
    const { stdout } = await this.attempt('index', 'versions', '--pre', '--', name);
    return /^Available versions: (.*)/m.exec(stdout)?.[1]?.split(', ').reverse() ?? [];
  }

  async freeze(): Promise<string[]> {
    return (await this.run('freeze', '--all')).split('\n').filter(Boolean);
  }

  install(a: Installation, saltenv: string): Promise<ToolResult> {
    return this.#withRequirements(a.requirements, saltenv, (requirements) =>
      this.attempt(
        'install',
        ...requirements,
        ...indexOptions(a),
        ...a.editable.flatMap((project) => ['--editable', project]),
        ...option('--log', a.log),
        ...option('--target', a.target),
        ...option('--src', a.source),
        ...option('--exists-action', a.exists_action),
        ...option('--no-binary', a.no_binary.join(',') || null),
        ...option('--cache-dir', a.cache_dir),
        ...flag('--no-cache-dir', a.no_cache_dir),
        ...flag('--upgrade', a.upgrade),
        ...flag('--force-reinstall', a.force_reinstall),
        ...flag('--ignore-installed', a.ignore_installed),
        ...flag('--no-deps', a.no_deps),
        ...a.extra_args,
        '--',
        ...a.pkgs,
      ),
    );
  }

  uninstall(
    a: Pick<Installation, 'pkgs' | 'requirements' | 'log' | 'extra_args'>,
    saltenv: string,
  ): Promise<ToolResult> {
    return this.#withRequirements(a.requirements, saltenv, (requirements) =>
      this.attempt('uninstall', '--yes', ...requirements, ...option('--log', a.log), ...a.extra_args, '--', ...a.pkgs),
    );
  }

  #withRequirements(
    files: readonly string[],
    saltenv: string,
    use: (options: string[]) => Promise<ToolResult>,
  ): Promise<ToolResult> {
    return withPrivateCopies(this.ctx, files, { saltenv, login: this.login }, (paths) =>
      use(paths.flatMap((path) => ['--requirement', path])),
    );
  }

  async #list(options: readonly string[]): Promise<ListedPackage[]> {
    const output = await this.run('list', '--format=json', ...options);
    const listing = output.split('\n').findLast((line) => /^\[(\{|\])/.test(line));
    if (listing === undefined) throw new CommandError(`pip did not list its packages: ${output}`);
    return JSON.parse(listing) as ListedPackage[];
  }
}
