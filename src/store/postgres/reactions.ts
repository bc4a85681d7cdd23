import { takingOf } from './claims.js';
import type { Database } from './database.js';
import { LIVING } from './members.js';

/** An event that is older than this is no longer reacted to. */
const STALE = "taken < now() - interval '1 hour'";
const ABANDONED = `instance NOT IN (${LIVING})`;

export interface StoredReaction {
  /** The entry of the `reactor` option that the event matched. */
  readonly entry: string;
  readonly event: Buffer;
  /** What the entry's files rendered to, once that is known. */
  readonly plan?: Buffer | undefined;
  /** The positions in the plan that need nothing more. */
  readonly done?: readonly number[];
}

/**
 * The reactions that masters have claimed and not finished. A reaction gets a new ID when it is taken over, so what its
 * last master writes later has no effect. Every call can be repeated if its answer was lost.
 */
export class Reactions {
  constructor(
    private readonly db: Database,
    private readonly instance: string,
  ) {}

  /** Records the reaction, and returns true, if this master wins the claim. Identical events share one claim. */
  async take(id: string, key: string, { entry, event }: StoredReaction): Promise<boolean> {
    const sql = `
      INSERT INTO reactions (id, claim, instance, entry, taken, event)
      SELECT $1::text, key, instance, $4::text, now(), $5::bytea FROM claims WHERE key = $2 AND instance = $3
      ON CONFLICT DO NOTHING`;
    const rows = await this.db.write(
      takingOf({ key }, this.instance),
      [sql, id, key, this.instance, entry, event],
      ['SELECT FROM reactions WHERE id = $1', id],
    );
    return rows.length > 0;
  }

  /** Returns false if another master has taken the reaction over. */
  savePlan(id: string, plan: Buffer): Promise<boolean> {
    return this.db.change(['UPDATE reactions SET plan = $2 WHERE id = $1', id, plan]);
  }

  /** Returns false if another master has taken the reaction over. */
  markDone(id: string, position: number): Promise<boolean> {
    return this.db.change(['UPDATE reactions SET done = done || $2::int WHERE id = $1', id, position]);
  }

  async finish(id: string): Promise<void> {
    await this.db.write(['DELETE FROM reactions WHERE id = $1', id]);
  }

  /** Returns the oldest reactions of these entries whose master is dead, unless it is among `excused`. */
  async abandoned(entries: readonly string[], excused: Iterable<string>, most: number): Promise<string[]> {
    const sql = `
      SELECT id FROM reactions WHERE ${ABANDONED} AND NOT (${STALE}) AND $1::jsonb ? entry AND NOT $2::jsonb ? instance
      ORDER BY serial LIMIT $3`;
    const names = [entries, [this.instance, ...excused]].map((list) => JSON.stringify(list));
    return (await this.db.rows<[string]>(sql, ...names, most)).flat();
  }

  /** Returns undefined if another master was quicker, or the reaction's own is back. */
  async takeOver(oldId: string, id: string): Promise<StoredReaction | undefined> {
    const [row] = await this.db.write<[string, Buffer, Buffer | null, string]>(
      [`UPDATE reactions SET id = $2, instance = $3 WHERE id = $1 AND ${ABANDONED}`, oldId, id, this.instance],
      // The first master may still repeat its `take`, and this one may not have read the event yet.
      ["UPDATE claims SET instance = '' WHERE key = (SELECT claim FROM reactions WHERE id = $1)", id],
      ['SELECT entry, event, plan, to_json(done)::text FROM reactions WHERE id = $1', id],
    );
    return row && { entry: row[0], event: row[1], plan: row[2] ?? undefined, done: JSON.parse(row[3]) };
  }

  /** Drops the reactions that no master took over in time, and returns their number. */
  async prune(): Promise<number> {
    return (await this.db.write([`DELETE FROM reactions WHERE ${STALE} AND ${ABANDONED} RETURNING 1`])).length;
  }
}
