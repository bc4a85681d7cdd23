import { ArgumentError, CommandError } from '../../core/errors.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { defineState, type StateTable, settled } from '../../plugin/state.js';
import { safe } from '../../system/command/tool.js';
import { changeIf, existence, planChange, planObject } from '../../system/databases/objects.js';
import { Dict, dict } from '../../value/value.js';
import { identifier, literal, loginParams, objectName, Psql, type Row, serverParams, stateParams } from './psql.js';

interface ObjectType {
  /** The catalog, and the prefix of its columns. */
  readonly catalog: string;
  readonly prefix: string;
  /** The letter by which `acldefault` knows the type. */
  readonly letter: string;
  readonly privileges: string;
  /** Only a type that lives in a schema has this condition on the catalog's rows. */
  readonly inSchema?: string;
}

// biome-ignore format: each type keeps to one line.
const OBJECT_TYPES = {
  table: { catalog: 'pg_class', prefix: 'rel', letter: 'r', privileges: 'INSERT SELECT UPDATE DELETE TRUNCATE REFERENCES TRIGGER MAINTAIN', inSchema: "relkind IN ('r', 'p', 'v', 'm', 'f')" },
  sequence: { catalog: 'pg_class', prefix: 'rel', letter: 's', privileges: 'SELECT UPDATE USAGE', inSchema: "relkind = 'S'" },
  function: { catalog: 'pg_proc', prefix: 'pro', letter: 'f', privileges: 'EXECUTE', inSchema: "prokind <> 'p'" },
  schema: { catalog: 'pg_namespace', prefix: 'nsp', letter: 'n', privileges: 'USAGE CREATE' },
  database: { catalog: 'pg_database', prefix: 'dat', letter: 'd', privileges: 'CREATE TEMPORARY CONNECT' },
  tablespace: { catalog: 'pg_tablespace', prefix: 'spc', letter: 't', privileges: 'CREATE' },
  language: { catalog: 'pg_language', prefix: 'lan', letter: 'l', privileges: 'USAGE' },
} as const satisfies Record<string, ObjectType>;

const typeName = p.oneOf('The kind of object', [
  ...(Object.keys(OBJECT_TYPES) as (keyof typeof OBJECT_TYPES)[]),
  'group',
]);
const object_type = new Param(typeName.doc, typeName.type, (value) =>
  typeName.coerce(p.str('').coerce(value).toLowerCase()),
);
const object_name = p.str('The object; `ALL` is every table, sequence or function of the schema');
const prepend = p.str('The schema of a table, sequence or function').default('public');
const grant_option = p.bool('Whether the role may pass the privileges on').optional();
const target = {
  name: objectName('The role, or `public`'),
  object_name,
  object_type,
  privileges: safe
    .list(p.str('The privileges or `ALL`, as a list or with commas; none for a group'), ',')
    .default(null),
};
const { maintenance_db } = serverParams;
const functionParams = { prepend, maintenance_db, ...loginParams };

type Place = Args<{ object_name: typeof object_name; object_type: typeof object_type; prepend: typeof prepend }>;
type Request = Place & Args<typeof target> & { readonly grant_option?: boolean | null };

/** What a role has of the privileges that were asked about. */
interface Holding {
  /** The objects, as SQL names them. */
  readonly objects: readonly string[];
  readonly all: boolean;
  readonly any: boolean;
}

function coversSchema(a: Place): boolean {
  return a.object_name.toUpperCase() === 'ALL' && ['table', 'sequence', 'function'].includes(a.object_type);
}

/** A query for the `object`, `owner`, `acl` and `defaults` of each object that the arguments name. */
function objectQuery(a: Place, { catalog, prefix, letter, inSchema }: ObjectType): string {
  const owner = prefix === 'dat' ? 'datdba' : `${prefix}owner`;
  const name = literal(a.object_name);
  // The schema `public` is not on our search path, so the server writes it where users leave it out.
  const plain = (text: string): string => `regexp_replace(replace(${text}, ' ', ''), '(?<=^|[(,])public[.]', '', 'g')`;
  const signatures = ["proname || '(' || oidvectortypes(proargtypes) || ')'", 'oid::regprocedure::text'].map(plain);
  const conditions = [
    inSchema && `${inSchema} AND ${prefix}namespace = to_regnamespace(${literal(identifier(a.prepend))})`,
    !coversSchema(a) &&
      `(${prefix}name = ${name}${prefix === 'pro' ? ` OR ${plain(name)} IN (${signatures.join(', ')})` : ''})`,
  ];
  return `SELECT (pg_identify_object(tableoid, oid, 0)).identity AS object, ${owner} AS owner, ${prefix}acl AS acl,
    acldefault('${letter}', ${owner}) AS defaults FROM ${catalog} WHERE ${conditions.filter(Boolean).join(' AND ')}`;
}

const GRANTEE = "CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END";

function members(psql: Psql, group: string): Promise<Row[]> {
  return psql.serverWide.rows(`SELECT pg_get_userbyid(member) AS role, bool_or(admin_option) AS grantable FROM pg_auth_members
    WHERE pg_get_userbyid(roleid) = ${literal(group)} GROUP BY 1 ORDER BY 1`);
}

/** Only these known words reach a statement. */
function privilegesOf({ object_type: type, privileges }: Request): string[] {
  const wanted = privileges.flatMap((each) => each.split(',')).map((each) => each.trim().toUpperCase());
  if (type === 'group') {
    if (wanted.length > 0) throw new ArgumentError('The privileges option should not be set for object_type group');
    return [];
  }
  const known = ['ALL', ...OBJECT_TYPES[type].privileges.split(' ')];
  if (wanted.length > 0 && wanted.every((each) => known.includes(each))) return wanted;
  throw new ArgumentError(`Invalid privilege(s): ${privileges.join(',')} provided for object ${type}`);
}

/** The result is undefined if there is no such object. An object with no ACL has PostgreSQL's default one. */
async function inspect(psql: Psql, a: Request): Promise<Holding | undefined> {
  const wanted = privilegesOf(a);
  if (a.object_type === 'group') {
    const member = (await members(psql, a.object_name)).find(({ role }) => role === a.name);
    const all = member !== undefined && (!a.grant_option || member.grantable === 't');
    return { objects: [identifier(a.object_name)], all, any: member !== undefined };
  }
  const asked = wanted.includes('ALL')
    ? 'ARRAY(SELECT privilege_type FROM aclexplode(defaults))'
    : `ARRAY[${wanted.map(literal).join(', ')}]`;
  const held = `SELECT privilege_type FROM aclexplode(coalesce(acl, defaults)) WHERE ${GRANTEE} = ${literal(a.name)}`;
  const enough = a.grant_option ? `${held} AND (is_grantable OR grantee = owner)` : held;
  const source = a.object_type === 'database' || a.object_type === 'tablespace' ? psql.serverWide : psql;
  const rows = await source.rows(`SELECT object, ARRAY(${enough}) @> ${asked} AS all, ARRAY(${held}) && ${asked} AS any
    FROM (${objectQuery(a, OBJECT_TYPES[a.object_type])}) objects`);
  const schema = `to_regnamespace(${literal(identifier(a.prepend))})`;
  if (rows.length === 0 && !(coversSchema(a) && (await psql.value(schema)))) return undefined;
  return {
    objects: rows.map(({ object = '' }) => object),
    all: rows.every((row) => row.all === 't'),
    any: rows.some((row) => row.any === 't'),
  };
}

/** PostgreSQL only warns when a role grants or revokes what it may not, so the outcome is read back. */
async function change(psql: Psql, verb: 'GRANT' | 'REVOKE', a: Request): Promise<void> {
  const before = await inspect(psql, a);
  if (!before) {
    const missing = coversSchema(a) ? `schema ${a.prepend}` : `${a.object_type} ${a.object_name}`;
    throw new CommandError(`The ${missing} does not exist`);
  }
  const wanted = privilegesOf(a);
  const on =
    a.object_type === 'group' ? '' : `${wanted.includes('ALL') ? 'ALL' : wanted.join(', ')} ON ${a.object_type} `;
  const option = a.grant_option ? ` WITH ${a.object_type === 'group' ? 'ADMIN' : 'GRANT'} OPTION` : '';
  await psql.run(
    `${verb} ${on}${before.objects.join(', ')} ${verb === 'GRANT' ? 'TO' : 'FROM'} ${identifier(a.name)}${option}`,
  );
  const after = await inspect(psql, a);
  if (verb === 'GRANT' ? !after?.all : after?.any) {
    throw new CommandError(`The role that connected lacks the right to ${verb.toLowerCase()} these privileges`);
  }
}

async function list(psql: Psql, a: Place): Promise<Dict> {
  if (a.object_type === 'group') {
    return new Dict((await members(psql, a.object_name)).map(({ role = '', grantable }) => [role, grantable === 't']));
  }
  const rows =
    await psql.rows(`SELECT ${GRANTEE} AS role, privilege_type AS privilege, bool_or(is_grantable) AS grantable
    FROM (${objectQuery(a, OBJECT_TYPES[a.object_type])}) objects, aclexplode(acl) GROUP BY 1, 2 ORDER BY 1, 2`);
  const roles = new Map<string, Dict>();
  for (const { role = '', privilege = '', grantable } of rows) {
    roles.set(role, (roles.get(role) ?? new Dict()).set(privilege, grantable === 't'));
  }
  return new Dict(roles);
}

export const privilegeFunctions: FunctionTable = {
  privileges_list: defineFunction({
    summary: 'List the privileges that were granted on an object, and whether each may be passed on.',
    params: { name: object_name, object_type, ...functionParams },
    run: (a, ctx) => list(new Psql(ctx, a), { ...a, object_name: a.name }),
  }),
  has_privileges: defineFunction({
    summary: 'Say whether a role has these privileges on an object.',
    params: { ...target, grant_option, ...functionParams },
    run: (a, ctx) =>
      existence(
        ctx,
        inspect(new Psql(ctx, a), a).then((holding) => holding?.all),
      ),
  }),
  privileges_grant: defineFunction({
    summary: 'Grant privileges on an object, or membership of a group.',
    params: { ...target, grant_option, ...functionParams },
    run: async (a, ctx) => {
      const psql = new Psql(ctx, a);
      return changeIf(!(await inspect(psql, a))?.all, () => change(psql, 'GRANT', a));
    },
  }),
  privileges_revoke: defineFunction({
    summary: 'Revoke privileges on an object, or membership of a group.',
    params: { ...target, ...functionParams },
    run: async (a, ctx) => {
      const psql = new Psql(ctx, a);
      return changeIf((await inspect(psql, a))?.any, () => change(psql, 'REVOKE', a));
    },
  }),
};

function shown(a: Request): string {
  return a.object_type === 'group' ? a.object_name : a.privileges.join(',');
}

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a role has privileges on an object, or is in a group.',
    params: { ...target, grant_option, prepend, ...stateParams },
    plan: (a, ctx, site) => {
      const psql = Psql.forState(ctx, a);
      return planObject(site, inspect(psql, a), (holding) => {
        if (holding?.all) return settled('The requested privilege(s) are already set');
        return planChange({
          would: `The privilege(s): ${shown(a)} are set to be granted to ${a.name}`,
          did: `The privilege(s): ${shown(a)} have been granted to ${a.name}`,
          failure: `Failed to grant privilege(s): ${shown(a)} to ${a.name}`,
          changes: dict().set(a.name, 'Present'),
          make: () => change(psql, 'GRANT', a),
        });
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a role has none of these privileges on an object, or is not in a group.',
    params: { ...target, prepend, ...stateParams },
    plan: (a, ctx, site) => {
      const psql = Psql.forState(ctx, a);
      return planObject(site, inspect(psql, a), (holding) => {
        if (!holding?.any) return settled('The requested privilege(s) are not set so cannot be revoked');
        return planChange({
          would: `The privilege(s): ${shown(a)} are set to be revoked from ${a.name}`,
          did: `The privilege(s): ${shown(a)} have been revoked from ${a.name}`,
          failure: `Failed to revoke privilege(s): ${shown(a)} from ${a.name}`,
          changes: dict().set(a.name, 'Absent'),
          make: () => change(psql, 'REVOKE', a),
        });
      });
    },
  }),
};
