import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { type Dict, dict } from '../../value/value.js';
import { flag, option, runTool, toolFailure, tryTool } from '../command/tool.js';
import { groupId, groupName } from '../files/permissions.js';
import { findGroup, findUser, groupIdsOf, type User } from '../passwd.js';
import { accountParam } from './params.js';

/** The parts of an account's comment field, in order. */
export const DETAILS = ['fullname', 'roomnumber', 'workphone', 'homephone', 'other'] as const;
type Details = Readonly<Record<(typeof DETAILS)[number], string>>;

/** The exit status with which `userdel` says that the account is gone but its home or mail is not. */
const FILES_LEFT = 12;

export const newUserParams = {
  name: accountParam.name("The user's name"),
  uid: accountParam.id('The user ID; by default the next free one'),
  gid: accountParam.group('The primary group'),
  groups: accountParam.names('The other groups').optional(),
  home: accountParam.field('The home folder').optional(),
  shell: accountParam.field('The login shell').optional(),
  unique: p.bool('Refuse a uid that is taken').default(true),
  system: p.bool("Choose the uid from the system's range").default(false),
  fullname: accountParam.detail('The full name').optional(),
  roomnumber: accountParam.detail('The room number').optional(),
  workphone: accountParam.detail('The work phone number').optional(),
  homephone: accountParam.detail('The home phone number').optional(),
  other: accountParam.field('The rest of the comment field').optional(),
  createhome: p.bool('Make the home folder').default(true),
  loginclass: p.ignored('Only BSD has login classes.'),
  nologinit: p.bool('Leave the user out of lastlog and faillog').default(false),
  root: accountParam.root,
  usergroup: p.bool("Whether the primary group has the user's name; by default as login.defs says").optional(),
  local: accountParam.local,
};

export function detailsOf(gecos: string): Details {
  const [fullname = '', roomnumber = '', workphone = '', homephone = '', ...rest] = gecos.split(',');
  return { fullname, roomnumber, workphone, homephone, other: rest.join(',') };
}

export async function groupNamesOf(user: User): Promise<string[]> {
  return (await Promise.all((await groupIdsOf(user)).map(groupName))).map(String).sort();
}

export function describeUser({ gid, home, name, passwd, shell, uid, gecos }: User, groups: string[]): Dict {
  return dict({ gid, groups, home, name, passwd, shell, uid, ...detailsOf(gecos) });
}

/** What `user.info` gives. */
export async function userInfo(name: string): Promise<Dict> {
  const user = await findUser(name);
  return user ? describeUser(user, await groupNamesOf(user)) : dict();
}

export async function requireUser(name: string): Promise<User> {
  const user = await findUser(name);
  if (!user) throw new CommandError(`User '${name}' does not exist`);
  return user;
}

async function addUser(ctx: Context, a: Args<typeof newUserParams>): Promise<void> {
  const groups = a.groups ?? [];
  const namesake = a.usergroup || groups.includes(a.name) ? await findGroup(a.name) : undefined;
  const primary = a.gid === null ? namesake?.gid : ((await groupId(a.gid)) ?? a.gid);
  // As in Salt, the primary group lists the user as a member only along with other groups.
  const onlyPrimary = (await Promise.all(groups.map(groupId))).every((gid) => gid !== undefined && gid === primary);
  await runTool(ctx, [
    'useradd',
    ...option('-s', a.shell || null),
    ...option('-u', a.uid),
    ...option('-g', primary),
    ...option('-G', onlyPrimary ? null : groups.join(',')),
    ...option('-d', a.home),
    ...flag('-U', a.usergroup && primary === undefined),
    ...flag('-N', a.usergroup === false),
    ...flag('-l', a.nologinit),
    ...flag('-o', !a.unique && a.uid !== null),
    ...flag('-r', a.system),
    a.createhome ? '-m' : '-M',
    '--',
    a.name,
  ]);
  for (const detail of DETAILS.filter((each) => a[each])) await setDetail(ctx, a.name, detail, a[detail] ?? '');
}

async function modifyUser(ctx: Context, name: string, options: readonly string[]): Promise<void> {
  await runTool(ctx, ['usermod', ...options, '--', name]);
}

async function setDetail(ctx: Context, name: string, detail: keyof Details, text: string): Promise<void> {
  const present = detailsOf((await requireUser(name)).gecos);
  const gecos = DETAILS.map((key) => (key === detail ? text : present[key])).join(',');
  await modifyUser(ctx, name, ['-c', gecos.replace(/(?<!,),+$/, '')]);
}

async function deleteUser(ctx: Context, name: string, purge: boolean, force: boolean): Promise<void> {
  const result = await tryTool(ctx, ['userdel', ...flag('-r', purge), ...flag('-f', force), '--', name]);
  const onlyMailLeft =
    result.retcode === FILES_LEFT && result.stderr.split('\n').every((line) => line.includes('mail'));
  if (result.retcode !== 0 && !onlyMailLeft) throw toolFailure('userdel', result);
}

export const useradd = { add: addUser, modify: modifyUser, setDetail, delete: deleteUser };
