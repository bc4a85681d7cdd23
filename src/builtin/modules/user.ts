import { CommandError } from '../../core/errors.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { type Dict, dict } from '../../value/value.js';
import { allGroups, allUsers, findGroup, findUser, groupIdsOf, type User } from '../system/accounts.js';

const name = p.str("The user's name");
const root = p.unsupported("Only this system's own accounts can be read.");

async function groupName(gid: number): Promise<string> {
  return (await findGroup(gid))?.name ?? String(gid);
}

async function groupNames(user: User): Promise<string[]> {
  return (await Promise.all((await groupIdsOf(user)).map(groupName))).sort();
}

function describe({ gid, home, name, passwd, shell, uid, gecos }: User, groups: string[]): Dict {
  const [fullname = '', roomnumber = '', workphone = '', homephone = '', ...rest] = gecos.split(',');
  const other = rest.join(',');
  return dict({ gid, groups, home, name, passwd, shell, uid, fullname, roomnumber, workphone, homephone, other });
}

export const functions: FunctionTable = {
  info: defineFunction({
    summary: 'Describe a user, or give an empty mapping if there is none.',
    params: { name, root },
    examples: ["salt '*' user.info www-data"],
    run: async (a) => {
      const user = await findUser(a.name);
      return user ? describe(user, await groupNames(user)) : dict();
    },
  }),
  getent: defineFunction({
    summary: 'Describe every user.',
    params: { refresh: p.bool('Accounts are always read afresh').default(false), root },
    run: async () => {
      const [users, groups] = await Promise.all([allUsers(), allGroups()]);
      return users.map((user) => {
        const own = groups.filter(({ gid, members }) => gid === user.gid || members.includes(user.name));
        return describe(user, own.map((group) => group.name).sort());
      });
    },
  }),
  list_users: defineFunction({
    summary: "List the users' names.",
    params: { root },
    run: async () => (await allUsers()).map((user) => user.name).sort(),
  }),
  list_groups: defineFunction({
    summary: 'List the groups that a user belongs to.',
    params: { name },
    run: (a) => findUser(a.name).then((user) => (user ? groupNames(user) : [])),
  }),
  primary_group: defineFunction({
    summary: "Give the name of a user's primary group.",
    params: { name },
    run: async (a) => {
      const user = await findUser(a.name);
      if (!user) throw new CommandError(`User '${a.name}' does not exist`);
      return groupName(user.gid);
    },
  }),
};
