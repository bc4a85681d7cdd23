import { compareText } from '../../value/compare.js';
import type { Dict } from '../../value/value.js';
import { type Flag, type Statement, Table } from './table.js';

export interface WaitingJob {
  readonly jid: string;
  readonly id: string;
  readonly expires: number;
  /** The caller, in the form that lets the master check their rights again. */
  readonly caller: Dict;
  /** The minion was sent the job and has not returned it yet. */
  readonly delivered: boolean;
}

export interface WaitingFilter {
  readonly jid?: string;
  readonly id?: string;
}

type WaitingRow = [jid: string, id: string, expires: number, delivered: Flag, caller: Buffer];
const COLUMNS = 'jid, id, expires, delivered, caller';

export abstract class WaitingStore extends Table {
  /** The name of the column that rises with each entry. Job IDs cannot order a queue, as they come from clocks. */
  protected abstract readonly serialColumn: string;

  /** Returns the jobs in the order in which they were stored, and includes expired ones. */
  async list(filter: WaitingFilter): Promise<WaitingJob[]> {
    const [condition, ...parameters] = conditionOf(filter);
    const order = `min(${this.serialColumn}) OVER (PARTITION BY jid), jid, id`;
    const sql = `SELECT ${COLUMNS} FROM waiting WHERE ${condition} ORDER BY ${order}`;
    return (await this.db.rows<WaitingRow>(sql, ...parameters)).map((row) => this.#read(row));
  }

  async hasAny(id: string): Promise<boolean> {
    return (await this.db.rows('SELECT 1 FROM waiting WHERE id = $1 LIMIT 1', id)).length > 0;
  }

  /** Returns true for exactly one caller, and false if the job was delivered before or no longer waits. */
  async markDelivered(jid: string, id: string): Promise<boolean> {
    const sql = 'UPDATE waiting SET delivered = true WHERE jid = $1 AND id = $2 AND NOT delivered';
    return this.db.change([sql, jid, id]);
  }

  /** Undoes `markDelivered`, for a job that certainly never left the master. */
  async putBack(jid: string, id: string): Promise<void> {
    await this.db.change(['UPDATE waiting SET delivered = false WHERE jid = $1 AND id = $2', jid, id]);
  }

  /** Removes the entries that have not been delivered, and returns them by job ID and minion. */
  async cancel(filter: WaitingFilter): Promise<WaitingJob[]> {
    const [condition, ...parameters] = conditionOf(filter);
    const sql = `DELETE FROM waiting WHERE ${condition} AND NOT delivered RETURNING ${COLUMNS}`;
    const cancelled = (await this.db.write<WaitingRow>([sql, ...parameters])).map((row) => this.#read(row));
    return cancelled.sort((a, b) => compareText(a.jid, b.jid) || compareText(a.id, b.id));
  }

  /** Removes the entries whose time passed before they were delivered, and returns their minions by job. */
  async removeExpired(now: number): Promise<Map<string, string[]>> {
    const sql = 'DELETE FROM waiting WHERE expires <= $1 AND NOT delivered RETURNING jid, id';
    const byJob = new Map<string, string[]>();
    for (const [jid, id] of await this.db.write<[string, string]>([sql, now])) {
      byJob.get(jid)?.push(id) ?? byJob.set(jid, [id]);
    }
    return byJob;
  }

  async remove(jid: string, id: string): Promise<void> {
    await this.db.change(['DELETE FROM waiting WHERE jid = $1 AND id = $2', jid, id]);
  }

  #read([jid, id, expires, delivered, caller]: WaitingRow): WaitingJob {
    const what = `the entry of job ${jid} in the queue of ${id}`;
    return { jid, id, expires, delivered: Boolean(delivered), caller: this.records.unpackDict(caller, { what }) };
  }
}

/** The condition names only the columns that are given, since SQLite would otherwise use no index. */
function conditionOf(filter: WaitingFilter): Statement {
  const given = (['jid', 'id'] as const).filter((column) => filter[column] !== undefined);
  const condition = given.map((column, index) => `${column} = $${index + 1}`).join(' AND ') || 'true';
  return [condition, ...given.map((column) => filter[column] ?? null)];
}
