import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { defineState, type Plan, type StateSite, type StateTable, settled } from '../../plugin/state.js';
import { safe } from '../../system/command/tool.js';
import { changeIf, creation, existence, planChange, planObject } from '../../system/databases/objects.js';
import { DateTime } from '../../value/datetime.js';
import { Dict, dict } from '../../value/value.js';
import { absentState } from './absent.js';
import { encrypted, hashPassword, matchesHash } from './passwords.js';
import {
  clause,
  connectionParams,
  identifier,
  literal,
  objectName,
  Psql,
  type Row,
  runas,
  serverParams,
  stateParams,
} from './psql.js';

/** A user and a group are both roles. Only a user may log in by default. */
type Kind = 'User' | 'Group';

const ATTRIBUTES = [
  { param: 'superuser', keyword: 'SUPERUSER', column: 'rolsuper', shown: 'superuser' },
  { param: 'inherit', keyword: 'INHERIT', column: 'rolinherit', shown: 'inherits privileges' },
  { param: 'createroles', keyword: 'CREATEROLE', column: 'rolcreaterole', shown: 'can create roles' },
  { param: 'createdb', keyword: 'CREATEDB', column: 'rolcreatedb', shown: 'can create databases' },
  { param: 'login', keyword: 'LOGIN', column: 'rolcanlogin', shown: 'can login' },
  { param: 'replication', keyword: 'REPLICATION', column: 'rolreplication', shown: 'replication' },
] as const;

const name = objectName('The role');
const createdb = p.bool('Whether it may create databases').optional();
const createroles = p.bool('Whether it may create roles').optional();
const superuser = p.bool('Whether it is a superuser').optional();
const inherit = p.bool('Whether it has the privileges of its groups').optional();
const login = p.bool('Whether it may log in').optional();
const replication = p.bool('Whether it may stream changes').optional();
const connlimit = p.int('The most connections that it may have').optional();
const valid_until = p.str('When its password expires').optional();
const groups = safe.list(objectName('Groups to add it to, as a list or with commas'), ',').default(null);
const rolepassword = new Param('Its password or the hash of it; False removes it', 'text', (value) =>
  value === false ? value : p.str('').coerce(value),
).optional();
const return_password = p.bool("Add the password's hash").default(false);

const attributes = { createdb, createroles, encrypted, superuser, replication, inherit, login, groups };
type Settings = Partial<
  Args<typeof attributes & { connlimit: typeof connlimit; rolepassword: typeof rolepassword }>
> & {
  readonly valid_until?: string | null;
};

/** Only a superuser may read `pg_authid`, which has the hashes. */
function listing(withPassword: boolean): string {
  return `SELECT r.*, rolvaliduntil::timestamp(0) AS expiry, to_json(ARRAY(
      SELECT pg_get_userbyid(roleid) FROM pg_auth_members WHERE member = r.oid)) AS groups
    ${withPassword ? ', (SELECT rolpassword FROM pg_authid WHERE oid = r.oid) AS hash' : ''} FROM pg_roles r`;
}

function findRole(psql: Psql, role: string, withPassword = false): Promise<Row | undefined> {
  return psql.serverWide.find(listing(withPassword), 'rolname', role);
}

function groupsOf(role: Row): string[] {
  return JSON.parse(role.groups ?? '[]');
}

function dateOf(text = ''): DateTime | null {
  const [year, month = 0, day = 0, hour = 0, minute = 0, second = 0] = text.match(/\d+/g)?.map(Number) ?? [];
  return year === undefined ? null : new DateTime({ year, month, day, hour, minute, second, microsecond: 0 });
}

function describe(role: Row): Dict {
  return new Dict(ATTRIBUTES.map(({ shown, column }) => [shown, role[column] === 't'])).update(
    dict({
      'can update system catalogs': null,
      connections: Number(role.rolconnlimit),
      'expiry time': dateOf(role.expiry),
      'defaults variables': role.rolconfig,
      password: role.hash,
      groups: groupsOf(role),
    }),
  );
}

/** A role that exists is given only the attributes that differ, as some take a superuser even to repeat. */
function writeRole(psql: Psql, kind: Kind, role: string, given: Settings, old?: Row): Promise<string> {
  const wanted = old ? given : { ...given, login: given.login ?? kind === 'User' };
  const options = ATTRIBUTES.flatMap(({ param, keyword, column }) => {
    const on = wanted[param] ?? null;
    return on === null || old?.[column] === (on ? 't' : 'f') ? [] : [on ? keyword : `NO${keyword}`];
  });
  const { connlimit: limit = null, rolepassword: password, encrypted: method = null } = wanted;
  if (limit !== null) options.push(`CONNECTION LIMIT ${limit}`);
  if (password === false) options.push('PASSWORD NULL');
  else if (password) options.push(`PASSWORD ${literal(hashPassword(role, password, method))}`);
  const expiry = clause('VALID UNTIL', wanted.valid_until ?? null, literal);
  const grants = (wanted.groups ?? []).map((group) => `; GRANT ${identifier(group)} TO ${identifier(role)}`);
  return psql.run(
    `${old ? 'ALTER' : 'CREATE'} ROLE ${identifier(role)} ${options.join(' ')}${expiry}${grants.join('')}`,
  );
}

function dropRole(psql: Psql, role: string): Promise<string> {
  return psql.run(`DROP ROLE ${identifier(role)}`);
}

async function create(psql: Psql, kind: Kind, role: string, settings: Settings): Promise<boolean> {
  return changeIf(!(await findRole(psql, role)), () => writeRole(psql, kind, role, settings));
}

async function update(psql: Psql, kind: Kind, role: string, settings: Settings): Promise<boolean> {
  const old = await findRole(psql, role);
  return changeIf(old, () => writeRole(psql, kind, role, settings, old));
}

async function remove(psql: Psql, role: string): Promise<boolean> {
  return changeIf(await findRole(psql, role), () => dropRole(psql, role));
}

const first = { ...serverParams, createdb, createroles };
const userLast = { replication, rolepassword, valid_until, groups, runas };
const groupLast = { superuser, replication, rolepassword, groups, runas };

export const roleFunctions: FunctionTable = {
  user_list: defineFunction({
    summary: 'Describe every role.',
    params: { ...connectionParams, return_password },
    run: async (a, ctx) => {
      const roles = await new Psql(ctx, a).rows(listing(a.return_password));
      return new Dict(roles.map((role) => [role.rolname ?? '', describe(role)]));
    },
  }),
  role_get: defineFunction({
    summary: 'Describe a role, or give None.',
    params: { name, ...connectionParams, return_password },
    run: async (a, ctx) => {
      const role = await findRole(new Psql(ctx, a), a.name, a.return_password);
      return role ? describe(role) : null;
    },
  }),
  user_exists: defineFunction({
    summary: 'Say whether a role exists.',
    params: { name, ...connectionParams },
    run: (a, ctx) => existence(ctx, findRole(new Psql(ctx, a), a.name)),
  }),
  user_create: defineFunction({
    summary: 'Add a role that may log in.',
    params: { username: name, ...first, inherit, login, connlimit, encrypted, superuser, ...userLast },
    run: (a, ctx) => create(new Psql(ctx, a), 'User', a.username, a),
  }),
  user_update: defineFunction({
    summary: 'Change a user.',
    params: { username: name, ...first, encrypted, superuser, inherit, login, connlimit, ...userLast },
    run: (a, ctx) => update(new Psql(ctx, a), 'User', a.username, a),
  }),
  user_remove: defineFunction({
    summary: 'Remove a user.',
    params: { username: name, ...connectionParams },
    run: (a, ctx) => remove(new Psql(ctx, a), a.username),
  }),
  group_create: defineFunction({
    summary: 'Add a role that may not log in.',
    params: { groupname: name, ...first, encrypted, login, inherit, ...groupLast },
    run: (a, ctx) => create(new Psql(ctx, a), 'Group', a.groupname, a),
  }),
  group_update: defineFunction({
    summary: 'Change a group.',
    params: { groupname: name, ...first, encrypted, inherit, login, ...groupLast },
    run: (a, ctx) => update(new Psql(ctx, a), 'Group', a.groupname, a),
  }),
  group_remove: defineFunction({
    summary: 'Remove a group.',
    params: { groupname: name, ...connectionParams },
    run: (a, ctx) => remove(new Psql(ctx, a), a.groupname),
  }),
};

const presentParams = {
  name,
  ...attributes,
  password: rolepassword,
  refresh_password: p.bool('Set the password on every run, where its hash cannot be read').optional(),
  ...stateParams,
};
const userParams = {
  default_password: p.str('The password of a new user who has no `password`').optional(),
  valid_until,
};
type Wanted = Args<typeof presentParams> & Partial<Args<typeof userParams>>;

async function inspect(psql: Psql, a: Wanted): Promise<{ role: Row; differences: Dict } | undefined> {
  const { password } = a;
  const setsPassword = password !== null && password !== '';
  const role = await findRole(psql, a.name, setsPassword && !a.refresh_password);
  if (!role) return undefined;
  const differences = new Dict();
  for (const { param, column } of ATTRIBUTES) {
    if (a[param] !== null && a[param] !== (role[column] === 't')) differences.set(param, a[param]);
  }
  const matches = (hash = ''): boolean => (password ? matchesHash(a.name, password, a.encrypted, hash) : hash === '');
  if (setsPassword && (a.refresh_password || !matches(role.hash))) differences.set('password', true);
  if (a.valid_until) {
    const expiry = await psql.value(`${literal(a.valid_until)}::timestamptz::timestamp(0)`);
    if (expiry !== (role.expiry || 'infinity')) differences.set('valid_until', a.valid_until);
  }
  const missing = a.groups.filter((group) => !groupsOf(role).includes(group));
  if (missing.length > 0) differences.set('groups', missing);
  return { role, differences };
}

function planPresent(kind: Kind, a: Wanted, ctx: Context, site: StateSite): Promise<Plan> {
  const psql = Psql.forState(ctx, a);
  return planObject(site, inspect(psql, a), (found) => {
    if (!found) {
      const settings = { ...a, rolepassword: a.password ?? a.default_password };
      return planChange({ ...creation(kind, a.name), make: () => writeRole(psql, kind, a.name, settings) });
    }
    const { role, differences } = found;
    if (differences.size === 0) return settled(`${kind} ${a.name} is already present`);
    const settings = {
      ...a,
      rolepassword: differences.has('password') ? a.password : null,
      groups: a.groups.filter((group) => !groupsOf(role).includes(group)),
    };
    return planChange({
      would: `${kind} ${a.name} is set to be updated`,
      did: `The ${kind.toLowerCase()} ${a.name} has been updated`,
      failure: `Failed to update ${kind.toLowerCase()} ${a.name}`,
      changes: dict().set(a.name, differences),
      predictsChanges: true,
      make: () => writeRole(psql, kind, a.name, settings, role),
    });
  });
}

export const userStates: StateTable = {
  present: defineState({
    summary: 'Make sure that a user exists, with these attributes, password and groups.',
    params: { ...presentParams, ...userParams },
    plan: (a, ctx, site) => planPresent('User', a, ctx, site),
  }),
  absent: absentState('User', findRole, dropRole),
};

export const groupStates: StateTable = {
  present: defineState({
    summary: 'Make sure that a group exists, with these attributes, password and groups.',
    params: presentParams,
    plan: (a, ctx, site) => planPresent('Group', a, ctx, site),
  }),
  absent: absentState('Group', findRole, dropRole),
};
