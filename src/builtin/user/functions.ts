import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, runningIn } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { accountParam } from '../../system/accounts/params.js';
import { USER_PROVIDERS } from '../../system/accounts/registry.js';
import {
  DETAILS,
  describeUser,
  groupNamesOf,
  newUserParams,
  requireUser,
  userInfo,
} from '../../system/accounts/users.js';
import { flag } from '../../system/command/tool.js';
import { groupName } from '../../system/files/permissions.js';
import { allGroups, allUsers, findUser } from '../../system/passwd.js';
import { loadDriver } from '../../system/provider.js';

const anyName = p.str("The user's name");
const { name } = newUserParams;
const { root, local } = accountParam;

async function change(ctx: Context, user: string, ...options: string[]): Promise<true> {
  await requireUser(user);
  await (await loadDriver(USER_PROVIDERS, ctx)).modify(ctx, user, options);
  return true;
}

function detailSetter(detail: (typeof DETAILS)[number]): FunctionSpec {
  return defineFunction({
    summary: `Set the \`${detail}\` part of a user's comment field.`,
    params: { name, [detail]: newUserParams[detail], root },
    run: async (a, ctx) =>
      (await loadDriver(USER_PROVIDERS, ctx))
        .setDetail(ctx, String(a.name), detail, String(a[detail] ?? ''))
        .then(() => true),
  });
}

/** A change runs in a job process, so that a stop of the daemon cannot cut it short. */
export const functions: FunctionTable = runningIn('shared process', {
  info: defineFunction({
    summary: 'Describe a user, or give an empty mapping if there is none.',
    params: { name: anyName, root },
    examples: ["salt '*' user.info www-data"],
    runsIn: 'daemon',
    run: (a) => userInfo(a.name),
  }),
  getent: defineFunction({
    summary: 'Describe every user.',
    params: { refresh: p.bool('Accounts are always read afresh').default(false), root },
    runsIn: 'daemon',
    run: async () => {
      const [users, groups] = await Promise.all([allUsers(), allGroups()]);
      return users.map((user) => {
        const own = groups.filter(({ gid, members }) => gid === user.gid || members.includes(user.name));
        return describeUser(user, own.map((group) => group.name).sort());
      });
    },
  }),
  list_users: defineFunction({
    summary: "List the users' names.",
    params: { root },
    runsIn: 'daemon',
    run: async () => (await allUsers()).map((user) => user.name).sort(),
  }),
  list_groups: defineFunction({
    summary: 'List the groups that a user belongs to.',
    params: { name: anyName },
    runsIn: 'daemon',
    run: (a) => findUser(a.name).then((user) => (user ? groupNamesOf(user) : [])),
  }),
  primary_group: defineFunction({
    summary: "Give the name of a user's primary group.",
    params: { name: anyName },
    runsIn: 'daemon',
    run: async (a) => String(await groupName((await requireUser(a.name)).gid)),
  }),
  add: defineFunction({
    summary: 'Add a user.',
    params: newUserParams,
    examples: ["salt '*' user.add deploy shell=/bin/bash groups=adm,www-data"],
    run: async (a, ctx) => (await loadDriver(USER_PROVIDERS, ctx)).add(ctx, a).then(() => true),
  }),
  delete: defineFunction({
    summary: 'Remove a user.',
    params: {
      name,
      remove: p.bool('Remove the home folder and mail too').default(false),
      force: p.bool('Even if the user is logged in').default(false),
      root,
      local,
    },
    run: async (a, ctx) =>
      (await loadDriver(USER_PROVIDERS, ctx)).delete(ctx, a.name, a.remove, a.force).then(() => true),
  }),
  rename: defineFunction({
    summary: "Change a user's name.",
    params: { name, new_name: accountParam.name('The new name'), root },
    run: async (a, ctx) => {
      if (await findUser(a.new_name)) throw new CommandError(`User '${a.new_name}' already exists`);
      return change(ctx, a.name, '-l', a.new_name);
    },
  }),
  chuid: defineFunction({
    summary: "Change a user's ID.",
    params: { name, uid: p.int('The new ID'), root },
    run: (a, ctx) => change(ctx, a.name, '-u', String(a.uid)),
  }),
  chgid: defineFunction({
    summary: "Change a user's primary group.",
    params: { name, gid: accountParam.name("The group's name or ID"), root },
    run: (a, ctx) => change(ctx, a.name, '-g', a.gid),
  }),
  chshell: defineFunction({
    summary: "Change a user's login shell.",
    params: { name, shell: accountParam.field('The shell'), root },
    run: (a, ctx) => change(ctx, a.name, '-s', a.shell),
  }),
  chhome: defineFunction({
    summary: "Change a user's home folder.",
    params: { name, home: accountParam.field('The folder'), persist: p.bool('Move the files').default(false), root },
    run: (a, ctx) => change(ctx, a.name, '-d', a.home, ...flag('-m', a.persist)),
  }),
  chgroups: defineFunction({
    summary: 'Set the groups that a user belongs to.',
    params: {
      name,
      groups: accountParam.names('The groups'),
      append: p.bool('Keep the present groups too').default(false),
      root,
    },
    run: (a, ctx) => change(ctx, a.name, '-G', a.groups.join(','), ...flag('-a', a.append)),
  }),
  ...Object.fromEntries(DETAILS.map((detail) => [`ch${detail}`, detailSetter(detail)])),
});
