import { ConfigError } from '../../core/errors.js';
import type { Database } from './database.js';
import { LIVING } from './members.js';

/** Throws unless the database is new, or its masters have or have had one of these keys. The first is the one in use. */
export async function checkKeyPair(db: Database, fingerprints: readonly string[]): Promise<void> {
  // Before its second revision the table has only the first column.
  const [[theirs = '', others] = []] = await db.write<[string, string?]>(
    ['INSERT INTO key_pair SELECT $1::text WHERE NOT EXISTS (TABLE key_pair)', fingerprints[0] ?? ''],
    ['TABLE key_pair'],
  );
  if ([theirs, ...(others?.split(' ') ?? [])].some((known) => fingerprints.includes(known))) return;
  throw new ConfigError(
    `The store ${db.name} belongs to masters with another key pair, whose fingerprint is ${theirs}. ` +
      "Copy master.pem and master.pub from one of them to this master's pki_dir.",
  );
}

/** The record of the masters' rotations, by which each master learns of one that another has made. */
export class SharedRotations {
  constructor(private readonly db: Database) {}

  /** The text is empty until the first rotation. */
  async read(): Promise<string> {
    return (await this.db.rows<[string]>('SELECT rotations FROM key_pair'))[0]?.[0] ?? '';
  }

  /** Returns false if another master has written since `before` was read. `oldest` is the oldest key in service. */
  write(before: string, text: string, oldest: string, fingerprints: readonly string[]): Promise<boolean> {
    const sql = 'UPDATE key_pair SET rotations = $2, fingerprint = $3, fingerprints = $4 WHERE rotations = $1';
    return this.db.change([sql, before, text, oldest, fingerprints.join(' ')]);
  }

  /** Counts the running masters of a release that cannot rotate its key. */
  async olderMasters(): Promise<number> {
    const sql = `SELECT FROM masters WHERE instance IN (${LIVING}) AND rotates IS DISTINCT FROM instance`;
    return (await this.db.rows(sql)).length;
  }
}
