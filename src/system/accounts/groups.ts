import type { Context } from '../../plugin/context.js';
import { type Dict, dict } from '../../value/value.js';
import { flag, option, runTool } from '../command/tool.js';
import type { Group } from '../passwd.js';

interface GroupNumber {
  readonly name: string;
  readonly gid: number | null;
  readonly non_unique: boolean;
}

export function describeGroup(group: Group | undefined): Dict {
  return dict(group && { ...group, members: [...group.members] });
}

function numbering({ gid, non_unique }: GroupNumber): string[] {
  return [...option('-g', gid), ...flag('-o', non_unique && gid !== null)];
}

export const groupadd = {
  add: (ctx: Context, a: GroupNumber & { readonly system: boolean }): Promise<string> =>
    runTool(ctx, ['groupadd', ...numbering(a), ...flag('-r', a.system), '--', a.name]),
  renumber: (ctx: Context, a: GroupNumber): Promise<string> =>
    runTool(ctx, ['groupmod', ...numbering(a), '--', a.name]),
  delete: (ctx: Context, name: string): Promise<string> => runTool(ctx, ['groupdel', '--', name]),
  /** Adds one user, deletes one, or sets the comma-separated list of all. */
  changeMembers: (ctx: Context, name: string, how: 'add' | 'delete' | 'members', users: string): Promise<string> =>
    runTool(ctx, ['gpasswd', `--${how}`, users, '--', name]),
};
