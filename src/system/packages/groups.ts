import { CommandError } from '../../core/errors.js';
import type { Packages } from './packages.js';
import type { RepoOptions } from './params.js';

export type GroupMembers = Record<'mandatory' | 'default' | 'optional', string[]>;

/** The packages of a group or, for an environment, of the groups that it needs. */
export async function groupMembers(packages: Packages, name: string, options: RepoOptions): Promise<GroupMembers> {
  const { ctx, manager } = packages;
  if (!manager.groupLists) throw new CommandError('pkg.group_install not available for this platform');
  const lists = await manager.groupLists(ctx, name, options);
  if (lists.size === 0) throw new CommandError(`Group '${name}' not found.`);
  const listed = (kind: string): string[] => lists.get(`${kind} packages`) ?? [];
  const members = { mandatory: listed('mandatory'), default: listed('default'), optional: listed('optional') };
  const needed = lists.get('mandatory groups') ?? lists.get('required groups') ?? [];
  for (const inner of needed.filter((other) => other !== name)) {
    const more = await groupMembers(packages, inner, options);
    for (const kind of ['mandatory', 'default', 'optional'] as const) members[kind].push(...more[kind]);
  }
  return members;
}
