import { JobStore, type Retention, type StoredJob } from '../tables/jobs.js';
import { MinionStore, type Sighting } from '../tables/minions.js';
import type { Statement } from '../tables/table.js';
import { type WaitingJob, WaitingStore } from '../tables/waiting.js';
import type { Database } from './database.js';

export class PostgresJobs extends JobStore<Database> {
  protected readonly userColumn = 'username';

  protected expects(parameter: string): string {
    return `minions ? ${parameter}`;
  }

  async add(job: StoredJob, waiting: readonly WaitingJob[] = []): Promise<boolean> {
    const { jid, fun, user, openEnded, load, minions } = job;
    const { records } = this;
    const entries = waiting.map(({ id, expires, delivered, caller }) => ({
      id,
      expires: Math.round(expires),
      delivered,
      caller: records.pack(caller).toString('base64'),
    }));
    const sql = `
      WITH job AS (INSERT INTO jobs VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING RETURNING jid),
        entries AS (
          INSERT INTO waiting SELECT id, jid, expires, delivered, decode(caller, 'base64')
            FROM job, json_to_recordset($8) AS entry (id text, expires bigint, delivered boolean, caller text)
        )
      SELECT FROM job`;
    const row = [jid, Date.now(), fun, user, openEnded, records.pack(load), JSON.stringify(minions)];
    return (await this.db.write([sql, ...row, JSON.stringify(entries)])).length > 0;
  }

  /** Returns those of the jobs that have a result from this minion. */
  async returnedAmong(id: string, jids: readonly string[]): Promise<Set<string>> {
    const sql = 'SELECT jid FROM returns WHERE id = $1 AND jid = ANY (ARRAY(SELECT json_array_elements_text($2)))';
    return new Set((await this.db.rows<[string]>(sql, id, JSON.stringify(jids))).flat());
  }

  /** Deletes a few jobs at a time, so that a large deletion never holds up the masters. */
  async prune({ keepSeconds, maxBytes }: Retention, now: number): Promise<void> {
    const aged = 'stored < $2 AND NOT EXISTS (SELECT FROM returns WHERE jid = jobs.jid AND stored >= $2)';
    if (keepSeconds > 0) await this.#deleteAll([deletion(aged, 20), now, Math.round(now - keepSeconds * 1000)]);
    if (maxBytes > 0) await this.#deleteAll([deletion('(SELECT bytes FROM usage) > $2', 1), now, Math.round(maxBytes)]);
  }

  async #deleteAll(statement: Statement): Promise<void> {
    for (let more = true; more; ) more = await this.db.change(statement);
  }
}

/** Deletes the oldest jobs that meet the condition and wait for nobody at the time `$1`. */
function deletion(condition: string, most: number): string {
  return `
    WITH oldest AS (
      SELECT jid FROM jobs WHERE ${condition} AND NOT EXISTS (SELECT FROM waiting WHERE jid = jobs.jid AND expires > $1)
      ORDER BY stored, jid LIMIT ${most}
    ), results AS (DELETE FROM returns WHERE jid IN (TABLE oldest)),
      entries AS (DELETE FROM waiting WHERE jid IN (TABLE oldest))
    DELETE FROM jobs WHERE jid IN (TABLE oldest)`;
}

export class PostgresWaiting extends WaitingStore {
  protected readonly serialColumn = 'serial';

  /** Returns, by job, the minions that have it at the head of their queue and have been sent nothing. */
  async unclaimed(now: number): Promise<Map<string, string[]>> {
    const sql = `
      SELECT jid, json_agg(id ORDER BY id) FROM (
        SELECT id, (array_agg(jid ORDER BY serial, jid))[1] AS jid FROM waiting
        WHERE expires > $1 OR delivered GROUP BY id HAVING NOT bool_or(delivered)
      ) AS heads GROUP BY jid`;
    return new Map(await this.db.rows<[string, string[]]>(sql, now));
  }
}

export class PostgresMinions extends MinionStore<Database> {
  /** Another master may have seen the minion since. */
  async saveSightings(sightings: readonly Sighting[]): Promise<void> {
    const sql = `
      INSERT INTO sightings AS known
      SELECT * FROM json_to_recordset($1) AS given (id text, "lastSeen" bigint, extended boolean)
      ON CONFLICT (id) DO UPDATE SET last_seen = excluded.last_seen, extended = excluded.extended
      WHERE known.last_seen <= excluded.last_seen`;
    await this.db.write([sql, JSON.stringify(sightings)]);
  }

  /** Only what was written between the key's deletion and this master's learning of it is left to drop. */
  async forget(id: string, { keepData } = { keepData: false }): Promise<void> {
    const sql = "SELECT forget_minion($1, $2) WHERE NOT EXISTS (SELECT FROM keys WHERE id = $1 AND state = 'accepted')";
    await this.db.write([sql, id, keepData]);
  }
}
