import type { Records } from '../records.js';
import type {
  JobQuery,
  JobStore,
  JobSummary,
  Retention,
  StoredJob,
  StoredReturn,
  WaitingFilter,
  WaitingJob,
  WaitingStore,
} from '../store.js';
import type { Statement } from './connection.js';
import type { Database } from './database.js';

/** This text sorts after every job ID. */
const END_OF_JIDS = ':';

export class PostgresJobs implements JobStore {
  constructor(
    private readonly db: Database,
    private readonly records: Records,
  ) {}

  async add(job: StoredJob, waiting: readonly WaitingJob[] = []): Promise<boolean> {
    const { jid, fun, user, openEnded, load, minions } = job;
    const { records } = this;
    const places = waiting.map(({ id, expires, delivered, caller }) => ({
      id,
      expires: Math.round(expires),
      delivered,
      caller: records.pack(caller).toString('base64'),
    }));
    const sql = `
      WITH job AS (INSERT INTO jobs VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING RETURNING jid),
        places AS (
          INSERT INTO waiting SELECT id, jid, expires, delivered, decode(caller, 'base64')
            FROM job, json_to_recordset($8) AS place (id text, expires bigint, delivered boolean, caller text)
        )
      SELECT FROM job`;
    const row = [jid, Date.now(), fun, user, openEnded, records.pack(load), JSON.stringify(minions)];
    return (await this.db.write([sql, ...row, JSON.stringify(places)])).length > 0;
  }

  async get(jid: string): Promise<StoredJob | undefined> {
    const sql = 'SELECT fun, username, open_ended, load, minions FROM jobs WHERE jid = $1';
    const [row] = await this.db.rows<[string, string, boolean, Buffer, string[]]>(sql, jid);
    if (!row) return undefined;
    const [fun, user, openEnded, load, minions] = row;
    return { jid, fun, user, openEnded, load: this.records.unpackDict(load), minions };
  }

  async *find({ minion, user, failed, fromJid, toJid }: JobQuery): AsyncGenerator<JobSummary> {
    const returned = 'SELECT FROM returns WHERE returns.jid = jobs.jid';
    const sql = `
      SELECT jid, fun, username, load FROM jobs
      WHERE jid < $1 AND ($2::text ISNULL OR username = $2)
        AND ($3::text ISNULL OR jid >= $3) AND ($4::text ISNULL OR jid <= $4)
        AND ($5::text ISNULL OR minions ? $5 OR EXISTS (${returned} AND id = $5))
        AND ($6::boolean ISNULL OR $6 = EXISTS (${returned} AND failed AND id = coalesce($5, id)))
      ORDER BY jid DESC LIMIT 100`;
    const parameters = [user, fromJid, toJid, minion, failed].map((given) => given ?? null);
    for await (const row of this.db.paged<[string, string, string, Buffer]>(sql, END_OF_JIDS, ...parameters)) {
      yield { jid: row[0], fun: row[1], user: row[2], load: this.records.unpackDict(row[3]) };
    }
  }

  /** `alongside` runs first, in the same commit. */
  async addReturn({ jid, id, failed, load }: StoredReturn, ...alongside: Statement[]): Promise<boolean> {
    const sql = `
      WITH ended AS (DELETE FROM waiting WHERE jid = $1 AND id = $2)
      INSERT INTO returns VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING RETURNING 1`;
    return (await this.db.write(...alongside, [sql, jid, id, Date.now(), failed, this.records.pack(load)])).length > 0;
  }

  async getReturn(jid: string, id: string): Promise<StoredReturn | undefined> {
    const sql = 'SELECT failed, load FROM returns WHERE jid = $1 AND id = $2';
    const [row] = await this.db.rows<[boolean, Buffer]>(sql, jid, id);
    return row && { jid, id, failed: row[0], load: this.records.unpackDict(row[1]) };
  }

  async *returns(jid: string): AsyncGenerator<StoredReturn> {
    // A page holds only the small returns. Each of the others is read by itself.
    const sql = `
      SELECT id, failed, CASE WHEN bytes < 65536 THEN load END FROM returns
      WHERE id > $1 AND jid = $2 ORDER BY id LIMIT 100`;
    for await (const [id, failed, load] of this.db.paged<[string, boolean, Buffer | null]>(sql, '', jid)) {
      const result = load ? { jid, id, failed, load: this.records.unpackDict(load) } : await this.getReturn(jid, id);
      if (result) yield result;
    }
  }

  /** Deletes a few jobs at a time, so that a large deletion never holds up the masters. */
  async prune({ keepSeconds, maxBytes }: Retention, now: number): Promise<void> {
    await this.db.write(['DELETE FROM waiting WHERE expires <= $1 AND NOT delivered', now]);
    const aged = 'stored < $2 AND NOT EXISTS (SELECT FROM returns WHERE jid = jobs.jid AND stored >= $2)';
    if (keepSeconds > 0) await this.#deleteAll([deletion(aged, 20), now, Math.round(now - keepSeconds * 1000)]);
    if (maxBytes > 0) await this.#deleteAll([deletion('(SELECT bytes FROM usage) > $2', 1), now, Math.round(maxBytes)]);
  }

  async #deleteAll(statement: Statement): Promise<void> {
    for (let more = true; more; ) more = (await this.db.write(statement)).length > 0;
  }
}

/** Deletes the oldest jobs that meet the condition and wait for nobody at the time `$1`. */
function deletion(condition: string, most: number): string {
  return `
    WITH doomed AS (
      SELECT jid FROM jobs WHERE ${condition} AND NOT EXISTS (SELECT FROM waiting WHERE jid = jobs.jid AND expires > $1)
      ORDER BY stored, jid LIMIT ${most}
    ), results AS (DELETE FROM returns WHERE jid IN (TABLE doomed)),
      places AS (DELETE FROM waiting WHERE jid IN (TABLE doomed))
    DELETE FROM jobs WHERE jid IN (TABLE doomed) RETURNING 1`;
}

type WaitingRow = [jid: string, id: string, expires: number, delivered: boolean, caller: Buffer];

const WAITING_COLUMNS = 'jid, id, expires, delivered, caller';
const WAITING_FILTER = '($1::text ISNULL OR jid = $1) AND ($2::text ISNULL OR id = $2)';

export class PostgresWaiting implements WaitingStore {
  constructor(
    private readonly db: Database,
    private readonly records: Records,
  ) {}

  async list({ jid, id }: WaitingFilter): Promise<WaitingJob[]> {
    const sql = `SELECT ${WAITING_COLUMNS} FROM waiting WHERE ${WAITING_FILTER} ORDER BY jid, id`;
    return (await this.db.rows<WaitingRow>(sql, jid ?? null, id ?? null)).map((row) => this.#read(row));
  }

  /** Returns, by job, the minions that have it at the head of their queue and have been sent nothing. */
  async unclaimed(now: number): Promise<Map<string, string[]>> {
    const sql = `
      SELECT jid, json_agg(id ORDER BY id) FROM (
        SELECT id, min(jid) AS jid FROM waiting WHERE expires > $1 OR delivered GROUP BY id HAVING NOT bool_or(delivered)
      ) AS heads GROUP BY jid`;
    return new Map(await this.db.rows<[string, string[]]>(sql, now));
  }

  async markDelivered(jid: string, id: string): Promise<boolean> {
    const sql = 'UPDATE waiting SET delivered = true WHERE jid = $1 AND id = $2 AND NOT delivered RETURNING 1';
    return (await this.db.write([sql, jid, id])).length > 0;
  }

  async putBack(jid: string, id: string): Promise<void> {
    await this.db.write(['UPDATE waiting SET delivered = false WHERE jid = $1 AND id = $2', jid, id]);
  }

  async cancel({ jid, id }: WaitingFilter): Promise<WaitingJob[]> {
    const sql = `
      WITH cancelled AS (DELETE FROM waiting WHERE ${WAITING_FILTER} AND NOT delivered RETURNING *)
      SELECT ${WAITING_COLUMNS} FROM cancelled ORDER BY jid, id`;
    return (await this.db.write<WaitingRow>([sql, jid ?? null, id ?? null])).map((row) => this.#read(row));
  }

  async remove(jid: string, id: string): Promise<void> {
    await this.db.write(['DELETE FROM waiting WHERE jid = $1 AND id = $2', jid, id]);
  }

  #read([jid, id, expires, delivered, caller]: WaitingRow): WaitingJob {
    return { jid, id, expires, delivered, caller: this.records.unpackDict(caller) };
  }
}
