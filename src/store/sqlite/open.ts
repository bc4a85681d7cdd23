import { appendFile, chmod, mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { messageOf } from '../../core/errors.js';
import { StoreError } from '../store-error.js';
import { MineStore } from '../tables/mine.js';
import { type Codec, Records } from '../tables/records.js';
import type { Store } from '../tables/store.js';
import { TokenStore } from '../tables/tokens.js';
import { WaitingStore } from '../tables/waiting.js';
import { Database } from './database.js';
import { MIGRATIONS } from './schema.js';
import { SqliteJobs, SqliteMinions } from './tables.js';

export async function openSqliteStore(path: string, codec: Codec): Promise<Store> {
  await createPrivately(path);
  const [db, records] = [new Database(path), new Records(path, codec)];
  try {
    db.migrate(MIGRATIONS);
  } catch (error) {
    db.close();
    throw error;
  }
  const [jobs, tokens] = [new SqliteJobs(db, records), new TokenStore(db, records)];
  return {
    jobs,
    tokens,
    waiting: new WaitingStore(db, records),
    minions: new SqliteMinions(db, records),
    mine: new MineStore(db, records),
    async prune(limits, now): Promise<void> {
      await jobs.prune(limits, now);
      await tokens.prune(now);
      await db.shrink();
    },
    close: async () => db.close(),
  };
}

/** SQLite gives its log files the mode of the database. */
async function createPrivately(path: string): Promise<void> {
  try {
    await mkdir(dirname(path), { recursive: true });
    await appendFile(path, '', { mode: 0o600 });
    await chmod(path, 0o600);
  } catch (error) {
    throw new StoreError(`The master cannot open its store ${path}: ${messageOf(error)}`, { cause: error });
  }
}

export function sqlitePath(cachedir: string): string {
  return join(cachedir, 'saltpan.db');
}
