import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { defineState, impossible, type StateTable, settled } from '../../plugin/state.js';
import { changeIf, creation, existence, planChange, planObject } from '../../system/databases/objects.js';
import { dict } from '../../value/value.js';
import { absentState } from './absent.js';
import {
  clause,
  connectionParams,
  identifier,
  literal,
  loginParams,
  objectName,
  Psql,
  type Row,
  rowsBy,
  runas,
  serverParams,
  stateParams,
} from './psql.js';

const name = objectName('The database');
const tablespace = p.str('Its tablespace').optional();
const owner = p.str('Its owner').optional();
const owner_recurse = p.bool('Give a new owner its schemas, tables, sequences and functions too').default(false);
const createParams = {
  tablespace,
  encoding: p.str('Its encoding').optional(),
  lc_collate: p.str('The locale that it sorts by').optional(),
  lc_ctype: p.str('The locale of its classes of characters').optional(),
  owner,
  template: p.str('The database to copy').optional(),
};
const alterParams = { tablespace, owner, owner_recurse };

const LISTING = `SELECT datname AS "Name", pg_get_userbyid(datdba) AS "Owner", pg_encoding_to_char(encoding) AS "Encoding",
    datcollate AS "Collate", datctype AS "Ctype", datacl AS "Access privileges", spcname AS "Tablespace"
  FROM pg_database JOIN pg_tablespace t ON t.oid = dattablespace`;

/** Users' objects start at OID 16384. A column's sequence follows its table, and an extension keeps its members. */
const OWNED_OBJECTS = `SELECT kind || ' ' || (pg_identify_object(catalog, id, 0)).identity AS object FROM (
    SELECT 'SCHEMA' AS kind, tableoid AS catalog, oid AS id FROM pg_namespace WHERE nspname !~ '^pg_'
    UNION ALL SELECT 'TABLE', tableoid, oid FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND relpersistence <> 't'
    UNION ALL SELECT 'ROUTINE', tableoid, oid FROM pg_proc) objects
  WHERE (id >= 16384 OR id = to_regnamespace('public')) AND NOT EXISTS (
    SELECT FROM pg_depend WHERE classid = catalog AND objid = id AND objsubid = 0
      AND (deptype IN ('e', 'i') OR (deptype = 'a' AND refobjsubid > 0)))`;

function find(psql: Psql, database: string): Promise<Row | undefined> {
  return psql.serverWide.find(LISTING, 'Name', database);
}

function create(psql: Psql, database: string, a: Args<typeof createParams>): Promise<string> {
  const clauses = [
    clause('TABLESPACE', a.tablespace, identifier),
    clause('OWNER', a.owner, identifier),
    clause('TEMPLATE', a.template, identifier),
    clause('ENCODING', a.encoding, literal),
    clause('LC_COLLATE', a.lc_collate, literal),
    clause('LC_CTYPE', a.lc_ctype, literal),
  ];
  return psql.run(`CREATE DATABASE ${identifier(database)}${clauses.join('')}`);
}

async function giveAll(psql: Psql, database: string, role: string): Promise<void> {
  const inside = psql.in(database);
  const objects = [`DATABASE ${identifier(database)}`, ...(await inside.rows(OWNED_OBJECTS)).map((row) => row.object)];
  await inside.run(objects.map((object) => `ALTER ${object} OWNER TO ${identifier(role)}`).join(';'));
}

async function alter(psql: Psql, database: string, a: Args<typeof alterParams>): Promise<void> {
  const lead = `ALTER DATABASE ${identifier(database)}`;
  if (a.tablespace) await psql.run(`${lead} SET TABLESPACE ${identifier(a.tablespace)}`);
  if (a.owner && a.owner_recurse) await giveAll(psql, database, a.owner);
  else if (a.owner) await psql.run(`${lead} OWNER TO ${identifier(a.owner)}`);
}

/** The database's sessions are ended. From version 13 the server does that itself, and lets no new one in. */
async function drop(psql: Psql, database: string): Promise<string> {
  const statement = `DROP DATABASE ${identifier(database)}`;
  if (Number(await psql.value("current_setting('server_version_num')")) >= 130_000)
    return psql.run(`${statement} (FORCE)`);
  const sessions = `pg_stat_activity WHERE datname = ${literal(database)} AND pid <> pg_backend_pid()`;
  return psql.run(`SELECT pg_terminate_backend(pid) FROM ${sessions}`, statement);
}

export const databaseFunctions: FunctionTable = {
  db_list: defineFunction({
    summary: 'Describe every database.',
    params: connectionParams,
    run: async (a, ctx) => rowsBy('Name', await new Psql(ctx, a).rows(LISTING)),
  }),
  db_exists: defineFunction({
    summary: 'Say whether a database exists.',
    params: { name, ...connectionParams },
    run: (a, ctx) => existence(ctx, find(new Psql(ctx, a), a.name)),
  }),
  db_create: defineFunction({
    summary: 'Add a database.',
    params: { name, ...serverParams, ...createParams, runas },
    run: async (a, ctx) => {
      const psql = new Psql(ctx, a);
      return changeIf(!(await find(psql, a.name)), () => create(psql, a.name, a));
    },
  }),
  db_alter: defineFunction({
    summary: "Change a database's tablespace or owner.",
    params: { name, ...serverParams, ...alterParams, runas },
    run: (a, ctx) => alter(new Psql(ctx, a), a.name, a).then(() => true),
  }),
  db_remove: defineFunction({
    summary: 'End the sessions of a database, and remove it.',
    params: { name, ...connectionParams },
    run: (a, ctx) => drop(new Psql(ctx, a), a.name).then(() => true),
  }),
  owner_to: defineFunction({
    summary: 'Give a role a database, with its schemas, tables, sequences and functions.',
    params: { dbname: name, ownername: objectName('The new owner'), ...loginParams },
    run: (a, ctx) => giveAll(new Psql(ctx, a), a.dbname, a.ownername).then(() => true),
  }),
};

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a database exists, with this owner and tablespace.',
    params: { name, ...createParams, owner_recurse, ...stateParams },
    plan: (a, ctx, site) => {
      const psql = Psql.forState(ctx, a);
      const inspect = async (): Promise<Row | undefined> => {
        const row = await find(psql, a.name);
        // An encoding has several names, such as UTF8, utf-8 and UNICODE.
        const canonical = `pg_encoding_to_char(pg_char_to_encoding(${literal(a.encoding ?? '')}))`;
        return row && a.encoding && (await psql.value(canonical)) === row.Encoding
          ? { ...row, Encoding: a.encoding }
          : row;
      };
      return planObject(site, inspect(), (row) => {
        if (!row) return planChange({ ...creation('Database', a.name), make: () => create(psql, a.name, a) });
        const changed = (column: string, wanted: string | null): string | null =>
          wanted && wanted !== row[column] ? wanted : null;
        if (changed('Encoding', a.encoding) || changed('Collate', a.lc_collate) || changed('Ctype', a.lc_ctype)) {
          return impossible(`Database ${a.name} has wrong parameters which couldn't be changed on fly.`);
        }
        const change = { ...a, tablespace: changed('Tablespace', a.tablespace), owner: changed('Owner', a.owner) };
        if (!change.tablespace && !change.owner) return settled(`Database ${a.name} is already present`);
        return planChange({
          would: `Database ${a.name} exists, but parameters need to be changed`,
          did: `Parameters for database ${a.name} have been changed`,
          failure: `Failed to change parameters for database ${a.name}`,
          changes: dict().set(a.name, 'Parameters changed'),
          make: () => alter(psql, a.name, change),
        });
      });
    },
  }),
  absent: absentState('Database', find, drop),
};
