import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { clusterFunctions } from './clusters.js';
import { databaseFunctions } from './databases.js';
import { extensionFunctions } from './extensions.js';
import { languageFunctions } from './languages.js';
import { privilegeFunctions } from './privileges.js';
import { connectionParams, Psql, rowDict } from './psql.js';
import { roleFunctions } from './roles.js';
import { schemaFunctions } from './schemas.js';
import { tablespaceFunctions } from './tablespaces.js';

export const functions: FunctionTable = {
  version: defineFunction({
    summary: "Give the server's version.",
    params: connectionParams,
    run: (a, ctx) => new Psql(ctx, a).value("current_setting('server_version')"),
  }),
  psql_query: defineFunction({
    summary: 'Run a query that gives rows, and list them as mappings of text.',
    params: {
      query: p.str('A SELECT, or a change with RETURNING'),
      ...connectionParams,
      write: p.bool('Allow changes where transactions are read-only by default').default(false),
    },
    examples: ["salt db1 postgres.psql_query 'select usename, state from pg_stat_activity'"],
    run: async (a, ctx) => (await new Psql(ctx, a).usersRows(a.query, a.write)).map(rowDict),
  }),
  ...roleFunctions,
  ...databaseFunctions,
  ...schemaFunctions,
  ...extensionFunctions,
  ...languageFunctions,
  ...tablespaceFunctions,
  ...privilegeFunctions,
  ...clusterFunctions,
};
