import type { Statement } from '../tables/table.js';
import type { Database } from './database.js';
import { LIVING } from './members.js';

/** A century keeps any claim's end within PostgreSQL's dates. */
const LONGEST_SPREAD_MS = 100 * 365 * 86_400_000;

export interface Claim {
  readonly key: string;
  /** How much later another master may be due to ask. The claim is kept for a day beyond that. */
  readonly spreadMs?: number;
}

/** One turn of a scheduled job. */
export interface TurnClaim extends Claim {
  readonly job: string;
  /** How many runs of that job there may be at once, on all the living masters together. */
  readonly most: number;
}

/** Returns the claim for the removal of a minion's key. The trigger on the keys releases it at each removal. */
export function revocationOf(id: string): Claim {
  return { key: `revocation/${id}` };
}

/** Returns the claim for what is done once as the cluster starts. It holds until `reset`. */
export function startOf(job: string): Claim {
  return { key: `start/${job}`, spreadMs: LONGEST_SPREAD_MS };
}

/** Returns the statement that gives a claim to this master, unless another has it. */
export function takingOf({ key, spreadMs = 0 }: Claim, instance: string): Statement {
  const sql = `
    INSERT INTO claims VALUES ($1, $2, now() + interval '1 day' + $3 * interval '1 ms') ON CONFLICT DO NOTHING`;
  return [sql, key, instance, Math.min(spreadMs, LONGEST_SPREAD_MS)];
}

/**
 * The claims by which only one master does a thing. The first to ask gets one, and gets it again, so a call whose
 * answer was lost can be repeated.
 */
export class Claims {
  constructor(
    private readonly db: Database,
    private readonly instance: string,
  ) {}

  async take(claim: Claim): Promise<boolean> {
    const sql = 'SELECT FROM claims WHERE key = $1 AND instance = $2';
    const won = await this.db.write(takingOf(claim, this.instance), [sql, claim.key, this.instance]);
    return won.length > 0;
  }

  /**
   * Begins a turn that this master has taken, which counts until `finish`. Returns false if the job has too many runs.
   */
  async begin({ key, job, most }: TurnClaim): Promise<boolean> {
    const sql = `
      UPDATE claims SET running = $2 WHERE key = $1
        AND (SELECT count(*) FROM claims WHERE running = $2 AND key <> $1 AND instance IN (${LIVING})) < $3::float8`;
    return this.db.change([sql, key, job, most]);
  }

  async finish({ key }: TurnClaim): Promise<void> {
    await this.db.write(['UPDATE claims SET running = NULL WHERE key = $1', key]);
  }

  /** A master calls this before it joins. If no other is alive, the cluster is starting. */
  async reset(): Promise<void> {
    await this.db.write([`DELETE FROM claims WHERE key LIKE 'start/%' AND NOT EXISTS (${LIVING})`]);
  }

  async prune(): Promise<void> {
    await this.db.write([
      `DELETE FROM claims WHERE expires < now() AND (running ISNULL OR instance NOT IN (${LIVING}))`,
    ]);
  }
}
