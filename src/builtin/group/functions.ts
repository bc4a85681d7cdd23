import { defineFunction, type FunctionTable, runningIn } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { describeGroup } from '../../system/accounts/groups.js';
import { accountParam } from '../../system/accounts/params.js';
import { GROUP_PROVIDERS } from '../../system/accounts/registry.js';
import { allGroups, findGroup } from '../../system/passwd.js';
import { loadDriver } from '../../system/provider.js';

const { root, local } = accountParam;
const name = accountParam.name("The group's name");
const username = accountParam.name("The user's name");
const non_unique = p.bool('Allow a gid that is taken').default(false);

/** A change runs in a job process, so that a stop of the daemon cannot cut it short. */
export const functions: FunctionTable = runningIn('shared process', {
  info: defineFunction({
    summary: 'Describe a group, or give an empty mapping if there is none.',
    params: { name: p.str("The group's name"), root },
    runsIn: 'daemon',
    run: (a) => findGroup(a.name).then(describeGroup),
  }),
  getent: defineFunction({
    summary: 'Describe every group.',
    params: { refresh: p.bool('Groups are always read afresh').default(false), root },
    runsIn: 'daemon',
    run: async () => (await allGroups()).map(describeGroup),
  }),
  add: defineFunction({
    summary: 'Add a group.',
    params: {
      name,
      gid: accountParam.id('The group ID; by default the next free one'),
      system: p.bool("Choose the gid from the system's range").default(false),
      root,
      non_unique,
      local,
    },
    run: async (a, ctx) => (await loadDriver(GROUP_PROVIDERS, ctx)).add(ctx, a).then(() => true),
  }),
  delete: defineFunction({
    summary: 'Remove a group.',
    params: { name, root, local },
    run: async (a, ctx) => (await loadDriver(GROUP_PROVIDERS, ctx)).delete(ctx, a.name).then(() => true),
  }),
  chgid: defineFunction({
    summary: "Change a group's ID.",
    params: { name, gid: p.int('The new ID'), root, non_unique },
    run: async (a, ctx) => (await loadDriver(GROUP_PROVIDERS, ctx)).renumber(ctx, a).then(() => true),
  }),
  adduser: defineFunction({
    summary: 'Add a user to a group.',
    params: { name, username, root },
    run: async (a, ctx) =>
      (await loadDriver(GROUP_PROVIDERS, ctx)).changeMembers(ctx, a.name, 'add', a.username).then(() => true),
  }),
  deluser: defineFunction({
    summary: 'Take a user out of a group.',
    params: { name, username, root },
    run: async (a, ctx) => {
      if ((await findGroup(a.name))?.members.includes(a.username))
        await (await loadDriver(GROUP_PROVIDERS, ctx)).changeMembers(ctx, a.name, 'delete', a.username);
      return true;
    },
  }),
  members: defineFunction({
    summary: "Replace a group's members.",
    params: { name, members_list: accountParam.names('The users'), root },
    run: async (a, ctx) =>
      (await loadDriver(GROUP_PROVIDERS, ctx))
        .changeMembers(ctx, a.name, 'members', a.members_list.join(','))
        .then(() => true),
  }),
});
