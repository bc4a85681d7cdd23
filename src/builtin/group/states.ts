import { type Args, p } from '../../plugin/params.js';
import { explained, perform, whyFailed } from '../../plugin/perform.js';
import {
  defineState,
  failed,
  impossible,
  type Plan,
  pending,
  type Report,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { Accounts } from '../../system/accounts/accounts.js';
import { accountParam } from '../../system/accounts/params.js';
import type { Group } from '../../system/passwd.js';
import { str } from '../../value/repr.js';
import { dict } from '../../value/value.js';

const presentParams = {
  name: accountParam.name("The group's name"),
  gid: accountParam.id('The group ID; by default the next free one'),
  system: p.bool("Choose the gid from the system's range").default(false),
  addusers: accountParam.names('Users who must be members').optional(),
  delusers: accountParam.names('Users who must not be members').optional(),
  members: accountParam.names('All the members').optional(),
  non_unique: p.bool('Allow a gid that is taken').default(false),
  local: accountParam.local,
};
type Wanted = Args<typeof presentParams>;

interface Differences {
  gid?: number;
  members?: string[];
  addusers?: string[];
  delusers?: string[];
}

function differences(a: Wanted, { gid, members }: Group): Differences {
  const missing = (a.members ?? a.addusers ?? []).filter((user) => !members.includes(user));
  const surplus = members.filter((user) => (a.members ? !a.members.includes(user) : a.delusers?.includes(user)));
  const found: Differences = a.gid !== null && a.gid !== gid ? { gid: a.gid } : {};
  if (a.members?.length && missing.length + surplus.length > 0) return { ...found, members: a.members };
  if (missing.length > 0) found.addusers = missing;
  if (surplus.length > 0) found.delusers = surplus;
  return found;
}

/** The result is the failure, if any of it cannot be done. */
async function reconcile(
  accounts: Accounts,
  a: Wanted,
  todo: Differences,
  failure: string,
): Promise<Report | undefined> {
  const { ctx } = accounts;
  const reason = await whyFailed(async () => {
    if (todo.gid !== undefined)
      await perform(ctx, 'group.chgid', [a.name, todo.gid], dict({ non_unique: a.non_unique }));
    if (todo.members) await perform(ctx, 'group.members', [a.name, todo.members.join(',')]);
    for (const user of todo.addusers ?? []) await perform(ctx, 'group.adduser', [a.name, user]);
    for (const user of todo.delusers ?? []) await perform(ctx, 'group.deluser', [a.name, user]);
  });
  if (reason === undefined) return undefined;
  const group = await accounts.group(a.name);
  return failed(`${failure}: ${reason}`, dict({ Failed: dict({ ...(group && differences(a, group)) }) }));
}

function planCreation(accounts: Accounts, a: Wanted): Plan {
  return pending(`Group ${a.name} set to be added`, dict(), async () => {
    const holder = a.gid === null || a.non_unique ? undefined : await accounts.groupWithId(a.gid);
    if (holder)
      return failed(`Group ${a.name} is not present but gid ${a.gid} is already taken by group ${holder.name}`);
    const kwargs = dict({ gid: a.gid, system: a.system, non_unique: a.non_unique, local: false });
    await explained(`Failed to create new group ${a.name}: `, accounts.groups.change('add', [a.name], kwargs));
    const members = a.members ?? a.addusers ?? [];
    const failure = `Group ${a.name} has been created but, some changes could not be applied`;
    return (
      (await reconcile(accounts, a, members.length > 0 ? { members } : {}, failure)) ??
      succeeded(`New group ${a.name} created`, await accounts.groupInfo(a.name))
    );
  });
}

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a group exists, with this ID and these members.',
    params: presentParams,
    plan: async (a, ctx) => {
      if (a.members && (a.addusers || a.delusers)) {
        return impossible(
          'Error: Conflicting options "members" with "addusers" and/or "delusers" can not be used together. ',
        );
      }
      if (a.addusers?.some((user) => a.delusers?.includes(user))) {
        return impossible('Error. Same user(s) can not be added and deleted simultaneously');
      }
      const accounts = await Accounts.of(ctx);
      const group = await accounts.group(a.name);
      if (!group) return planCreation(accounts, a);
      const todo = differences(a, group);
      const lines = Object.entries(todo).map(([key, value]) => `${key}: ${str(value)}\n`);
      if (lines.length === 0) return settled(`Group ${a.name} is present and up to date`);
      const comment = `The following group attributes are set to be changed:\n${lines.join('')}`;
      return pending(
        comment,
        dict(),
        async () =>
          (await reconcile(accounts, a, todo, `${comment}Some changes could not be applied`)) ??
          succeeded(comment, dict({ Final: 'All changes applied successfully' })),
      );
    },
  }),
  absent: defineState({
    summary: 'Make sure that a group does not exist.',
    params: { name: presentParams.name, local: accountParam.local },
    plan: async ({ name }, ctx) => {
      const accounts = await Accounts.of(ctx);
      if (!(await accounts.group(name))) return settled('Group not present');
      return pending(`Group ${name} is set for removal`, dict(), async () => {
        await explained(
          `Failed to remove group ${name}: `,
          accounts.groups.change('delete', [name], dict({ local: false })),
        );
        return succeeded(`Removed group ${name}`, dict().set(name, ''));
      });
    },
  }),
};
