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
import type { Database, Parameter } from './database.js';

/** This text sorts after every job ID. */
const END_OF_JIDS = ':';

/** Joins the pairs of SQL and parameters whose first parameter is given into one condition. */
function allOf(conditions: readonly [string, ...(Parameter | undefined)[]][]): [string, Parameter[]] {
  const given = conditions.filter(([, first]) => first !== undefined);
  return [
    given.map(([sql]) => sql).join(' AND ') || 'true',
    given.flatMap(([, ...parameters]) => parameters.map((parameter) => parameter ?? null)),
  ];
}

export class SqliteJobs implements JobStore {
  constructor(private readonly db: Database) {}

  async add(job: StoredJob, waiting: readonly WaitingJob[] = []): Promise<boolean> {
    const { jid, fun, user, openEnded, load, minions } = job;
    const { db } = this;
    const row = [jid, Date.now(), fun, user, Number(openEnded), db.pack(load), JSON.stringify(minions)];
    return db.write(() => {
      if (db.change('INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING', ...row) === 0) return false;
      for (const { id, expires, delivered, caller } of waiting) {
        const values = [id, jid, Math.round(expires), Number(delivered), db.pack(caller)];
        db.change('INSERT INTO waiting VALUES (?, ?, ?, ?, ?)', ...values);
      }
      return true;
    });
  }

  async get(jid: string): Promise<StoredJob | undefined> {
    const sql = 'SELECT fun, user, open_ended, load, minions FROM jobs WHERE jid = ?';
    const [row] = this.db.rows<[string, string, number, Buffer, string]>(sql, jid);
    if (!row) return undefined;
    const [fun, user, openEnded, load, minions] = row;
    return { jid, fun, user, openEnded: openEnded !== 0, load: this.db.unpackDict(load), minions: JSON.parse(minions) };
  }

  async *find({ minion, user, failed, fromJid, toJid }: JobQuery): AsyncGenerator<JobSummary> {
    const returned = 'SELECT 1 FROM returns WHERE returns.jid = jobs.jid';
    const [condition, parameters] = allOf([
      ['user = ?', user],
      ['jid >= ?', fromJid],
      ['jid <= ?', toJid],
      [`(EXISTS (${returned} AND id = ?) OR ? IN (SELECT value FROM json_each(minions)))`, minion, minion],
      [`? = EXISTS (${returned} AND failed AND id = coalesce(?, id))`, failed === undefined ? failed : +failed, minion],
    ]);
    const sql = `SELECT jid, fun, user, load FROM jobs WHERE jid < ? AND ${condition} ORDER BY jid DESC LIMIT 100`;
    const rows = this.db.paged((after) =>
      this.db.rows<[string, string, string, Buffer]>(sql, after ?? END_OF_JIDS, ...parameters),
    );
    for await (const [jid, fun, user, load] of rows) yield { jid, fun, user, load: this.db.unpackDict(load) };
  }

  async addReturn({ jid, id, failed, load }: StoredReturn): Promise<boolean> {
    const { db } = this;
    const row = [jid, id, Date.now(), Number(failed), db.pack(load)];
    return db.write(() => {
      db.change('DELETE FROM waiting WHERE id = ? AND jid = ?', id, jid);
      return db.change('INSERT INTO returns VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING', ...row) > 0;
    });
  }

  async getReturn(jid: string, id: string): Promise<StoredReturn | undefined> {
    const [row] = this.db.rows<[number, Buffer]>('SELECT failed, load FROM returns WHERE jid = ? AND id = ?', jid, id);
    return row && { jid, id, failed: row[0] !== 0, load: this.db.unpackDict(row[1]) };
  }

  async *returns(jid: string): AsyncGenerator<StoredReturn> {
    // A page holds only IDs, as each return can be large.
    const sql = 'SELECT id FROM returns WHERE jid = ? AND id > ? ORDER BY id LIMIT 100';
    for await (const [id] of this.db.paged((after) => this.db.rows<[string]>(sql, jid, after ?? ''))) {
      const result = await this.getReturn(jid, id);
      if (result) yield result;
    }
  }

  /** Deletes one job at a time, so that a large deletion never holds up the master. */
  async prune({ keepSeconds, maxBytes }: Retention, now: number): Promise<void> {
    const { db } = this;
    await db.write(() => db.change('DELETE FROM waiting WHERE expires <= ? AND NOT delivered', now));
    const cutoff = keepSeconds > 0 ? now - keepSeconds * 1000 : 0;
    const idle = 'NOT EXISTS (SELECT 1 FROM waiting WHERE waiting.jid = jobs.jid AND expires > ?)';
    const aged =
      'stored < ? AND NOT EXISTS (SELECT 1 FROM returns WHERE returns.jid = jobs.jid AND returns.stored >= ?)';
    const oldest = (condition: string, ...parameters: Parameter[]): string | undefined =>
      db.rows<[string]>(`SELECT jid FROM jobs WHERE ${condition} ORDER BY stored LIMIT 1`, ...parameters)[0]?.[0];
    const tooLarge = (): boolean => maxBytes > 0 && db.rows('SELECT 1 FROM usage WHERE bytes > ?', maxBytes).length > 0;
    for (;;) {
      const jid = tooLarge() ? oldest(idle, now) : oldest(`${idle} AND ${aged}`, now, cutoff, cutoff);
      if (jid === undefined) return;
      await db.write(() => {
        for (const table of ['returns', 'waiting', 'jobs']) db.change(`DELETE FROM ${table} WHERE jid = ?`, jid);
      });
    }
  }
}

export class SqliteWaiting implements WaitingStore {
  constructor(private readonly db: Database) {}

  async list(filter: WaitingFilter): Promise<WaitingJob[]> {
    return this.#select(filter);
  }

  markDelivered(jid: string, id: string): Promise<boolean> {
    const sql = 'UPDATE waiting SET delivered = 1 WHERE id = ? AND jid = ? AND NOT delivered';
    return this.db.write(() => this.db.change(sql, id, jid) > 0);
  }

  async putBack(jid: string, id: string): Promise<void> {
    await this.db.write(() => this.db.change('UPDATE waiting SET delivered = 0 WHERE id = ? AND jid = ?', id, jid));
  }

  cancel(filter: WaitingFilter): Promise<WaitingJob[]> {
    return this.db.write(() => {
      const cancelled = this.#select(filter).filter((job) => !job.delivered);
      for (const { jid, id } of cancelled) this.#delete(jid, id);
      return cancelled;
    });
  }

  remove(jid: string, id: string): Promise<void> {
    return this.db.write(() => this.#delete(jid, id));
  }

  #delete(jid: string, id: string): void {
    this.db.change('DELETE FROM waiting WHERE id = ? AND jid = ?', id, jid);
  }

  #select(filter: WaitingFilter): WaitingJob[] {
    const [condition, parameters] = allOf([
      ['jid = ?', filter.jid],
      ['id = ?', filter.id],
    ]);
    const sql = `SELECT jid, id, expires, delivered, caller FROM waiting WHERE ${condition} ORDER BY jid, id`;
    return this.db
      .rows<[string, string, number, number, Buffer]>(sql, ...parameters)
      .map(([jid, id, expires, delivered, caller]) => ({
        jid,
        id,
        expires,
        delivered: delivered !== 0,
        caller: this.db.unpackDict(caller),
      }));
  }
}
