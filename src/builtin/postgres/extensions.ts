import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { defineState, type StateTable, settled } from '../../plugin/state.js';
import {
  changeIf,
  existence,
  nothingToRemove,
  planChange,
  planObject,
  removal,
} from '../../system/databases/objects.js';
import { compareDebianVersions } from '../../system/packages/versions.js';
import { dict } from '../../value/value.js';
import {
  clause,
  connectionParams,
  identifier,
  literal,
  objectName,
  Psql,
  type Row,
  rowDict,
  rowsBy,
  stateParams,
} from './psql.js';

const name = objectName('The extension');
const schema = p.str('The schema for its objects').optional();
const ext_version = p.str('Its version. An older one is upgraded').optional();
const createParams = {
  name,
  if_not_exists: p.bool('Succeed if another session adds it first; true by default').optional(),
  schema,
  ext_version,
  from_version: p.str('The unpackaged version that it replaces, before PostgreSQL 13').optional(),
};
const dropParams = {
  name,
  if_exists: p.bool('Succeed if another session removes it first').optional(),
  restrict: p.bool('Fail if anything depends on it').optional(),
  cascade: p.bool('Remove what depends on it; true by default, unless `restrict` is').optional(),
};

const AVAILABLE = 'SELECT * FROM pg_available_extensions()';
const INSTALLED = 'SELECT e.*, nspname AS schema_name FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace';

function find(psql: Psql, extension: string): Promise<Row | undefined> {
  return psql.find(INSTALLED, 'extname', extension);
}

/** The version to upgrade an installed extension to, and the schema to move it to, where it needs either. */
function outdated(
  row: Row,
  a: { readonly schema: string | null; readonly ext_version: string | null },
): Record<'version' | 'schema', string | null> {
  return {
    version: a.ext_version && compareDebianVersions(row.extversion ?? '', a.ext_version) < 0 ? a.ext_version : null,
    schema: row.extrelocatable === 't' && a.schema !== row.schema_name ? a.schema : null,
  };
}

/** The result is empty if the extension is as it should be. Without `schema`, the search path says where it goes. */
function statementsFor(row: Row | undefined, a: Args<typeof createParams>): string {
  if (!row) {
    const clauses =
      clause('SCHEMA', a.schema, identifier) +
      clause('VERSION', a.ext_version, literal) +
      clause('FROM', a.from_version, literal);
    return `CREATE EXTENSION ${a.if_not_exists === false ? '' : 'IF NOT EXISTS '}${identifier(a.name)}${clauses}`;
  }
  const wanted = outdated(row, a);
  const actions = [clause('SET SCHEMA', wanted.schema, identifier), clause('UPDATE TO', wanted.version, literal)];
  return actions.map((action) => action && `ALTER EXTENSION ${identifier(a.name)}${action};`).join('');
}

function drop(psql: Psql, a: Args<typeof dropParams>): Promise<string> {
  const dependents = !a.restrict && a.cascade !== false ? 'CASCADE' : 'RESTRICT';
  return psql.run(`DROP EXTENSION ${a.if_exists ? 'IF EXISTS ' : ''}${identifier(a.name)} ${dependents}`);
}

function questions(which: 'available' | 'installed', listing: string, key: string): Record<string, FunctionSpec> {
  const params = { name, ...connectionParams };
  return {
    [`${which}_extensions`]: defineFunction({
      summary: `Describe the ${which} extensions.`,
      params: connectionParams,
      run: async (a, ctx) => rowsBy(key, await new Psql(ctx, a).rows(listing), true),
    }),
    [`get_${which}_extension`]: defineFunction({
      summary: `Describe an ${which} extension, or give None.`,
      params,
      run: async (a, ctx) => {
        const row = await new Psql(ctx, a).find(listing, key, a.name);
        return row ? rowDict(row) : null;
      },
    }),
    [`is_${which}_extension`]: defineFunction({
      summary: `Say whether an extension is ${which}.`,
      params,
      run: (a, ctx) => existence(ctx, new Psql(ctx, a).find(listing, key, a.name)),
    }),
  };
}

export const extensionFunctions: FunctionTable = {
  ...questions('available', AVAILABLE, 'name'),
  ...questions('installed', INSTALLED, 'extname'),
  create_metadata: defineFunction({
    summary: 'Say whether an extension is installed, and whether it must be upgraded or moved.',
    params: { name, ext_version, schema, ...connectionParams },
    run: async (a, ctx) => {
      const row = await find(new Psql(ctx, a), a.name);
      if (!row) return ['EXTENSION NOT INSTALLED'];
      const wanted = outdated(row, a);
      const marks = ['INSTALLED', wanted.version && 'TO UPGRADE', wanted.schema && 'TO MOVE'];
      return marks.filter(Boolean).map((mark) => `EXTENSION ${mark}`);
    },
  }),
  create_extension: defineFunction({
    summary: 'Install, upgrade or move an extension.',
    params: { ...createParams, ...connectionParams },
    run: async (a, ctx) => {
      const psql = new Psql(ctx, a);
      const statements = statementsFor(await find(psql, a.name), a);
      await changeIf(statements, () => psql.runOnUsersPath(statements));
      return true;
    },
  }),
  drop_extension: defineFunction({
    summary: 'Remove an extension.',
    params: { ...dropParams, ...connectionParams },
    run: async (a, ctx) => {
      const psql = new Psql(ctx, a);
      await changeIf(await find(psql, a.name), () => drop(psql, a));
      return true;
    },
  }),
};

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a database has an extension.',
    params: { ...createParams, ...stateParams },
    plan: (a, ctx, site) => {
      const psql = Psql.forState(ctx, a);
      return planObject(site, find(psql, a.name), (row) => {
        const statements = statementsFor(row, a);
        if (!statements) return settled(`Extension ${a.name} is already present`);
        const [verb, done] = row ? ['upgrade', 'Upgraded'] : ['install', 'Installed'];
        return planChange({
          would: `Extension ${a.name} is set to be ${done.toLowerCase()}`,
          did: `The extension ${a.name} has been ${done.toLowerCase()}`,
          failure: `Failed to ${verb} extension ${a.name}`,
          changes: dict().set(a.name, done),
          make: () => psql.runOnUsersPath(statements),
        });
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a database lacks an extension.',
    params: { ...dropParams, ...stateParams },
    plan: (a, ctx, site) => {
      const psql = Psql.forState(ctx, a);
      return planObject(site, find(psql, a.name), (row) =>
        row
          ? planChange({ ...removal('Extension', a.name), make: () => drop(psql, a) })
          : settled(nothingToRemove('Extension', a.name)),
      );
    },
  }),
};
