import { defineFunction, type FunctionSpec, type FunctionTable } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { accountParam } from '../system/accounts/params.js';
import { SHADOW_PROVIDERS } from '../system/accounts/registry.js';
import { AGEING, AGES, type Age, allShadows, findShadow } from '../system/accounts/shadow.js';
import { loadDriver } from '../system/provider.js';
import { dict } from '../value/value.js';

const name = accountParam.name("The user's name");
const { root } = accountParam;

const NO_ENTRY = { name: '', passwd: '', lstchg: '', min: '', max: '', warn: '', inact: '', expire: '' };

function ageSetter(age: Age): FunctionSpec {
  const days = age === 'date' || age === 'expire' ? accountParam.day('The date') : p.int('The number of days');
  return defineFunction({
    summary: `Set the \`${AGEING[age].field}\` field of a user's password, as \`chage ${AGEING[age].option}\` does.`,
    params: { name, [age]: days, root },
    run: async (a, ctx) =>
      (await loadDriver(SHADOW_PROVIDERS, ctx)).setAge(ctx, String(a.name), age, Number(a[age])).then(() => true),
  });
}

export const functions: FunctionTable = {
  info: defineFunction({
    summary: "Give a user's password hash and its ages. Each is empty if there is no such user.",
    params: { name: p.str("The user's name"), root },
    run: (a) => dict(findShadow(a.name) ?? NO_ENTRY),
  }),
  list_users: defineFunction({
    summary: 'List the users in /etc/shadow.',
    params: { root },
    run: () =>
      allShadows()
        .map((entry) => entry.name)
        .sort(),
  }),
  default_hash: defineFunction({
    summary: 'Give the hash of a user who has no password yet.',
    params: {},
    run: () => '!',
  }),
  gen_password: defineFunction({
    summary: 'Hash a password.',
    params: {
      password: p.str('The password'),
      crypt_salt: p.str('The salt; by default a random one').optional(),
      algorithm: p.oneOf('The algorithm', ['sha512', 'sha256']).default('sha512'),
    },
    run: (a, ctx) => ctx.call('random.shadow_hash', [], dict(a)),
  }),
  set_password: defineFunction({
    summary: "Set a user's password hash.",
    params: {
      name,
      password: accountParam.field('The hash'),
      use_usermod: p.ignored('The hash always goes to chpasswd, so that it is on no command line.', false),
      root,
    },
    run: async (a, ctx) => (await loadDriver(SHADOW_PROVIDERS, ctx)).setHash(ctx, a.name, a.password).then(() => true),
  }),
  del_password: defineFunction({
    summary: "Make a user's password empty.",
    params: { name, root },
    run: async (a, ctx) => (await loadDriver(SHADOW_PROVIDERS, ctx)).setHash(ctx, a.name, '').then(() => true),
  }),
  lock_password: defineFunction({
    summary: "Lock a user's password.",
    params: { name, root },
    run: async (a, ctx) => (await loadDriver(SHADOW_PROVIDERS, ctx)).setLock(ctx, a.name, true).then(() => true),
  }),
  unlock_password: defineFunction({
    summary: "Unlock a user's password.",
    params: { name, root },
    run: async (a, ctx) => (await loadDriver(SHADOW_PROVIDERS, ctx)).setLock(ctx, a.name, false).then(() => true),
  }),
  ...Object.fromEntries(AGES.map((age) => [`set_${age}`, ageSetter(age)])),
};
