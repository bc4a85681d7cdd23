import { dirname, join } from 'node:path';
import { type Logger, silentLogger } from '../../core/logger.js';
import { LOSS_CHECK_MS } from '../../core/own-files.js';
import { JoinTokenStore } from '../tables/join-tokens.js';
import { KeyHistory } from '../tables/key-history.js';
import { MineStore } from '../tables/mine.js';
import { type Codec, Records } from '../tables/records.js';
import type { Store } from '../tables/store.js';
import { TokenStore } from '../tables/tokens.js';
import { Database } from './database.js';
import { prepareFiles, resolved } from './files.js';
import { MIGRATIONS, REVISIONS } from './schema.js';
import { SqliteJobs, SqliteMinions, SqliteWaiting } from './tables.js';

export async function openSqliteStore(path: string, codec: Codec, log: Logger = silentLogger): Promise<Store> {
  prepareFiles(path, log);
  const [db, records] = [new Database(path, log), new Records(path, codec)];
  try {
    db.migrate(MIGRATIONS, REVISIONS);
  } catch (error) {
    db.close();
    throw error;
  }
  const checking = setInterval(() => {
    try {
      db.checkFiles();
    } catch {
      // The failure is logged, and each write reports it.
    }
  }, LOSS_CHECK_MS).unref();
  const [jobs, tokens] = [new SqliteJobs(db, records), new TokenStore(db, records)];
  const [joinTokens, keyHistory] = [new JoinTokenStore(db, records), new KeyHistory(db, records)];
  return {
    jobs,
    tokens,
    joinTokens,
    keyHistory,
    waiting: new SqliteWaiting(db, records),
    minions: new SqliteMinions(db, records),
    mine: new MineStore(db, records),
    async prune(limits, now): Promise<void> {
      await jobs.prune(limits, now);
      for (const table of [tokens, joinTokens, keyHistory]) await table.prune(now);
      await db.shrink();
    },
    async close(): Promise<void> {
      clearInterval(checking);
      db.close();
    },
  };
}

/** The store's file may be a link to another folder. */
export function sqliteFolder(cachedir: string): string {
  return dirname(resolved(sqlitePath(cachedir)));
}

export function sqlitePath(cachedir: string): string {
  return join(cachedir, 'saltpan.db');
}
