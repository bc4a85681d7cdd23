import { JoinTokenStore } from '../tables/join-tokens.js';
import { KeyHistory } from '../tables/key-history.js';
import { MineStore } from '../tables/mine.js';
import { type Codec, Records } from '../tables/records.js';
import type { Store } from '../tables/store.js';
import { TokenStore } from '../tables/tokens.js';
import { Database } from './database.js';
import { checkKeyPair } from './key-pair.js';
import { MIGRATIONS, revise } from './schema.js';
import { PostgresJobs, PostgresMinions, PostgresWaiting } from './tables.js';

/** With the fingerprints of a master's key and of the `others` in its rotations, refuses another's database. */
export async function openDatabase(
  url: string,
  fingerprint?: string,
  others: readonly string[] = [],
): Promise<Database> {
  const db = new Database(url);
  try {
    await db.requireOwnSessions();
    await db.migrate(MIGRATIONS);
    if (fingerprint !== undefined) await checkKeyPair(db, [fingerprint, ...others]);
    await revise(db);
    return db;
  } catch (error) {
    await db.close();
    throw error;
  }
}

export interface PostgresStore extends Store {
  readonly jobs: PostgresJobs;
  readonly waiting: PostgresWaiting;
}

/** Closing the store closes the database. */
export function postgresStore(db: Database, codec: Codec): PostgresStore {
  const records = new Records(db.name, codec);
  const [jobs, tokens] = [new PostgresJobs(db, records), new TokenStore(db, records)];
  const [joinTokens, keyHistory] = [new JoinTokenStore(db, records), new KeyHistory(db, records)];
  return {
    jobs,
    tokens,
    joinTokens,
    keyHistory,
    waiting: new PostgresWaiting(db, records),
    minions: new PostgresMinions(db, records),
    mine: new MineStore(db, records),
    async prune(limits, now): Promise<void> {
      await jobs.prune(limits, now);
      for (const table of [tokens, joinTokens, keyHistory]) await table.prune(now);
    },
    close: () => db.close(),
  };
}
