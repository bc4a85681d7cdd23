import { existsSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { withTemporaryFolder } from '../../core/temporary-folder.js';
import { ALL_STATES } from '../key-match.js';
import type { KeyStore } from '../key-store.js';
import { Database as SqliteDatabase } from '../sqlite/database.js';
import { MIGRATIONS, REVISIONS } from '../sqlite/schema.js';
import { hashOf } from '../tables/records.js';

import type { Parameter } from '../tables/table.js';
import type { Database } from './database.js';

export interface Copied {
  /** For each kind of record, how many the source has and how many of them were new to the database. */
  readonly counts: Map<string, { found: number; added: number }>;
  /** IDs whose key was left out, because the database has them with another key or in another state. */
  readonly conflicts: string[];
}

interface Table {
  readonly name: string;
  /** The type of each column. Both schemas have them in this order. */
  readonly types: readonly string[];
  /** How many of the first columns name a row. It is zero for rows that are harmless to bring back. */
  readonly identity: number;
  readonly condition?: string;
  /** The first column names a minion, and the row is good only for that minion's key. */
  readonly ofKey?: true;
}

/** Returns come before waiting jobs, which they end. */
const TABLES: readonly Table[] = [
  { name: 'jobs', types: ['text', 'bigint', 'text', 'text', 'boolean', 'bytea', 'jsonb'], identity: 0 },
  { name: 'returns', types: ['text', 'text', 'bigint', 'boolean', 'bytea'], identity: 0 },
  {
    name: 'waiting',
    types: ['text', 'text', 'bigint', 'boolean', 'bytea'],
    identity: 2,
    condition: 'NOT EXISTS (SELECT FROM returns WHERE id = $1 AND jid = $2)',
    ofKey: true,
  },
  { name: 'minion_data', types: ['text', 'bytea', 'bytea'], identity: 1, ofKey: true },
  { name: 'sightings', types: ['text', 'bigint', 'boolean'], identity: 1, ofKey: true },
  { name: 'mine', types: ['text', 'text', 'bytea'], identity: 2, ofKey: true },
  { name: 'tokens', types: ['text', 'bigint', 'bytea'], identity: 1 },
  // Uses come before their tokens, so that a copy that is cut short gives none of them back.
  { name: 'join_uses', types: ['text', 'text', 'text', 'boolean'], identity: 3 },
  {
    name: 'join_tokens',
    types: ['text', 'text', 'text', 'bigint', 'bigint', 'bigint', 'text', 'boolean'],
    identity: 1,
  },
  { name: 'rotated_keys', types: ['text', 'text', 'text', 'bigint'], identity: 2, ofKey: true },
  { name: 'denials', types: ['text', 'text'], identity: 1, ofKey: true },
  { name: 'master_key_uses', types: ['text', 'text', 'boolean'], identity: 1, ofKey: true },
];

const KEYS: Table = {
  name: 'keys',
  types: ['text', 'text', 'text'],
  identity: 3,
  condition: "($2 = 'denied' OR NOT EXISTS (SELECT FROM keys WHERE id = $1 AND state <> 'denied'))",
};
const ROWS_AT_ONCE = 100;

/** Adds a single master's keys and store to the database. It replaces nothing there, and copies nothing twice. */
export async function copyIntoPostgres(db: Database, keys: KeyStore, sqlitePath: string): Promise<Copied> {
  const copied: Copied = { counts: new Map(), conflicts: [] };
  await copyKeys(db, keys, copied);
  if (!existsSync(sqlitePath)) return copied;
  // Even reading a SQLite file can change it, by applying its log.
  const copyStore = async (scratch: string): Promise<void> => {
    const path = join(scratch, 'store.db');
    for (const suffix of ['', '-wal']) {
      if (existsSync(sqlitePath + suffix)) await copyFile(sqlitePath + suffix, path + suffix);
    }
    const source = new SqliteDatabase(path);
    try {
      source.migrate(MIGRATIONS, REVISIONS);
      for (const table of TABLES) await copyTable(db, source, table, copied);
    } finally {
      source.close();
    }
  };
  await withTemporaryFolder('store', copyStore, dirname(sqlitePath));
  return copied;
}

async function copyKeys(db: Database, keys: KeyStore, copied: Copied): Promise<void> {
  const rows: [id: string, state: string, pem: string][] = [];
  // An ID that is filed under two states ends up in the first, and a master refuses a rejected one.
  for (const state of new Set(['rejected', ...ALL_STATES] as const)) {
    for (const id of await keys.ids(state)) {
      const pem = await keys.read(state, id);
      if (pem !== undefined) rows.push([id, state, pem]);
    }
  }
  // A key that is left out is not noted as copied, so it goes in once the conflicting one has been deleted.
  await insert(db, KEYS, rows, copied, await conflictTest(db));
  copied.conflicts.push(...rows.filter(await conflictTest(db)).map(([id]) => id));
}

/** Returns the test of whether the database now has a key's ID with another key, or in another state. */
async function conflictTest(db: Database): Promise<(key: readonly Parameter[]) => boolean> {
  const withoutSpaces = (key: readonly Parameter[]): string => key.join().replace(/\s/g, '');
  const rows = await db.rows<string[]>("SELECT * FROM keys WHERE state <> 'denied'");
  const held = new Map<unknown, string>(rows.map((key) => [key[0], withoutSpaces(key)]));
  return (key) => key[1] !== 'denied' && held.has(key[0]) && held.get(key[0]) !== withoutSpaces(key);
}

async function copyTable(db: Database, source: SqliteDatabase, table: Table, copied: Copied): Promise<void> {
  const sql = `SELECT rowid, * FROM ${table.name} WHERE rowid > $1 ORDER BY rowid LIMIT ${ROWS_AT_ONCE}`;
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page: [number, ...Parameter[]][] = source.rows(sql, after);
    const rows = page.map(([, ...row]) => row);
    await insert(db, table, rows, copied, ([id]) => table.ofKey === true && copied.conflicts.includes(String(id)));
    after = page.at(-1)?.[0];
  }
}

async function insert(
  db: Database,
  table: Table,
  rows: readonly Parameter[][],
  { counts }: Copied,
  leftOut: (row: readonly Parameter[]) => boolean,
): Promise<void> {
  const { name, types, identity, condition = 'true' } = table;
  const hash = `$${types.length + 1}::text`;
  const sql = `
    WITH first AS (INSERT INTO copied SELECT ${hash} WHERE ${hash} NOTNULL ON CONFLICT DO NOTHING RETURNING 1)
    INSERT INTO ${name} SELECT ${types.map((type, index) => `$${index + 1}::${type}`).join()}
      WHERE (${hash} ISNULL OR EXISTS (TABLE first)) AND ${condition}
    ON CONFLICT DO NOTHING RETURNING 1`;
  const identify = (row: readonly Parameter[]): string | null =>
    identity > 0 ? hashOf(JSON.stringify([name, ...row.slice(0, identity)])) : null;
  const wanted = rows.filter((row) => !leftOut(row));
  const outcomes = await Promise.all(wanted.map((row) => db.write([sql, ...row, identify(row)])));
  const { found = 0, added = 0 } = counts.get(name) ?? {};
  counts.set(name, { found: found + rows.length, added: added + outcomes.flat().length });
}
