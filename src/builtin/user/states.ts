import { chmodSync, lchownSync, mkdirSync } from 'node:fs';
import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { keywordsFor, perform, whyFailed } from '../../plugin/perform.js';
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
import { USER_PROVIDERS } from '../../system/accounts/registry.js';
import { DETAILS, newUserParams } from '../../system/accounts/users.js';
import { isDirectory } from '../../system/files/inspect.js';
import { findUser, type User } from '../../system/passwd.js';
import { loadDriver } from '../../system/provider.js';
import { equal } from '../../value/compare.js';
import { repr, str } from '../../value/repr.js';
import { Dict, dict } from '../../value/value.js';
import { differences, presentParams, REDACTED, type Wanted, wantedAges, wantedHash } from './wanted.js';

async function missingGroups(accounts: Accounts, names: readonly string[]): Promise<string[]> {
  const found = await Promise.all(names.map((name) => accounts.group(name)));
  return names.filter((_, at) => !found[at]);
}

async function setCredentials(accounts: Accounts, a: Wanted, hash: string | null): Promise<void> {
  const [{ ctx }, { name, password_lock }] = [accounts, a];
  if (hash) await perform(ctx, 'shadow.set_password', [name, hash]);
  if (hash === '') await perform(ctx, 'shadow.del_password', [name]);
  if (password_lock !== null) await perform(ctx, `shadow.${password_lock ? 'lock' : 'unlock'}_password`, [name]);
  // The ages come last, since setting a password also sets its date.
  for (const [age, days] of wantedAges(a, await accounts.shadow(name)))
    await perform(ctx, `shadow.set_${age}`, [name, days]);
}

async function create(accounts: Accounts, a: Wanted, hash: string | null): Promise<Report> {
  const kwargs = keywordsFor(newUserParams, a).update(dict({ loginclass: null, local: false }));
  const refusal = await whyFailed(() => accounts.users.change('add', [], kwargs));
  if (refusal) return failed(`Failed to create new user ${a.name}: ${refusal}`);
  const changes = await accounts.userInfo(a.name);
  if (!a.createhome) changes.set('home', '');
  // A new account without a password is locked, and `passwd` will not unlock it.
  const password_lock = hash ? a.password_lock : a.password_lock || null;
  const failure = await whyFailed(() => setCredentials(accounts, { ...a, password_lock }, hash));
  if (failure) return failed(`User ${a.name} created but failed to set its password: ${failure}`, changes);
  if (hash !== null) changes.set('password', hash && REDACTED);
  changes.update(wantedAges(a, undefined).filter(([age, days]) => days !== 0 || age === 'date'));
  return succeeded(`New user ${a.name} created`, changes);
}

async function modify(accounts: Accounts, a: Wanted, hash: string | null, todo: Dict): Promise<void> {
  const { ctx, users } = accounts;
  // The built-in `user.chuid` cannot give one ID to two users.
  const sharesUid = todo.has('uid') && !a.unique && !users.has('chuid') && a.uid !== null && (await findUser(a.uid));
  if (sharesUid) await (await loadDriver(USER_PROVIDERS, ctx)).modify(ctx, a.name, ['-o', '-u', String(a.uid)]);
  for (const key of ['home', ...(sharesUid ? [] : ['uid']), 'gid', 'shell', ...DETAILS, 'groups']) {
    if (!todo.has(key)) continue;
    const more = key === 'groups' ? [!a.remove_groups || a.groups === null] : [];
    const wanted = todo.get(key) ?? null;
    // A function that was written for Salt checks its work against the group's number.
    const value =
      key === 'gid' && typeof wanted === 'string' ? ((await accounts.group(wanted))?.gid ?? wanted) : wanted;
    await users.change(`ch${key}`, [a.name, value, ...more], dict(key === 'home' ? { persist: a.persist_home } : {}));
  }
  const { home, uid, gid } = await accounts.existingUser(a.name);
  if (a.createhome && !isDirectory(home)) {
    mkdirSync(home, { recursive: true });
    chmodSync(home, 0o755);
    lchownSync(home, uid, gid);
  }
  await setCredentials(accounts, a, todo.has('passwd') || todo.has('empty_password') ? hash : null);
}

async function update(accounts: Accounts, a: Wanted, hash: string | null, todo: Dict): Promise<Report> {
  const observe = async (): Promise<Dict> =>
    (await accounts.userInfo(a.name)).update(dict(await accounts.shadow(a.name)));
  const before = await observe();
  const failure = await whyFailed(() => modify(accounts, a, hash, todo));
  const changes = new Dict([...(await observe())].filter(([key, value]) => !equal(value, before.get(key) ?? null)));
  if (changes.has('passwd')) changes.set('passwd', REDACTED);
  const now = await accounts.existingUser(a.name);
  const left = await differences(accounts, a, now, hash, await accounts.shadow(a.name));
  if (todo.has('homeDoesNotExist') && !left.has('homeDoesNotExist')) changes.set('home', now.home);
  if (left.size === 0 && !failure) return succeeded(`Updated user ${a.name}`, changes);
  return failed([`These values could not be changed: ${repr(left)}`, failure].filter(Boolean).join('\n'), changes);
}

function forbiddenChanges(a: Wanted, user: User, todo: Dict): string[] {
  return (['uid', 'gid'] as const)
    .filter((id) => todo.has(id) && !a[`allow_${id}_change`])
    .map(
      (id) =>
        `Changing ${id} (${user[id]} -> ${todo.get(id)}) not permitted, set allow_${id}_change to True to force this ` +
        'change. Note that this will not change file ownership.',
    );
}

async function planPresent(given: Wanted, ctx: Context): Promise<Plan> {
  const accounts = await Accounts.of(ctx);
  const missing = (await missingGroups(accounts, given.groups ?? [])).join(',');
  const skipped = await missingGroups(accounts, given.optional_groups);
  const optional = given.optional_groups.filter((name) => !skipped.includes(name));
  const a = optional.length > 0 ? { ...given, groups: [...(given.groups ?? []), ...optional] } : given;
  const [user, shadow] = [await accounts.user(a.name), await accounts.shadow(a.name)];
  const hash = await wantedHash(ctx, a, shadow);
  if (hash && /[:\n\r\0]/.test(hash)) return impossible("The password must be a hash: a single line without ':'");
  const plan = (comment: string, apply: Plan['apply']): Plan =>
    pending(comment, dict(), missing ? () => failed(`The following group(s) are not present: ${missing}`) : apply);
  if (!user) {
    const comment = `User ${a.name} set to be added${missing && ` (pending groups: ${missing})`}`;
    return plan(comment, () => create(accounts, a, hash));
  }
  const todo = await differences(accounts, a, user, hash, shadow);
  const forbidden = forbiddenChanges(a, user, todo).map((reason) => `\n- ${reason}`);
  if (forbidden.length > 0) {
    return impossible(`Encountered error checking for needed changes. Additional info follows:\n${forbidden.join('')}`);
  }
  if (todo.size === 0 && !missing) return settled(`User ${a.name} is present and up to date`);
  const lines = [...todo].map(([key, value]) => `${key}: ${str(value)}\n`);
  if (missing) lines.push(`groups (pending creation): ${missing}\n`);
  const comment = `The following user attributes are set to be changed:\n${lines.join('')}`;
  return plan(comment, () => update(accounts, a, hash, todo));
}

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a user exists, with these groups, details and password.',
    params: presentParams,
    plan: planPresent,
  }),
  absent: defineState({
    summary: 'Make sure that a user does not exist.',
    params: {
      name: presentParams.name,
      purge: p.bool('Remove the home folder and mail too').default(false),
      force: p.bool('Even if the user is logged in').default(false),
      local: accountParam.local,
    },
    plan: async ({ name, purge, force }, ctx) => {
      const accounts = await Accounts.of(ctx);
      const user = await accounts.user(name);
      if (!user) return settled(`User ${name} is not present`);
      return pending(`User ${name} set for removal`, dict(), async () => {
        const held = (await accounts.groupsOf(user)).map((group) => group.name).sort();
        const unknown = await missingGroups(accounts, held);
        const groups = held.filter((group) => !unknown.includes(group));
        const failure = await whyFailed(() =>
          accounts.users.change('delete', [name, purge, force], dict({ local: false })),
        );
        const changes = new Dict((await missingGroups(accounts, groups)).map((group) => [`${group} group`, 'removed']));
        if (!(await accounts.user(name))) changes.set(name, 'removed');
        return failure
          ? failed(`Failed to remove user ${name}: ${failure}`, changes)
          : succeeded(`Removed user ${name}`, changes);
      });
    },
  }),
};
