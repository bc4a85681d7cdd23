import { unescape as decodePercent } from 'node:querystring';
import { CommandError } from '../../../core/errors.js';
import { redactUrl } from '../../../core/redact.js';
import type { Context } from '../../../plugin/context.js';
import { type Args, p } from '../../../plugin/params.js';
import { explained, perform } from '../../../plugin/perform.js';
import {
  flag,
  loginOf,
  option,
  safe,
  type ToolResult,
  toolFailure,
  tryTool,
  type UserLogin,
} from '../../../system/command/tool.js';
import { fileParam } from '../../../system/files/arguments.js';
import { isDirectory } from '../../../system/files/inspect.js';
import { withPrivateCopies } from '../../../system/files/private-copies.js';
import { str } from '../../../value/repr.js';
import { dict } from '../../../value/value.js';

export const url = safe.operand("The repository's URL or path");
export const cwd = fileParam.absolutePath('The working copy');

export const accessParams = {
  user: p.str('The user to run git as').optional(),
  password: p.ignored('It is for Windows.'),
  identity: p.strings('Private keys for SSH, on the minion or from `salt://`').default(null),
  https_user: safe.line('The user for an HTTPS remote').optional(),
  https_pass: safe.line('The password for an HTTPS remote').optional(),
  output_encoding: p.unsupported("git's output is read as UTF-8."),
};

/** The operand, or nothing if there is none. */
export function given(operand: string | null): string[] {
  return operand === null ? [] : [operand];
}

/** How to reach a remote, and as whom. */
export interface GitAccess {
  readonly user: string | null;
  readonly url?: string | null;
  readonly identity?: readonly string[];
  readonly https_user?: string | null;
  readonly https_pass?: string | null;
  readonly saltenv?: string;
  /** These go before git's command. */
  readonly git_opts?: readonly string[];
}

interface Remote {
  /** The URL with its password taken out. */
  readonly url: string;
  readonly secret?: { readonly origin: string; readonly user: string; readonly password: string };
}

/** These shell texts are fixed. What varies reaches them in variables, which other users cannot see. */
const CREDENTIAL_HELPER =
  '!f() { printf "username=%s\\npassword=%s\\n" "$SALTPAN_GIT_USER" "$SALTPAN_GIT_PASSWORD"; }; f';
const SSH_COMMAND = 'ssh -oBatchMode=yes -oStrictHostKeyChecking=accept-new';

const REMOTE_COMMANDS = ['clone', 'fetch', 'pull', 'push', 'ls-remote', 'submodule'];

/** The `git@` of an SSH URL is no secret, but the user of an HTTP one may be a token. */
export function shownUrl(url: string): string {
  return /^https?:/i.test(url) ? redactUrl(url) : url;
}

function remoteOf(access: Omit<GitAccess, 'user'>): Remote {
  const { https_user, https_pass } = access;
  const text = access.url ?? '';
  const url = /^https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (https_user && url?.protocol !== 'https:') throw new CommandError('Basic Auth only supported for HTTPS');
  if (!url || !(https_user || url.password)) return { url: text };
  const [user, password] = https_user
    ? [https_user, https_pass ?? '']
    : [decodePercent(url.username), decodePercent(url.password)];
  return { url: text.replace(/\/\/[^/]*@/, '//'), secret: { origin: url.origin, user, password } };
}

/** Runs git in one folder, as one user, with one remote's credentials. */
export class Git {
  private constructor(
    private readonly ctx: Context,
    readonly folder: string,
    private readonly access: GitAccess,
    private readonly login: UserLogin | undefined,
    private readonly remote: Remote,
  ) {}

  static async in(ctx: Context, folder: string, access: GitAccess): Promise<Git> {
    return new Git(ctx, folder, access, await loginOf(ctx, access.user ?? ctx.runas), remoteOf(access));
  }

  /** The remote's URL, safe for a command line. */
  get url(): string {
    return this.remote.url;
  }

  /** Salt stores the password in a remote's URL. While it is still the right one, that is the same remote. */
  isOwnUrl(stored: string | undefined): boolean {
    const { url, secret } = remoteOf({ url: stored });
    return url === this.url && (!secret || JSON.stringify(secret) === JSON.stringify(this.remote.secret));
  }

  async attempt(...args: readonly string[]): Promise<ToolResult> {
    const { ctx, login, folder: cwd } = this;
    if (!isDirectory(cwd)) throw new CommandError(`${cwd} is not a directory`);
    const { secret } = this.remote;
    const { identity = [], saltenv = 'base', git_opts = [] } = this.access;
    const helper = secret
      ? ['-c', 'credential.helper=', '-c', `credential.${secret.origin}.helper=${CREDENTIAL_HELPER}`]
      : [];
    const command = args.find((arg) => /^[a-z][a-z-]*$/.test(arg)) ?? '';
    const keys = REMOTE_COMMANDS.includes(command) ? identity : [];
    return withPrivateCopies(ctx, keys, { saltenv, login }, (paths) => {
      const env: Record<string, string> = { GIT_TERMINAL_PROMPT: '0' };
      if (secret) Object.assign(env, { SALTPAN_GIT_USER: secret.user, SALTPAN_GIT_PASSWORD: secret.password });
      for (const [at, path] of paths.entries()) {
        env[`SALTPAN_GIT_KEY_${at}`] = path;
        env.GIT_SSH_COMMAND = `${env.GIT_SSH_COMMAND ?? SSH_COMMAND} -i "$SALTPAN_GIT_KEY_${at}"`;
      }
      return tryTool(ctx, ['git', ...helper, ...git_opts, ...args], { cwd, env, login });
    });
  }

  /** Clones the remote into the folder, by way of `git.clone`. */
  async clone(opts: readonly string[]): Promise<void> {
    const { url = null, user, identity, https_user, https_pass, saltenv } = this.access;
    const keys = identity?.length ? [...identity] : null;
    const kwargs = dict({ opts: [...opts], user, identity: keys, https_user, https_pass, saltenv });
    await explained('Clone failed: ', perform(this.ctx, 'git.clone', [this.folder, url], kwargs));
  }

  /** Runs git and returns both of its streams. A failure throws. */
  async report(...args: readonly string[]): Promise<ToolResult> {
    const result = await this.attempt(...args);
    if (result.retcode === 0) return result;
    throw toolFailure('git', { ...result, stderr: result.stderr.replace(/https?:\/\/[^\s']+/g, redactUrl) });
  }

  async run(...args: readonly string[]): Promise<string> {
    return (await this.report(...args)).stdout;
  }

  async lines(...args: readonly string[]): Promise<string[]> {
    return (await this.run(...args)).split('\n').filter(Boolean);
  }

  /** The answer to a question to which git may say no by exiting with 1. */
  async ask(...args: readonly string[]): Promise<string | undefined> {
    const result = await this.attempt(...args);
    if (result.retcode > 1 || result.retcode < 0) throw toolFailure('git', result);
    return result.retcode === 0 ? result.stdout : undefined;
  }

  commitOf(rev: string): Promise<string | undefined> {
    return this.ask('rev-parse', '--quiet', '--verify', `${rev}^{commit}`);
  }

  /** The current branch, or undefined when HEAD is detached. */
  async branch(): Promise<string | undefined> {
    return (await this.ask('symbolic-ref', '--quiet', 'HEAD'))?.replace(/^refs\/heads\//, '');
  }

  /** A value in the repository's own configuration. */
  setting(key: string): Promise<string | undefined> {
    return this.ask('config', '--local', '--', key);
  }

  /** The names below `refs/heads`, `refs/tags` or `refs/remotes`. */
  refNames(kind: 'heads' | 'tags' | 'remotes'): Promise<string[]> {
    return this.lines('for-each-ref', '--format=%(refname:strip=2)', `refs/${kind}/`);
  }

  /** The commit of each ref of the remote. It is asked from `/`, as the folder may not exist yet. */
  remoteRefs(): Promise<Map<string, string>> {
    const outside = new Git(this.ctx, '/', this.access, this.login, this.remote);
    return explained('Failed to check remote refs: ', outside.listRefs([], this.url));
  }

  /** Runs `git ls-remote`, and returns the commit of each ref. */
  async listRefs(options: readonly string[], remote: string, ...patterns: string[]): Promise<Map<string, string>> {
    const lines = await this.lines('ls-remote', ...options, '--', remote, ...patterns);
    return new Map(lines.map((line) => line.split('\t')).map(([sha = '', ref = '']) => [ref, sha]));
  }
}

export const initParams = {
  template: fileParam.path("git's template folder").optional(),
  separate_git_dir: fileParam.path("Where to keep git's own files").optional(),
  shared: p.any('Who may use it: a value for `git init --shared`').default(null),
};

export function initOptions(a: Args<typeof initParams> & { readonly bare: boolean }): string[] {
  // YAML has made the mode 0660 the number 660.
  const shared = typeof a.shared === 'number' ? `0${a.shared}` : str(a.shared).toLowerCase();
  return [
    ...flag('--bare', a.bare),
    ...option('--template', a.template),
    ...option('--separate-git-dir', a.separate_git_dir),
    ...flag(`--shared=${shared}`, a.shared !== null),
  ];
}
