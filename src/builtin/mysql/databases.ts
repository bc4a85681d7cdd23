import { CommandError } from '../../core/errors.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { explained } from '../../plugin/perform.js';
import { defineState, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import {
  changeIf,
  creation,
  existence,
  nothingToRemove,
  planChange,
  planObject,
  removal,
} from '../../system/databases/objects.js';
import { Dict, dict } from '../../value/value.js';
import { connectionParams, identifier, literal, Mysql } from './client.js';

const name = p.str('The database');
const params = { name, ...connectionParams };
const createParams = {
  name,
  character_set: p.str('Its character set').optional(),
  collate: p.str('Its collation').optional(),
  ...connectionParams,
};

const SETTINGS = ['character_set', 'collate'] as const;
type Settings = Readonly<Record<(typeof SETTINGS)[number], string>>;

export async function findDatabase(mysql: Mysql, database: string): Promise<Settings | undefined> {
  const [row] = await mysql.run(`SELECT * FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = ${literal(database)}`);
  return (
    row && {
      character_set: row.get('DEFAULT_CHARACTER_SET_NAME') ?? '',
      collate: row.get('DEFAULT_COLLATION_NAME') ?? '',
    }
  );
}

/** Servers report `utf8` as `utf8mb3`, in the names of collations too. */
function isSame(wanted: string, actual: string): boolean {
  const canonical = (text: string): string => text.toLowerCase().replace(/^utf8(?=_|$)/, 'utf8mb3');
  return canonical(wanted) === canonical(actual);
}

function write(mysql: Mysql, verb: 'CREATE' | 'ALTER', a: Args<typeof createParams>): Promise<unknown> {
  const clauses = [
    a.character_set && `CHARACTER SET ${literal(a.character_set)}`,
    a.collate && `COLLATE ${literal(a.collate)}`,
  ];
  return mysql.run([verb, 'DATABASE', identifier(a.name), ...clauses].filter(Boolean).join(' '));
}

async function drop(mysql: Mysql, database: string): Promise<void> {
  if (/^(mysql|information_schema)$/i.test(database))
    throw new CommandError(`The server needs the database ${database}`);
  await mysql.run(`DROP DATABASE ${identifier(database)}`);
}

function tablesOf(mysql: Mysql, database: string): Promise<string[]> {
  return mysql.column(`SHOW TABLES IN ${identifier(database)}`);
}

function maintenance(verb: 'Check' | 'Repair' | 'Optimize'): FunctionSpec {
  return defineFunction({
    summary: `${verb} one table of a database, or each of them.`,
    params: { name, table: p.str('The table').optional(), ...connectionParams },
    run: async (a, ctx) => {
      const mysql = new Mysql(ctx, a);
      const reports: Dict[][] = [];
      for (const table of a.table === null ? await tablesOf(mysql, a.name) : [a.table]) {
        const rows = await mysql.run(`${verb} TABLE ${identifier(a.name)}.${identifier(table)}`);
        reports.push(rows.map((row) => new Dict(row)));
      }
      return a.table === null ? reports : reports.flat();
    },
  });
}

export const databaseFunctions: FunctionTable = {
  db_list: defineFunction({
    summary: 'List the databases.',
    params: connectionParams,
    run: (a, ctx) => new Mysql(ctx, a).column('SHOW DATABASES'),
  }),
  db_exists: defineFunction({
    summary: 'Say whether a database exists.',
    params,
    run: (a, ctx) => existence(ctx, findDatabase(new Mysql(ctx, a), a.name)),
  }),
  db_get: defineFunction({
    summary: "Give a database's character set and collation.",
    params,
    run: async (a, ctx) => dict(await findDatabase(new Mysql(ctx, a), a.name)),
  }),
  db_tables: defineFunction({
    summary: 'List the tables of a database, or give False if there is no such database.',
    params,
    run: async (a, ctx) => {
      const mysql = new Mysql(ctx, a);
      return (await findDatabase(mysql, a.name)) ? tablesOf(mysql, a.name) : false;
    },
  }),
  db_create: defineFunction({
    summary: 'Add a database.',
    params: createParams,
    run: async (a, ctx) => {
      const mysql = new Mysql(ctx, a);
      return changeIf(!(await findDatabase(mysql, a.name)), () => write(mysql, 'CREATE', a));
    },
  }),
  alter_db: defineFunction({
    summary: "Change a database's character set or collation.",
    params: createParams,
    run: (a, ctx) => changeIf(a.character_set || a.collate, () => write(new Mysql(ctx, a), 'ALTER', a)),
  }),
  db_remove: defineFunction({
    summary: 'Remove a database.',
    params,
    run: async (a, ctx) => {
      const mysql = new Mysql(ctx, a);
      return changeIf(await findDatabase(mysql, a.name), () => drop(mysql, a.name));
    },
  }),
  db_check: maintenance('Check'),
  db_repair: maintenance('Repair'),
  db_optimize: maintenance('Optimize'),
};

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a database exists, with this character set and collation.',
    toleratesUnknown: true,
    params: createParams,
    plan: (a, ctx, site) => {
      const mysql = new Mysql(ctx, a);
      return planObject(site, findDatabase(mysql, a.name), (before) => {
        if (!before) {
          const would = `Database ${a.name} is not present and needs to be created`;
          return planChange({ ...creation('Database', a.name), would, make: () => write(mysql, 'CREATE', a) });
        }
        const comment = SETTINGS.filter((key) => a[key] && !isSame(a[key], before[key]))
          .map((key) => `Database ${key.replace('_', ' ')} ${a[key]} != ${before[key]} needs to be updated`)
          .join('\n');
        if (!comment) return settled(`Database ${a.name} is already present`);
        return pending(comment, new Dict(), async () => {
          await explained(`Failed to update database ${a.name}: `, write(mysql, 'ALTER', a));
          const after = await findDatabase(mysql, a.name);
          const changed = SETTINGS.filter((key) => after?.[key] !== before[key]);
          return succeeded(
            comment,
            new Dict(changed.map((key) => [key, dict({ before: before[key], now: after?.[key] })])),
          );
        });
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a database does not exist.',
    toleratesUnknown: true,
    params,
    plan: (a, ctx, site) => {
      const mysql = new Mysql(ctx, a);
      return planObject(site, findDatabase(mysql, a.name), (found) => {
        if (!found) return settled(nothingToRemove('Database', a.name));
        return planChange({
          ...removal('Database', a.name),
          would: `Database ${a.name} is present and needs to be removed`,
          failure: `Unable to remove database ${a.name}`,
          make: () => drop(mysql, a.name),
        });
      });
    },
  }),
};
