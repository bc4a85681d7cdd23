import { CommandError } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { type Args, p } from '../../../plugin/params.js';
import { safe } from '../../../system/command/tool.js';
import { Git, type GitAccess, given } from './repository.js';

export const gitConfigParams = {
  key: safe.operand('The key, such as user.email'),
  value: p.str('Its value').optional(),
  multivar: safe.list(p.str('All its values'), ',').optional(),
  value_regex: p.str('Only values that match this').optional(),
  global: p.bool("Use the user's own configuration and not a repository's").default(false),
};

export function wantedValues({ value, multivar }: Pick<Args<typeof gitConfigParams>, 'value' | 'multivar'>): string[] {
  if (value !== null && multivar !== null) throw new CommandError("Only one of 'value' and 'multivar' is permitted");
  if (value === null && !multivar?.length) throw new CommandError("One of 'value' and 'multivar' is required");
  return value === null ? [...(multivar ?? [])] : [value];
}

/** The configuration of one repository or one user. */
export class GitConfig {
  private constructor(
    private readonly git: Git,
    private readonly command: readonly string[],
  ) {}

  static async of(ctx: Context, repo: string | null, a: GitAccess & { readonly global: boolean }): Promise<GitConfig> {
    const folder = a.global ? '/' : repo;
    if (!folder) throw new CommandError("Non-global config options require the 'repo' argument to be set");
    return new GitConfig(await Git.in(ctx, folder, a), ['config', a.global ? '--global' : '--local']);
  }

  /** The result is null if the key is not set. */
  async values(key: string): Promise<string[] | null> {
    return (await this.#entries('--get-all', key)) ?? null;
  }

  async matching(keyPattern: string, valuePattern: string | null): Promise<Map<string, string[]>> {
    const entries = (await this.#entries('--get-regexp', keyPattern, ...given(valuePattern))) ?? [];
    const found = new Map<string, string[]>();
    for (const [key = '', ...lines] of entries.map((entry) => entry.split('\n'))) {
      found.set(key, [...(found.get(key) ?? []), lines.join('\n')]);
    }
    return found;
  }

  async set(key: string, values: readonly string[], keepsOld = false): Promise<void> {
    for (const [at, value] of values.entries())
      await this.git.run(...this.command, at === 0 && !keepsOld ? '--replace-all' : '--add', '--', key, value);
  }

  async unset(key: string, valuePattern: string | null, all: boolean): Promise<void> {
    await this.git.run(...this.command, all ? '--unset-all' : '--unset', '--', key, ...given(valuePattern));
  }

  async #entries(action: string, ...operands: string[]): Promise<string[] | undefined> {
    return (await this.git.ask(...this.command, '--null', action, '--', ...operands))?.split('\0').slice(0, -1);
  }
}
