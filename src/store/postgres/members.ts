import { randomUUID } from 'node:crypto';
import { JID_SLOTS } from '../../core/jid.js';
import { hashOf } from '../records.js';
import { StoreError } from '../store-error.js';
import type { Database } from './database.js';

/** A master that has not written its heartbeat for this long counts as dead. */
export const DEAD_MS = 5000;
/** A century, which keeps any claim's end within PostgreSQL's dates. */
const LONGEST_SPREAD_MS = 100 * 365 * 86_400_000;

export interface Member {
  readonly instance: string;
  readonly slot: number;
  /** By the database's clock, so that the masters' own need not agree. */
  readonly silentMs: number;
}

/** Gives the instance `$1` a slot if it has none: a free one, or else that of the master longest dead. */
const TAKE_SLOT = `
  INSERT INTO masters
    SELECT slot, $1::text, clock_timestamp() FROM generate_series(0, ${JID_SLOTS - 1}) AS slot LEFT JOIN masters USING (slot)
    WHERE (beat ISNULL OR beat < clock_timestamp() - interval '${DEAD_MS} ms')
      AND NOT EXISTS (SELECT FROM masters WHERE instance = $1)
    ORDER BY beat NULLS FIRST, slot LIMIT 1
  ON CONFLICT (slot) DO UPDATE SET instance = excluded.instance`;

/** The roll of running masters, and the claims by which only one of them does a thing. */
export class Members {
  /** This run of this master. Those that started earlier sort first. */
  readonly instance: string = `${new Date().toISOString()} ${randomUUID()}`;

  constructor(private readonly db: Database) {}

  /** Says that this master is alive, and gives every master on the roll. */
  async beat(): Promise<{ self: Member; others: Member[] }> {
    const rows = await this.db.write<[string, number, number]>(
      [TAKE_SLOT, this.instance],
      ['UPDATE masters SET beat = clock_timestamp() WHERE instance = $1', this.instance],
      ['SELECT instance, slot, (extract(epoch FROM clock_timestamp() - beat) * 1000)::bigint FROM masters'],
    );
    const members = rows.map(([instance, slot, silentMs]) => ({ instance, slot, silentMs }));
    const self = members.find(({ instance }) => instance === this.instance);
    if (!self) throw new StoreError(`The store ${this.db.name} already has ${JID_SLOTS} masters, which is the limit.`);
    return { self, others: members.filter((member) => member !== self) };
  }

  async leave(): Promise<void> {
    await this.db.write(['DELETE FROM masters WHERE instance = $1', this.instance]);
  }

  /**
   * True for the first master to ask. It is true for that one again, so a claim whose answer was lost can be repeated.
   * It is kept for a day beyond `spreadMs`, which is how much later another master may be due to ask.
   */
  async claim(key: string, spreadMs: number = 0): Promise<boolean> {
    const sql = `
      INSERT INTO claims VALUES ($1, $2, now() + interval '1 day' + $3 * interval '1 ms') ON CONFLICT DO NOTHING`;
    const [[winner] = []] = await this.db.write<[string]>(
      [sql, hashOf(key), this.instance, Math.min(spreadMs, LONGEST_SPREAD_MS)],
      ['SELECT instance FROM claims WHERE hash = $1', hashOf(key)],
    );
    return winner === this.instance;
  }

  async prune(): Promise<void> {
    await this.db.write(['DELETE FROM claims WHERE expires < now()']);
  }
}
