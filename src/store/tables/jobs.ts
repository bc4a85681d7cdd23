import type { Dict } from '../../value/value.js';
import { type Flag, type SqlDatabase, type Statement, Table } from './table.js';
import type { WaitingJob } from './waiting.js';

/** Text that ends in this sorts just after every job ID that starts with the rest of it. */
const AFTER_DIGITS = ':';

/** A limit of zero means no limit. */
export interface Retention {
  /** The time counts from a job's last return, so that a job which waited long for its minion can still be read. */
  readonly keepSeconds: number;
  /** The size counts jobs and returns together. */
  readonly maxBytes: number;
}

export interface JobSummary {
  readonly jid: string;
  /** For a job of several functions, their names joined by commas. */
  readonly fun: string;
  readonly user: string;
  /** Salt's publish load, without `serial`. */
  readonly load: Dict;
}

export interface StoredJob extends JobSummary {
  /** The minions that the master expected to run the job. */
  readonly minions: readonly string[];
  /** Other minions may have run the job too, as it went to all and they match its target against their own data. */
  readonly openEnded: boolean;
}

export interface StoredReturn {
  readonly jid: string;
  readonly id: string;
  readonly failed: boolean;
  /** Salt's return load: `return`, `retcode`, `success`, `out` and so on. */
  readonly load: Dict;
}

export interface NewReturn extends StoredReturn {
  /** The result that is stored gives way to this one if it still has this load. */
  readonly replaces?: Dict | undefined;
}

/** Every field that is given must hold. */
export interface JobQuery {
  /** This minion was expected to run the job, or returned it. */
  readonly minion?: string;
  readonly user?: string;
  /** Some return failed (or, if false, none did). With `minion`, only that minion's return counts. */
  readonly failed?: boolean;
  /** Both bounds are inclusive. Job IDs sort by time. */
  readonly fromJid?: string;
  readonly toJid?: string;
}

export abstract class JobStore<Database extends SqlDatabase = SqlDatabase> extends Table<Database> {
  /** The name of the column that holds a job's user. */
  protected abstract readonly userColumn: string;

  /** Returns the condition that a job's `minions` hold the ID in this parameter. */
  protected abstract expects(parameter: string): string;

  /** Records the job and its waiting copies together. Returns false, with nothing recorded, if the ID is taken. */
  abstract add(job: StoredJob, waiting?: readonly WaitingJob[]): Promise<boolean>;

  /** Drops the jobs that are past the limits, oldest first. A job that still waits for a minion is kept. */
  abstract prune(limits: Retention, now: number): Promise<void>;

  async get(jid: string): Promise<StoredJob | undefined> {
    const sql = `SELECT fun, ${this.userColumn}, open_ended, load, CAST(minions AS text) FROM jobs WHERE jid = $1`;
    const [row] = await this.db.rows<[string, string, Flag, Buffer, string]>(sql, jid);
    if (!row) return undefined;
    const [fun, user, openEnded, packed, minions] = row;
    const load = this.records.unpackDict(packed, { what: `job ${jid}` });
    return { jid, fun, user, openEnded: Boolean(openEnded), load, minions: JSON.parse(minions) };
  }

  /** Returns the highest ID, in this range, that a master gave to a job. Jobs that minions name have no user. */
  async lastJid(from: string, upTo: string): Promise<string | undefined> {
    const sql = `SELECT jid FROM jobs WHERE jid <= $1 AND jid >= $2 AND ${this.userColumn} <> '' ORDER BY jid DESC LIMIT 1`;
    return (await this.db.rows<[string]>(sql, upTo, from))[0]?.[0];
  }

  /** Yields the newest job first, and reads a page at a time. */
  async *find({ minion, user, failed, fromJid = '', toJid = '' }: JobQuery): AsyncGenerator<JobSummary> {
    const returned = 'SELECT 1 FROM returns WHERE returns.jid = jobs.jid';
    const sql = `
      SELECT jid, fun, ${this.userColumn}, load FROM jobs
      WHERE jid < $1 AND jid >= $2 AND (CAST($3 AS text) ISNULL OR ${this.userColumn} = $3)
        AND (CAST($4 AS text) ISNULL OR EXISTS (${returned} AND id = $4) OR ${this.expects('$4')})
        AND (CAST($5 AS boolean) ISNULL OR $5 = EXISTS (${returned} AND failed AND id = coalesce($4, id)))
      ORDER BY jid DESC LIMIT 100`;
    const parameters = [fromJid, user, minion, failed].map((given) => given ?? null);
    for await (const row of this.paged<[string, string, string, Buffer]>(sql, toJid + AFTER_DIGITS, ...parameters)) {
      yield {
        jid: row[0],
        fun: row[1],
        user: row[2],
        load: this.records.unpackDict(row[3], { what: `job ${row[0]}` }),
      };
    }
  }

  /**
   * Stores a result and ends the job's wait for that minion. Returns false for a repeat, which leaves the first in
   * place. `alongside` runs before the insertion, in the same commit.
   */
  async addReturn({ jid, id, failed, load, replaces }: NewReturn, ...alongside: Statement[]): Promise<boolean> {
    const sql = 'INSERT INTO returns VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING';
    const removal = 'DELETE FROM returns WHERE jid = $1 AND id = $2 AND load = $3';
    return this.db.change(
      ...(replaces ? [[removal, jid, id, this.records.pack(replaces)] as const] : []),
      ...alongside,
      ['DELETE FROM waiting WHERE jid = $1 AND id = $2', jid, id],
      [sql, jid, id, Date.now(), failed, this.records.pack(load)],
    );
  }

  async getReturn(jid: string, id: string): Promise<StoredReturn | undefined> {
    const sql = 'SELECT failed, load FROM returns WHERE jid = $1 AND id = $2';
    const [row] = await this.db.rows<[Flag, Buffer]>(sql, jid, id);
    return row && this.#readReturn(jid, id, ...row);
  }

  /** Yields the results in order of minion ID. A page holds only the small ones, and each other is read by itself. */
  async *returns(jid: string): AsyncGenerator<StoredReturn> {
    const sql = `
      SELECT id, failed, CASE WHEN length(load) < 65536 THEN load END FROM returns
      WHERE id > $1 AND jid = $2 ORDER BY id LIMIT 100`;
    for await (const [id, failed, load] of this.paged<[string, Flag, Buffer | null]>(sql, '', jid)) {
      const result = load ? this.#readReturn(jid, id, failed, load) : await this.getReturn(jid, id);
      if (result) yield result;
    }
  }

  #readReturn(jid: string, id: string, failed: Flag, packed: Buffer): StoredReturn {
    const load = this.records.unpackDict(packed, { what: `the result of job ${jid} from ${id}` });
    return { jid, id, failed: Boolean(failed), load };
  }
}
