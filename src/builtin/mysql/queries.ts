import { existsSync } from 'node:fs';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import {
  defineState,
  failed,
  impossible,
  type Plan,
  pending,
  type StateSite,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { planObject } from '../../system/databases/objects.js';
import { readWhole } from '../../system/files/content.js';
import { Source } from '../../system/files/sources.js';
import { saveEdited } from '../../system/files/text-file.js';
import { str } from '../../value/repr.js';
import { Dict, dict, Float, Tuple, truthy } from '../../value/value.js';
import { type Answer, type Connection, connectionParams, Mysql } from './client.js';
import { findDatabase } from './databases.js';

const database = p.str('The database');
const query = p.str('The SQL');
const file = p.str('A file of SQL: a path or a URL');

type Table = Answer['tables'][number];
type Timed = Answer & { readonly seconds: number };

async function timed(
  ctx: Context,
  a: Connection & { readonly database: string },
  work: (mysql: Mysql) => Promise<Answer>,
): Promise<Timed> {
  const start = performance.now();
  const answer = await work(new Mysql(ctx, { ...a, connection_db: a.database }));
  return { ...answer, seconds: (performance.now() - start) / 1000 };
}

async function runScript(
  ctx: Context,
  a: Connection & { readonly database: string },
  url: string,
  saltenv: string,
): Promise<Timed> {
  const text = readWhole(await new Source(ctx, url, saltenv).read());
  return timed(ctx, a, (mysql) => mysql.script(text));
}

function columnsOf([first = []]: Table): Tuple {
  return new Tuple(first.map(([name]) => name));
}

function valuesOf(table: Table): Tuple {
  return new Tuple(table.map((row) => new Tuple(row.map(([, value]) => value))));
}

function queryResult({ tables, affected, seconds }: Timed): Dict {
  const human = seconds < 0.2 ? `${(seconds * 1000).toFixed(1)}ms` : `${seconds.toFixed(2)}s`;
  const result = dict({ 'query time': dict({ human, raw: seconds.toFixed(5) }) });
  const [table] = tables;
  if (!table) return result.set('rows affected', affected);
  return result.update(dict({ 'rows returned': table.length, columns: columnsOf(table), results: valuesOf(table) }));
}

function scriptResult({ tables, affected, seconds }: Timed): Dict {
  const result = dict({
    'rows returned': tables.flat().length,
    columns: tables.map(columnsOf),
    results: tables.map(valuesOf),
    'rows affected': affected,
    'query time': dict({ raw: new Float(Number(seconds.toFixed(5))), human: `${seconds.toFixed(2)}s` }),
  });
  return new Dict([...result].filter(([, value]) => truthy(value)));
}

export const queryFunctions: FunctionTable = {
  query: defineFunction({
    summary: 'Run SQL, and give its rows as text or the number of rows that it changed.',
    params: { database, query, ...connectionParams },
    examples: ["salt db1 mysql.query shop 'select count(*) from orders'"],
    run: async (a, ctx) => queryResult(await timed(ctx, a, (mysql) => mysql.query(a.query))),
  }),
  file_query: defineFunction({
    summary: 'Run a file of SQL, up to the first statement that fails.',
    params: { database, file_name: file, ...connectionParams },
    run: async (a, ctx) => scriptResult(await runScript(ctx, a, a.file_name, 'base')),
  }),
};

const name = p.str('A name for the query');
const runParams = {
  output: p.str('A file for the result, or `grain`').optional(),
  grain: p.str('The grain for the result').optional(),
  key: p.str('A key within that grain').optional(),
  overwrite: p.bool('Run even if that file, grain or key exists').default(true),
  check_db_exists: p.bool('Look for the database first').default(true),
  ...connectionParams,
};
type Run = Args<typeof runParams> & { readonly database: string };

/** Where a state keeps its result. */
interface Destination {
  readonly kind: 'File' | 'Grain';
  readonly name: string;
  readonly exists: boolean;
  readonly store: (result: Dict, rows: readonly Dict[] | undefined) => Promise<unknown>;
}

function destinationOf(ctx: Context, { output, grain, key }: Run): Destination | undefined {
  if (output === null) return undefined;
  if (output !== 'grain' || grain === null) {
    const lines = (mapping: Dict): string[] =>
      Array.from(mapping, ([column, value]) => `${str(column)}:${str(value)}\n`);
    const store: Destination['store'] = (result, rows) =>
      saveEdited(output, Buffer.from((rows ?? [result]).flatMap(lines).join('')));
    return { kind: 'File', name: output, exists: existsSync(output), store };
  }
  const old = ctx.grains.get(grain);
  const siblings = new Dict(old instanceof Dict ? old : []);
  return {
    kind: 'Grain',
    name: key === null ? grain : `${grain}:${key}`,
    exists: key === null ? old !== undefined : siblings.has(key),
    store: async (result) => ctx.call('grains.setval', [grain, key === null ? result : siblings.set(key, result)]),
  };
}

function planRun(
  a: Run,
  ctx: Context,
  site: StateSite,
  run: () => Promise<Timed>,
  describe: (answer: Timed) => Dict,
): Plan | Promise<Plan> {
  if (a.output === 'grain' && a.grain === null)
    return impossible("Error: output type 'grain' needs the grain parameter\n");
  const to = destinationOf(ctx, a);
  if (to?.exists && !a.overwrite) return settled(`No execution needed. ${to.kind} ${to.name} already set`);
  const storing = to ? `storing result in ${to.kind.toLowerCase()}: ${to.name}` : 'not storing result';
  const plan = pending(`Query would execute, ${storing}`, new Dict(), async () => {
    const answer = await run();
    const rows = answer.tables.length > 0 ? answer.tables.flat().map((row) => new Dict(row)) : undefined;
    const result = describe(answer).update(dict({ results: rows }));
    await to?.store(result, rows);
    const where = to ? `. Output into ${to.kind === 'Grain' ? 'grain: ' : ''}${to.name}` : '';
    return succeeded(str(result), dict({ query: `Executed${where}` }));
  });
  if (!a.check_db_exists) return plan;
  const missing = `Database ${a.database} is not present`;
  return planObject(site, findDatabase(new Mysql(ctx, a), a.database), (found) =>
    found ? plan : pending(missing, new Dict(), () => failed(missing)),
  );
}

export const states: StateTable = {
  run: defineState({
    summary: 'Run SQL, and perhaps keep its result in a file or a grain.',
    toleratesUnknown: true,
    params: { name, database, query, ...runParams },
    plan: (a, ctx, site) => planRun(a, ctx, site, () => timed(ctx, a, (mysql) => mysql.query(a.query)), queryResult),
  }),
  run_file: defineState({
    summary: 'Run a file of SQL, and perhaps keep its result in a file or a grain.',
    toleratesUnknown: true,
    params: { name, database, query_file: file, ...runParams },
    plan: (a, ctx, site) => planRun(a, ctx, site, () => runScript(ctx, a, a.query_file, site.saltenv), scriptResult),
  }),
};
