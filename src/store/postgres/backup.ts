/** The tables as JSON lines, so that a backup needs no `pg_dump` of the server's own version. */
import { createReadStream } from 'node:fs';
import { open } from 'node:fs/promises';
import { createInterface } from 'node:readline';
import { StoreError } from '../store-error.js';
import type { Database } from './database.js';
import { LIVING } from './members.js';
import { MIGRATIONS, revise } from './schema.js';

/** These describe the schema or the masters that run now, or follow from other tables. */
const LEFT_OUT = ['version', 'revision', 'usage', 'masters', 'messages', 'claims', 'reactions'];
const ROWS_AT_ONCE = 200;
const CHARACTERS_AT_ONCE = 8 * 1024 * 1024;

/** The first line has each table's columns. Each later line is a table's name and a row. */
type Columns = Readonly<Record<string, readonly string[]>>;

/** The names are quoted where SQL needs it. */
async function columnsOf(db: Database): Promise<Columns> {
  const tables = await db.rows<[string, string[]]>(
    `SELECT quote_ident(table_name), array_agg(quote_ident(column_name) ORDER BY ordinal_position)
     FROM information_schema.columns WHERE table_schema = 'saltpan' AND is_generated = 'NEVER'
     GROUP BY table_name ORDER BY table_name <> 'keys', table_name`,
  );
  return Object.fromEntries(tables.filter(([name]) => !LEFT_OUT.includes(name)));
}

/** Writes one moment of the database, and holds up no master. Nothing else may use `db` meanwhile. */
export async function dumpDatabase(db: Database, path: string, signal: AbortSignal): Promise<void> {
  const file = await open(path, 'wx', 0o600);
  try {
    await db.rows('BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0');
    const tables = await columnsOf(db);
    await file.writeFile(`${JSON.stringify(tables)}\n`);
    for (const [name, columns] of Object.entries(tables)) {
      await db.rows(`DECLARE page CURSOR FOR SELECT to_json(t)::text FROM (SELECT ${columns.join()} FROM ${name}) t`);
      for (let more = true; more; signal.throwIfAborted()) {
        const rows = await db.rows<[string]>(`FETCH ${ROWS_AT_ONCE} FROM page`);
        for (const [row] of rows) await file.writeFile(`["${name}",${oneLine(row)}]\n`);
        more = rows.length === ROWS_AT_ONCE;
      }
      await db.rows('CLOSE page');
    }
    await db.rows('COMMIT');
  } finally {
    await file.close();
  }
}

/** Newer releases of Node also end a line at these two, which JSON lets through. */
function oneLine(json: string): string {
  return json.replaceAll('\u2028', '\\u2028').replaceAll('\u2029', '\\u2029');
}

export async function holdsData(db: Database): Promise<boolean> {
  const any = Object.keys(await columnsOf(db)).map((name) => `EXISTS (TABLE ${name})`);
  return (await db.rows(`SELECT WHERE ${any.join(' OR ')}`)).length > 0;
}

/** Throws if a master uses the database. */
export async function requireIdle(db: Database): Promise<void> {
  if ((await db.rows(LIVING)).length === 0) return;
  throw new StoreError(
    `Masters are using the store ${db.name}. Stop them all, or leave it as it is with --keep-store.`,
  );
}

interface Dump {
  readonly saved: Columns;
  readonly lines: AsyncIterable<string>;
}

/** Throws unless this database has all of the dump's tables and columns. */
export async function openDump(db: Database, path: string): Promise<Dump> {
  const known = await columnsOf(db);
  const lines = createInterface({ input: createReadStream(path) })[Symbol.asyncIterator]();
  const saved: Columns = JSON.parse((await lines.next()).value);
  const unknown = Object.keys(saved).find(
    (name) => !Object.hasOwn(known, name) || saved[name]?.some((column) => !known[name]?.includes(column)),
  );
  if (unknown) throw new StoreError(`The backup's table '${unknown}' is from a newer Saltpan. Upgrade this one.`);
  return { saved, lines };
}

/** Returns how many jobs wait in the restored store. `onAside` gets the schema in which an earlier one is kept. */
export async function restoreDatabase(
  db: Database,
  { saved, lines }: Dump,
  { time, dropWaiting }: { readonly time: string; readonly dropWaiting: boolean },
  onAside: (schema: string) => void,
): Promise<number> {
  if (await holdsData(db)) {
    const aside = `saltpan_before_restore_${time}`;
    await db.write([`ALTER SCHEMA saltpan RENAME TO ${aside}`]);
    onAside(aside);
    await db.migrate(MIGRATIONS);
    await revise(db);
  }
  for await (const [name, rows] of pages(lines)) {
    const columns =
      Object.hasOwn(saved, name) && !(dropWaiting && name === 'waiting') ? saved[name]?.join() : undefined;
    if (columns === undefined) continue;
    const sql = `INSERT INTO ${name} (${columns}) SELECT ${columns} FROM json_populate_recordset(NULL::${name}, $1)`;
    await db.write([sql, `[${rows.join()}]`]);
  }
  await db.write(["SELECT setval('waiting_serial', max(serial)) FROM waiting HAVING max(serial) > 0"]);
  return (await db.rows('SELECT DISTINCT jid FROM waiting WHERE expires > $1', Date.now())).length;
}

/** The rows stay text, as parsing would round their large numbers. */
async function* pages(lines: AsyncIterable<string>): AsyncGenerator<[table: string, rows: string[]]> {
  let [table, rows, size]: [string, string[], number] = ['', [], 0];
  for await (const line of lines) {
    const name = line.slice(2, line.indexOf('",'));
    if (name !== table || rows.length === ROWS_AT_ONCE || size > CHARACTERS_AT_ONCE) {
      if (rows.length > 0) yield [table, rows];
      [table, rows, size] = [name, [], 0];
    }
    rows.push(line.slice(name.length + 4, -1));
    size += line.length;
  }
  if (rows.length > 0) yield [table, rows];
}
