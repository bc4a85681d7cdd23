import { createHash } from 'node:crypto';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { defineState, impossible, type StateTable, settled } from '../../plugin/state.js';
import { switchParam } from '../../plugin/switch-param.js';
import {
  changeIf,
  existence,
  nothingToRemove,
  planChange,
  planObject,
  removal,
} from '../../system/databases/objects.js';
import { Dict, dict } from '../../value/value.js';
import { AccessDenied, account, connectionParams, identifier, literal, Mysql, type Row, typedRow } from './client.js';

const NATIVE = 'mysql_native_password';
const SOCKET_PLUGIN = /^(unix|auth)_socket$/;
const NO_PASSWORD = 'Either password or password_hash must be specified, unless allow_passwordless is True';

const user = p.str('The user');
export const host = p.str('Where the user connects from').default('localhost');
const secrets = {
  password: p.str('The password').optional(),
  password_hash: p.str('Its hash, if `password` is not given').optional(),
};
const allow_passwordless = switchParam('Allow an account with no password').default(false);
const method = {
  unix_socket: switchParam('Admit the system user of this name, over the socket, with no password').default(false),
  password_column: p.oneOf('Either is found by itself', ['Password', 'password', 'authentication_string']).optional(),
};
const auth_plugin = p.str(`The plugin that checks the password; for a new user, ${NATIVE} where it is on`).optional();
const loginParams = { host, ...secrets, allow_passwordless, ...method, auth_plugin, ...connectionParams };

type Login = Args<typeof secrets & typeof method> & {
  readonly user: string;
  readonly host: string;
  readonly auth_plugin?: string | null;
};

export async function findUser(
  mysql: Mysql,
  a: { readonly user: string; readonly host: string },
): Promise<Row | undefined> {
  return (
    await mysql.run(
      `SELECT * FROM mysql.user WHERE User = ${literal(a.user)} AND LOWER(Host) = ${literal(a.host.toLowerCase())}`,
    )
  )[0];
}

/** Once the connecting user's own password has been set, only the new one gets in. */
async function signIn(mysql: Mysql, a: Login): Promise<{ readonly mysql: Mysql; readonly row: Row | undefined }> {
  try {
    return { mysql, row: await findUser(mysql, a) };
  } catch (error) {
    if (!(error instanceof AccessDenied && a.password && error.message.includes(`for user '${a.user}'@`))) throw error;
    const renewed = mysql.with({ connection_pass: a.password });
    return { mysql: renewed, row: await findUser(renewed, a) };
  }
}

/** The `user@host` that the server takes a login for, or undefined if it denies the login. */
async function admittedAs(mysql: Mysql, name: string, password: string | null): Promise<string | undefined> {
  try {
    const session = mysql.with({ connection_user: name, connection_pass: password ?? '', connection_db: '' });
    const [row] = await session.run('SELECT CURRENT_USER() AS account');
    return row?.get('account') ?? undefined;
  } catch (error) {
    if (error instanceof AccessDenied) return undefined;
    throw error;
  }
}

function usesSocket(row: Row): boolean {
  return SOCKET_PLUGIN.test(row.get('plugin') ?? '');
}

function hasSecret(a: Args<typeof secrets>): boolean {
  return Boolean(a.password || a.password_hash);
}

/** Of an account's several ways in, `mysql.user` shows only the one with a password. */
async function alsoUsesSocket(mysql: Mysql, a: Login): Promise<boolean> {
  const [row] = await mysql.run(`SHOW CREATE USER ${account(a.user, a.host)}`);
  return / (VIA|OR) unix_socket\b/.test([...(row?.values() ?? [])].join());
}

/** Whether the account is as the arguments say. With no password or hash, that means that it has none. */
async function hasLogin(mysql: Mysql, row: Row, a: Login): Promise<boolean> {
  if (a.unix_socket && !hasSecret(a)) return usesSocket(row);
  if (a.unix_socket && !(await alsoUsesSocket(mysql, a))) return false;
  const [plugin, stored] = [row.get('plugin') || NATIVE, row.get('authentication_string') || row.get('Password') || ''];
  if (a.auth_plugin && a.auth_plugin !== plugin) return false;
  if (!a.password) return stored === (a.password_hash ?? '');
  // Only the native plugin's hash has no salt, and can be compared here.
  if (plugin !== NATIVE) {
    // The socket may admit our login whatever its password.
    if (a.unix_socket || usesSocket(row) || stored === '') return false;
    // The login may reach the same user's account for another host, which proves nothing about this one.
    return (await admittedAs(mysql, a.user, a.password)) === `${a.user}@${row.get('Host')}`;
  }
  const once = createHash('sha1').update(a.password).digest();
  return stored === `*${createHash('sha1').update(once).digest('hex').toUpperCase()}`;
}

async function identification(mysql: Mysql, a: Login, old: Row | undefined): Promise<string> {
  const isMariaDb = await mysql.isMariaDb();
  if (a.unix_socket) {
    if (a.host !== 'localhost') throw new CommandError('Auth via unix_socket can be set only for host=localhost');
    if (!hasSecret(a)) return `WITH ${isMariaDb ? 'unix_socket' : 'auth_socket'}`;
    if (!isMariaDb) throw new CommandError('MySQL cannot admit a user both by unix_socket and by a password');
  }
  if (hasSecret(a) && SOCKET_PLUGIN.test(a.auth_plugin ?? '')) {
    throw new CommandError(`The auth_plugin ${a.auth_plugin} takes no password`);
  }
  const kept = old && !usesSocket(old) && old.get('plugin');
  const plugin =
    a.auth_plugin || kept || ((await mysql.pluginStatus(NATIVE)) === 'ACTIVE' ? NATIVE : 'caching_sha2_password');
  const lead = `WITH ${a.unix_socket ? 'unix_socket OR ' : ''}${identifier(plugin)}`;
  if (a.password) return `${lead} ${isMariaDb ? `AS PASSWORD(${literal(a.password)})` : `BY ${literal(a.password)}`}`;
  return a.password_hash ? `${lead} AS ${literal(a.password_hash)}` : lead;
}

async function writeUser(mysql: Mysql, a: Login, old?: Row): Promise<void> {
  const statement = `${old ? 'ALTER' : 'CREATE'} USER ${account(a.user, a.host)} IDENTIFIED ${await identification(mysql, a, old)}`;
  await mysql.run(statement).catch((error: unknown) => {
    // A server that is too old for the statement quotes it, with the password.
    if (error instanceof CommandError) error.message = error.message.replace(/ near '.*/s, '');
    throw error;
  });
}

function lacksLogin(a: Args<typeof loginParams>): boolean {
  return !(hasSecret(a) || a.allow_passwordless || a.unix_socket);
}

function dropUser(mysql: Mysql, name: string, from: string): Promise<unknown> {
  return mysql.run(`DROP USER ${account(name, from)}`);
}

export const userFunctions: FunctionTable = {
  user_list: defineFunction({
    summary: 'List the users and their hosts.',
    params: connectionParams,
    run: async (a, ctx) =>
      (await new Mysql(ctx, a).run('SELECT User, Host FROM mysql.user')).map((row) => new Dict(row)),
  }),
  user_info: defineFunction({
    summary: "Give a user's row of `mysql.user`, or None.",
    params: { user, host, ...connectionParams },
    run: async (a, ctx) => {
      const row = await findUser(new Mysql(ctx, a), a);
      return row ? typedRow(row) : null;
    },
  }),
  user_exists: defineFunction({
    summary: 'Say whether a user exists, and has the password if one is given.',
    params: {
      user,
      host,
      ...secrets,
      passwordless: switchParam('Ask for a user with no password').default(false),
      ...method,
      ...connectionParams,
    },
    run: (a, ctx) => {
      const login = a.passwordless ? { ...a, password: null, password_hash: null } : { ...a, unix_socket: false };
      const asksLogin = a.passwordless || hasSecret(a);
      const lookup = signIn(new Mysql(ctx, a), a);
      return existence(
        ctx,
        lookup.then(async ({ mysql, row }) => row && (!asksLogin || hasLogin(mysql, row, login))),
      );
    },
  }),
  user_create: defineFunction({
    summary: 'Add a user.',
    params: { user, ...loginParams },
    run: async (a, ctx) => {
      if (lacksLogin(a)) throw new ArgumentError(NO_PASSWORD);
      const { mysql, row } = await signIn(new Mysql(ctx, a), a);
      return changeIf(!row, () => writeUser(mysql, a));
    },
  }),
  user_chpass: defineFunction({
    summary: "Change a user's password.",
    params: { user, ...loginParams },
    run: async (a, ctx) => {
      if (lacksLogin(a)) throw new ArgumentError(NO_PASSWORD);
      const { mysql, row } = await signIn(new Mysql(ctx, a), a);
      return changeIf(row, () => writeUser(mysql, a, row));
    },
  }),
  user_remove: defineFunction({
    summary: 'Remove a user.',
    params: { user, host, ...connectionParams },
    run: async (a, ctx) => {
      const mysql = new Mysql(ctx, a);
      return changeIf(await findUser(mysql, a), () => dropUser(mysql, a.user, a.host));
    },
  }),
  verify_login: defineFunction({
    summary: 'Say whether a user can log in with a password.',
    params: { user, password: secrets.password, ...connectionParams },
    run: (a, ctx) => existence(ctx, admittedAs(new Mysql(ctx, a), a.user, a.password)),
  }),
};

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a user exists, with this password.',
    toleratesUnknown: true,
    params: { name: user, ...loginParams },
    plan: (a, ctx, site) => {
      if (lacksLogin(a)) return impossible(NO_PASSWORD);
      const [login, who] = [{ ...a, user: a.name }, `${a.name}@${a.host}`];
      const passwordless = a.allow_passwordless && !hasSecret(a) ? ' with passwordless login' : '';
      const lookup = signIn(new Mysql(ctx, a), login).then(async ({ mysql, row }) => ({
        mysql,
        row,
        isRight: row && (await hasLogin(mysql, row, login)),
      }));
      return planObject(site, lookup, (found) => {
        const make = (): Promise<void> => writeUser(found?.mysql ?? new Mysql(ctx, a), login, found?.row);
        if (found?.isRight) {
          const how = hasSecret(a) ? ` with the desired password${a.password ? '' : ' hash'}` : passwordless;
          return settled(`User ${who} is already present${how}`);
        }
        if (found?.row) {
          const [verb, done] = hasSecret(a) ? ['change', 'changed'] : ['clear', 'cleared'];
          return planChange({
            would: `Password for user ${who} is set to be ${done}`,
            did: `Password for user ${who} has been ${done}`,
            failure: `Failed to ${verb} password for user ${who}`,
            changes: dict().set(a.name, 'Updated'),
            make,
          });
        }
        const how = passwordless + (a.unix_socket ? ' using unix_socket' : '');
        return planChange({
          would: `User ${who} is set to be added${how}`,
          did: `The user ${who} has been added${how}`,
          failure: `Failed to create user ${who}`,
          changes: dict().set(a.name, 'Present'),
          make,
        });
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a user does not exist.',
    toleratesUnknown: true,
    params: { name: user, host, ...connectionParams },
    plan: (a, ctx, site) => {
      const [mysql, who] = [new Mysql(ctx, a), `${a.name}@${a.host}`];
      return planObject(site, findUser(mysql, { ...a, user: a.name }), (row) => {
        if (!row) return settled(nothingToRemove('User', who));
        const changes = dict().set(a.name, 'Absent');
        return planChange({ ...removal('User', who), changes, make: () => dropUser(mysql, a.name, a.host) });
      });
    },
  }),
};
