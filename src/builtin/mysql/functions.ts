import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { changeIf } from '../../system/databases/objects.js';
import { compareDebianVersions } from '../../system/packages/versions.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { connectionParams, identifier, literal, Mysql, type Row, typedRow } from './client.js';
import { databaseFunctions } from './databases.js';
import { grantFunctions } from './grants.js';
import { queryFunctions } from './queries.js';
import { userFunctions } from './users.js';

const plugin = p.str('The plugin');

/** MySQL 8.4 has only the new names of these statements. */
const RENAMED: ReadonlyMap<string, string> = new Map([
  ['SHOW MASTER STATUS', 'SHOW BINARY LOG STATUS'],
  ['SHOW SLAVE STATUS', 'SHOW REPLICA STATUS'],
]);

async function show(mysql: Mysql, statement: string): Promise<Row[]> {
  const renamed = RENAMED.get(statement);
  const version = renamed ? await mysql.version() : '';
  const isNew = !version.includes('MariaDB') && compareDebianVersions(version, '8.4') >= 0;
  return mysql.run(renamed && isNew ? renamed : statement);
}

function report(summary: string, statement: string, read: (rows: Row[]) => Value): FunctionSpec {
  return defineFunction({
    summary,
    params: connectionParams,
    run: async (a, ctx) => read(await show(new Mysql(ctx, a), statement)),
  });
}

function asText(rows: Row[]): Value {
  return rows.map((row) => new Dict(row));
}

function firstRow([row]: Row[]): Value {
  return row ? typedRow(row) : [];
}

export const functions: FunctionTable = {
  version: defineFunction({
    summary: "Give the server's version.",
    params: connectionParams,
    run: (a, ctx) => new Mysql(ctx, a).version(),
  }),
  status: report(
    "Give the server's counters.",
    'SHOW STATUS',
    (rows) => new Dict(rows.map((row) => [row.get('Variable_name') ?? '', row.get('Value') ?? null])),
  ),
  showvariables: report("List a session's variables.", 'SHOW VARIABLES', asText),
  showglobal: report("List the server's variables.", 'SHOW GLOBAL VARIABLES', asText),
  processlist: report('List the sessions.', 'SHOW FULL PROCESSLIST', (rows) => rows.map(typedRow)),
  get_master_status: report('Give the position in the binary log.', 'SHOW MASTER STATUS', firstRow),
  get_slave_status: report('Describe the replication from another server.', 'SHOW SLAVE STATUS', firstRow),
  slave_lag: report(
    'Give the seconds that a replica is behind: -1 if it is none, and -2 if it has stopped.',
    'SHOW SLAVE STATUS',
    ([row]) => {
      if (!row) return -1;
      if ((row.get('Slave_IO_Running') ?? row.get('Replica_IO_Running')) !== 'Yes') return -2;
      const seconds = row.get('Seconds_Behind_Master') ?? row.get('Seconds_Behind_Source');
      return seconds ? Number(seconds) : null;
    },
  ),
  plugins_list: report('List the plugins.', 'SHOW PLUGINS', (rows) =>
    rows.map((row) => dict({ name: row.get('Name'), status: row.get('Status') })),
  ),
  plugin_status: defineFunction({
    summary: "Give a plugin's status, which is empty if it is not installed.",
    params: { name: plugin, ...connectionParams },
    run: (a, ctx) => new Mysql(ctx, a).pluginStatus(a.name),
  }),
  plugin_add: defineFunction({
    summary: 'Install a plugin.',
    params: {
      name: plugin,
      soname: p.str('Its library; by default its name and `.so`').optional(),
      ...connectionParams,
    },
    run: async (a, ctx) => {
      const mysql = new Mysql(ctx, a);
      const statement = `INSTALL PLUGIN ${identifier(a.name)} SONAME ${literal(a.soname || `${a.name}.so`)}`;
      await changeIf(!(await mysql.pluginStatus(a.name)), () => mysql.run(statement));
      return true;
    },
  }),
  plugin_remove: defineFunction({
    summary: 'Uninstall a plugin.',
    params: { name: plugin, ...connectionParams },
    run: async (a, ctx) => {
      const mysql = new Mysql(ctx, a);
      await changeIf(await mysql.pluginStatus(a.name), () => mysql.run(`UNINSTALL PLUGIN ${identifier(a.name)}`));
      return true;
    },
  }),
  ...queryFunctions,
  ...databaseFunctions,
  ...userFunctions,
  ...grantFunctions,
};
