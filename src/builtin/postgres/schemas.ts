import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { defineState, type StateTable, settled } from '../../plugin/state.js';
import { changeIf, creation, existence, planChange, planObject, removal } from '../../system/databases/objects.js';
import { dict } from '../../value/value.js';
import { clause, identifier, objectName, Psql, type Row, rowsBy, stateLoginParams } from './psql.js';

const dbname = objectName('The database');
const name = objectName('The schema');
const params = { dbname, name, ...stateLoginParams };
const createParams = { dbname, name, owner: p.str('The owner of a new schema').optional(), ...stateLoginParams };

const LISTING = 'SELECT nspname AS name, pg_get_userbyid(nspowner) AS owner, nspacl AS acl FROM pg_namespace';

function find(psql: Psql, schema: string): Promise<Row | undefined> {
  return psql.find(LISTING, 'name', schema);
}

function create(psql: Psql, schema: string, owner: string | null): Promise<string> {
  return psql.run(`CREATE SCHEMA ${identifier(schema)}${clause('AUTHORIZATION', owner, identifier)}`);
}

function drop(psql: Psql, schema: string): Promise<string> {
  return psql.run(`DROP SCHEMA ${identifier(schema)}`);
}

export const schemaFunctions: FunctionTable = {
  schema_list: defineFunction({
    summary: 'Describe every schema of a database.',
    params: { dbname, ...stateLoginParams },
    run: async (a, ctx) => rowsBy('name', await Psql.forState(ctx, a).in(a.dbname).rows(LISTING)),
  }),
  schema_get: defineFunction({
    summary: 'Describe a schema, or give None.',
    params,
    run: async (a, ctx) => {
      const row = await find(Psql.forState(ctx, a).in(a.dbname), a.name);
      return row ? dict({ owner: row.owner, acl: row.acl }) : null;
    },
  }),
  schema_exists: defineFunction({
    summary: 'Say whether a schema exists.',
    params,
    run: (a, ctx) => existence(ctx, find(Psql.forState(ctx, a).in(a.dbname), a.name)),
  }),
  schema_create: defineFunction({
    summary: 'Add a schema.',
    params: createParams,
    run: async (a, ctx) => {
      const psql = Psql.forState(ctx, a).in(a.dbname);
      return changeIf(!(await find(psql, a.name)), () => create(psql, a.name, a.owner));
    },
  }),
  schema_remove: defineFunction({
    summary: 'Remove an empty schema.',
    params,
    run: async (a, ctx) => {
      const psql = Psql.forState(ctx, a).in(a.dbname);
      return changeIf(await find(psql, a.name), () => drop(psql, a.name));
    },
  }),
};

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a schema exists.',
    params: createParams,
    plan: (a, ctx, site) => {
      const psql = Psql.forState(ctx, a).in(a.dbname);
      return planObject(site, find(psql, a.name), (row) => {
        if (row) return settled(`Schema ${a.name} already exists in database ${a.dbname}`);
        return planChange({
          ...creation('Schema', a.name),
          would: `Schema ${a.name} is set to be created in database ${a.dbname}.`,
          did: `Schema ${a.name} has been created in database ${a.dbname}`,
          make: () => create(psql, a.name, a.owner),
        });
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a schema does not exist. Only an empty one is removed.',
    params,
    plan: (a, ctx, site) => {
      const psql = Psql.forState(ctx, a).in(a.dbname);
      return planObject(site, find(psql, a.name), (row) => {
        if (!row) return settled(`Schema ${a.name} is not present in database ${a.dbname}, so it cannot be removed`);
        return planChange({
          ...removal('Schema', a.name),
          would: `Schema ${a.name} is set to be removed from database ${a.dbname}`,
          did: `Schema ${a.name} has been removed from database ${a.dbname}`,
          make: () => drop(psql, a.name),
        });
      });
    },
  }),
};
