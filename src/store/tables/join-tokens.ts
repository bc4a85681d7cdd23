import { type Flag, Table } from './table.js';

/** A token is kept this long after it expires, so that a late minion is told why it was refused. */
const KEPT_MS = 7 * 86_400_000;

/** The store has only the public key that a token's secret gives, so reading it admits nobody. */
export interface JoinToken {
  readonly id: string;
  readonly publicKey: string;
  /** Globs for the IDs that it admits. */
  readonly match: string;
  readonly uses: number;
  readonly created: number;
  readonly expires: number;
  readonly user: string;
}

export interface StoredJoinToken extends JoinToken {
  readonly revoked: boolean;
  /** The minion of each use so far. */
  readonly minions: readonly string[];
}

/** One key's use of a token. */
export type TokenUse = readonly [token: string, minion: string, keyDigest: string];

type Row = [string, string, string, number, number, number, string, Flag];

const ONE_USE = 'token = $1 AND minion = $2 AND digest = $3';
/** Each former key of a minion has a row that names its latest, so two keys are related if they lead to the same one. */
const USED_BEFORE_ROTATION = `
  SELECT 1 FROM join_uses JOIN rotated_keys ON id = minion AND former = digest
  WHERE token = $1 AND minion = $2
    AND (present = $3 OR present IN (SELECT present FROM rotated_keys WHERE id = $2 AND former = $3))`;

export class JoinTokenStore extends Table {
  async add({ id, publicKey, match, uses, created, expires, user }: JoinToken): Promise<void> {
    const sql = 'INSERT INTO join_tokens VALUES ($1, $2, $3, $4, $5, $6, $7, false)';
    await this.db.change([sql, id, publicKey, match, uses, created, expires, user]);
  }

  /** Leaves out the uses, as a stranger can cause this read. */
  async get(id: string): Promise<Omit<StoredJoinToken, 'minions'> | undefined> {
    const [row] = await this.db.rows<Row>('SELECT * FROM join_tokens WHERE id = $1', id);
    return row && tokenIn(row);
  }

  /** Returns the oldest first. */
  async list(): Promise<StoredJoinToken[]> {
    const rows = await this.db.rows<Row>('SELECT * FROM join_tokens ORDER BY created, id');
    const minions = new Map(rows.map(([id]): [string, string[]] => [id, []]));
    const uses = await this.db.rows<[string, string]>('SELECT token, minion FROM join_uses ORDER BY minion');
    for (const [token, minion] of uses) minions.get(token)?.push(minion);
    return rows.map((row) => ({ ...tokenIn(row), minions: minions.get(row[0]) ?? [] }));
  }

  /** Returns false if there is no such token. */
  revoke(id: string): Promise<boolean> {
    return this.db.change(['UPDATE join_tokens SET revoked = true WHERE id = $1', id]);
  }

  /**
   * Takes one of the token's uses, unless this key has one already. A use is `begun` until `finish`, so a try that was
   * cut short can be repeated. It also covers the keys that this one is rotated to. Returns undefined if none was left.
   */
  async take(use: TokenUse): Promise<'begun' | 'finished' | undefined> {
    if ((await this.db.rows(USED_BEFORE_ROTATION, ...use)).length > 0) return 'finished';
    const read = async (): Promise<'begun' | 'finished' | undefined> => {
      const [row] = await this.db.rows<[Flag]>(`SELECT finished FROM join_uses WHERE ${ONE_USE}`, ...use);
      return row && (row[0] ? 'finished' : 'begun');
    };
    const sql = `
      INSERT INTO join_uses SELECT id, CAST($2 AS text), CAST($3 AS text), false FROM join_tokens
      WHERE id = $1 AND NOT revoked AND uses > (SELECT count(*) FROM join_uses WHERE token = $1)
      ON CONFLICT DO NOTHING`;
    return (await this.db.change([sql, ...use])) ? 'begun' : read();
  }

  async finish(use: TokenUse): Promise<void> {
    await this.db.change([`UPDATE join_uses SET finished = true WHERE ${ONE_USE}`, ...use]);
  }

  async prune(now: number): Promise<void> {
    const old = 'FROM join_tokens WHERE expires < $1';
    if ((await this.db.rows(`SELECT 1 ${old} LIMIT 1`, now - KEPT_MS)).length === 0) return;
    await this.db.change(
      [`DELETE FROM join_uses WHERE token IN (SELECT id ${old})`, now - KEPT_MS],
      [`DELETE ${old}`, now - KEPT_MS],
    );
  }
}

function tokenIn([id, publicKey, match, uses, created, expires, user, revoked]: Row): Omit<StoredJoinToken, 'minions'> {
  return { id, publicKey, match, uses, created, expires, user, revoked: Boolean(revoked) };
}
