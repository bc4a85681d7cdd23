import { randomUUID } from 'node:crypto';
import { JID_SLOTS } from '../../core/jid.js';
import { StoreError } from '../store-error.js';
import type { Database } from './database.js';

/** A master that has not written its heartbeat for this long counts as dead. */
export const DEAD_MS = 5000;
/** The query for the masters that are alive. */
export const LIVING: string = `SELECT instance FROM masters WHERE beat >= clock_timestamp() - interval '${DEAD_MS} ms'`;

export interface ClusterMember {
  readonly instance: string;
  readonly slot: number;
  /** The time is by the database's clock, so that the masters' own need not agree. */
  readonly silentMs: number;
}

/** Assigns the instance `$1` a slot if it has none: a free one, or else that of the master longest dead. */
const TAKE_SLOT = `
  INSERT INTO masters
    SELECT slot, $1::text, clock_timestamp() FROM generate_series(0, ${JID_SLOTS - 1}) AS slot LEFT JOIN masters USING (slot)
    WHERE (beat ISNULL OR beat < clock_timestamp() - interval '${DEAD_MS} ms')
      AND NOT EXISTS (SELECT FROM masters WHERE instance = $1)
    ORDER BY beat NULLS FIRST, slot LIMIT 1
  ON CONFLICT (slot) DO UPDATE SET instance = excluded.instance`;

/** The table of running masters. */
export class Members {
  /** The name of this run of this master. The names of masters that started earlier sort first. */
  readonly instance: string = `${new Date().toISOString()} ${randomUUID()}`;

  constructor(private readonly db: Database) {}

  /** Records that this master is alive, and returns every master in the table. */
  async beat(): Promise<{ self: ClusterMember; others: ClusterMember[] }> {
    const rows = await this.db.write<[string, number, number]>(
      [TAKE_SLOT, this.instance],
      ['UPDATE masters SET beat = clock_timestamp(), rotates = instance WHERE instance = $1', this.instance],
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
}
