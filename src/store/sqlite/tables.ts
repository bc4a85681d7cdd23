import { JobStore, type Retention, type StoredJob } from '../tables/jobs.js';
import { MinionStore, type Sighting } from '../tables/minions.js';
import type { Parameter, Statement } from '../tables/table.js';
import { type WaitingJob, WaitingStore } from '../tables/waiting.js';
import type { Database } from './database.js';

export class SqliteJobs extends JobStore<Database> {
  protected readonly userColumn = 'user';

  protected expects(parameter: string): string {
    return `${parameter} IN (SELECT value FROM json_each(minions))`;
  }

  async add(job: StoredJob, waiting: readonly WaitingJob[] = []): Promise<boolean> {
    const { jid, fun, user, openEnded, load, minions } = job;
    const { db, records } = this;
    const sql = 'INSERT INTO jobs VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING';
    const row = [jid, Date.now(), fun, user, openEnded, records.pack(load), JSON.stringify(minions)];
    return db.transact(() => {
      if (!db.run([sql, ...row])) return false;
      for (const { id, expires, delivered, caller } of waiting) {
        const entry = [id, jid, Math.round(expires), delivered, records.pack(caller)];
        db.run(['INSERT INTO waiting VALUES ($1, $2, $3, $4, $5)', ...entry]);
      }
      return true;
    });
  }

  /** Deletes one job at a time, so that a large deletion never holds up the master. */
  async prune({ keepSeconds, maxBytes }: Retention, now: number): Promise<void> {
    const { db } = this;
    const cutoff = keepSeconds > 0 ? now - keepSeconds * 1000 : 0;
    const idle = 'NOT EXISTS (SELECT 1 FROM waiting WHERE waiting.jid = jobs.jid AND expires > $1)';
    const aged =
      'stored < $2 AND NOT EXISTS (SELECT 1 FROM returns WHERE returns.jid = jobs.jid AND returns.stored >= $2)';
    const oldest = (condition: string, ...parameters: Parameter[]): string | undefined =>
      db.rows<[string]>(`SELECT jid FROM jobs WHERE ${condition} ORDER BY stored LIMIT 1`, ...parameters)[0]?.[0];
    const tooLarge = (): boolean =>
      maxBytes > 0 && db.rows('SELECT 1 FROM usage WHERE bytes > $1', maxBytes).length > 0;
    for (;;) {
      const jid = tooLarge() ? oldest(idle, now) : oldest(`${idle} AND ${aged}`, now, cutoff);
      if (jid === undefined) return;
      await db.change(...deletions(['returns', 'waiting', 'jobs'], 'jid', jid));
    }
  }
}

export class SqliteWaiting extends WaitingStore {
  /** SQLite numbers a new row above all that the table has, and a vacuum or a dump keeps their order. */
  protected readonly serialColumn = 'rowid';
}

export class SqliteMinions extends MinionStore<Database> {
  async saveSightings(sightings: readonly Sighting[]): Promise<void> {
    await this.db.transact(() => {
      for (const { id, lastSeen, extended } of sightings) {
        this.db.run(['REPLACE INTO sightings VALUES ($1, $2, $3)', id, lastSeen, extended]);
      }
    });
  }

  async forget(id: string, { keepData } = { keepData: false }): Promise<void> {
    const tables = keepData ? ['waiting'] : ['waiting', 'minion_data', 'mine', 'sightings'];
    await this.db.change(...deletions(tables, 'id', id));
  }
}

function deletions(tables: readonly string[], column: string, key: string): Statement[] {
  return tables.map((table) => [`DELETE FROM ${table} WHERE ${column} = $1`, key]);
}
