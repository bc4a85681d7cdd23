import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import type { Accounts } from '../../system/accounts/accounts.js';
import { accountParam } from '../../system/accounts/params.js';
import { AGEING, AGES, type Age, type Shadow } from '../../system/accounts/shadow.js';
import { DETAILS, detailsOf, newUserParams } from '../../system/accounts/users.js';
import { isDirectory } from '../../system/files/inspect.js';
import type { User } from '../../system/passwd.js';
import { str } from '../../value/repr.js';
import { type Dict, dict } from '../../value/value.js';

const windowsOnly = p.ignored('It is for Windows.');

export const presentParams = {
  ...newUserParams,
  optional_groups: accountParam.names('Further groups, each only if it exists').default(null),
  remove_groups: p.bool('Take the user out of groups that are not listed, if any are').default(true),
  persist_home: p.bool('Move the files when the home folder changes').default(false),
  password: p.str('The password hash').optional(),
  hash_password: p.bool('The password is plain text, to be hashed').default(false),
  enforce_password: p.bool('Set the password even if the user has another').default(true),
  empty_password: p.bool('Make the password empty').default(false),
  password_lock: p.bool('Whether the password is locked').optional(),
  date: accountParam.day('When the password was last changed').optional(),
  mindays: p.int('The fewest days between changes of password').optional(),
  maxdays: p.int('The most days between changes of password').optional(),
  inactdays: p.int('The days from the expiry of the password to the locking of the account').optional(),
  warndays: p.int('The days of warning before the password expires').optional(),
  expire: accountParam.day('When the account expires').optional(),
  allow_uid_change: p.bool("Change an existing user's uid").default(false),
  allow_gid_change: p.bool("Change an existing user's primary group").default(false),
  win_homedrive: windowsOnly,
  win_profile: windowsOnly,
  win_logonscript: windowsOnly,
  win_description: windowsOnly,
};
export type Wanted = Args<typeof presentParams>;

/** What stands for a password in comments and changes. */
export const REDACTED = 'XXX-REDACTED-XXX';

/** The hash to store. Plain text is hashed with the present salt, so that the same password is no change. */
export async function wantedHash(ctx: Context, a: Wanted, shadow: Shadow | undefined): Promise<string | null> {
  if (a.empty_password) return '';
  if (!a.password || !a.hash_password) return a.password || null;
  const [, scheme, crypt_salt] = /^!?\$([56])\$([\w./]+)\$[^$]+$/.exec(shadow?.passwd ?? '') ?? [];
  const algorithm = scheme === '5' ? 'sha256' : 'sha512';
  return str(await ctx.call('shadow.gen_password', [a.password], dict({ crypt_salt, algorithm })));
}

/** The ages that are given and are not yet so. As in Salt, an `expire` of 0 is not given. */
export function wantedAges(a: Wanted, shadow: Shadow | undefined): [Age, number][] {
  return AGES.flatMap((age): [Age, number][] => {
    const days = age === 'expire' ? a.expire || null : a[age];
    return days === null || days === shadow?.[AGEING[age].field] ? [] : [[age, days]];
  });
}

/** The user's other groups, if they must change. Groups are compared by ID, as two names may share one. */
async function wantedGroups(
  accounts: Accounts,
  a: Wanted,
  user: User,
  primary: number | undefined,
): Promise<string[] | undefined> {
  const isMoving = primary !== user.gid;
  if (a.groups === null && !isMoving) return undefined;
  const removes = a.remove_groups && a.groups !== null;
  const memberships = await accounts.groupsOf(user);
  // Where no groups are to be removed, the old primary group becomes a further one.
  const former = memberships.filter(({ gid }) => isMoving && !removes && gid === user.gid);
  const names = [...(a.groups ?? []), ...former.map(({ name }) => name)];
  const listed = await Promise.all(names.map((name) => accounts.group(name)));
  const wanted = listed.filter((group) => group !== undefined).filter(({ gid }) => gid !== primary);
  const held = memberships.filter(({ gid }) => gid !== user.gid);
  const accounted = [primary, user.gid, (await accounts.group(user.name))?.gid, ...wanted.map(({ gid }) => gid)];
  const others = held.filter(({ gid }) => gid === undefined || !accounted.includes(gid));
  const hasAll = wanted.every((group) => held.some(({ gid }) => gid === group.gid));
  if (hasAll && (!removes || others.length === 0)) return undefined;
  return [...new Set([...wanted, ...(removes ? [] : others)].map(({ name }) => name))].sort();
}

function passwordDifferences(a: Wanted, hash: string | null, shadow: Shadow | undefined): Dict {
  const stored = shadow?.passwd ?? '';
  const isSet = stored === hash || (a.password_lock === true && stored === `!${hash}`);
  const mayReplace = a.enforce_password || /^!{1,2}$/.test(stored);
  return dict({
    passwd: hash && !isSet && mayReplace ? REDACTED : undefined,
    empty_password: hash === '' && !isSet ? true : undefined,
    ...Object.fromEntries(wantedAges(a, shadow)),
    password_lock: a.password_lock === null || a.password_lock === stored.startsWith('!') ? undefined : a.password_lock,
  });
}

/** What must change about an existing user, under the names and in the order of Salt's dry run. */
export async function differences(
  accounts: Accounts,
  a: Wanted,
  user: User,
  hash: string | null,
  shadow?: Shadow,
): Promise<Dict> {
  const group = a.gid ?? (a.usergroup && (await accounts.group(a.name)) ? a.name : user.gid);
  const primary = await accounts.groupId(group);
  const home = a.home || user.home;
  const details = detailsOf(user.gecos);
  return dict({
    uid: a.uid !== null && a.uid !== user.uid ? a.uid : undefined,
    gid: primary === user.gid ? undefined : group,
    groups: await wantedGroups(accounts, a, user, primary),
    home: home === user.home ? undefined : home,
    homeDoesNotExist: a.createhome && !isDirectory(home) ? home : undefined,
    shell: a.shell && a.shell !== user.shell ? a.shell : undefined,
  })
    .update(passwordDifferences(a, hash, shadow))
    .update(DETAILS.filter((key) => a[key] !== null && a[key] !== details[key]).map((key) => [key, a[key]]));
}
