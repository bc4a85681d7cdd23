import { ConfigError } from '../../core/errors.js';
import { MineStore } from '../tables/mine.js';
import { type Codec, Records } from '../tables/records.js';
import type { Store } from '../tables/store.js';
import { TokenStore } from '../tables/tokens.js';
import { Database } from './database.js';
import { MIGRATIONS, revise } from './schema.js';
import { PostgresJobs, PostgresMinions, PostgresWaiting } from './tables.js';

/** With the fingerprint of a master's key, refuses a database that belongs to another. The first master sets it. */
export async function openDatabase(url: string, fingerprint?: string): Promise<Database> {
  const db = new Database(url);
  try {
    await db.requireOwnSessions();
    await db.migrate(MIGRATIONS);
    if (fingerprint !== undefined) await checkKeyPair(db, fingerprint);
    await revise(db);
    return db;
  } catch (error) {
    await db.close();
    throw error;
  }
}

async function checkKeyPair(db: Database, ours: string): Promise<void> {
  const [[theirs] = []] = await db.write<[string]>(
    ['INSERT INTO key_pair SELECT $1::text WHERE NOT EXISTS (TABLE key_pair)', ours],
    ['TABLE key_pair'],
  );
  if (theirs === ours) return;
  throw new ConfigError(
    `The store ${db.name} belongs to masters with another key pair, whose fingerprint is ${theirs}. ` +
      "Copy master.pem and master.pub from one of them to this master's pki_dir.",
  );
}

export interface PostgresStore extends Store {
  readonly jobs: PostgresJobs;
  readonly waiting: PostgresWaiting;
}

/** Closing the store closes the database. */
export function postgresStore(db: Database, codec: Codec): PostgresStore {
  const records = new Records(db.name, codec);
  const [jobs, tokens] = [new PostgresJobs(db, records), new TokenStore(db, records)];
  return {
    jobs,
    tokens,
    waiting: new PostgresWaiting(db, records),
    minions: new PostgresMinions(db, records),
    mine: new MineStore(db, records),
    async prune(limits, now): Promise<void> {
      await jobs.prune(limits, now);
      await tokens.prune(now);
    },
    close: () => db.close(),
  };
}
