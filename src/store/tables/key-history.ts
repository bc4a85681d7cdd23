import { hashOf } from './records.js';
import { type Flag, Table } from './table.js';

/** No job waits longer than this, and only waiting jobs look far back. */
const ROTATIONS_KEPT_MS = 367 * 86_400_000;

/** Names a key in the store. PostgreSQL's trigger on the keys computes the same. */
export function keyDigestOf(pem: string): string {
  return hashOf(pem.replace(/\s/g, ''));
}

/** Another key was offered under an accepted minion's ID, and that minion has not been heard from since. */
export interface Denial {
  readonly id: string;
  /** The digest of the key that was accepted then. */
  readonly accepted: string;
}

/** The master's key that a minion last used, while there were several. */
export interface MasterKeyUse {
  readonly id: string;
  readonly fingerprint: string;
  /** The minion speaks our extensions to the protocol. */
  readonly extended: boolean;
}

/** What the key store cannot say: which keys replaced which, who was denied, and who uses which of the master's keys. */
export class KeyHistory extends Table {
  /** Notes that a minion has proved a new key with its old one. Both are digests. */
  async addRotation(id: string, former: string, present: string): Promise<void> {
    const sql = `
      INSERT INTO rotated_keys VALUES ($1, $2, $3, $4) ON CONFLICT (id, former) DO UPDATE SET present = $3, stored = $4`;
    await this.db.change(
      [
        `INSERT INTO rotated_keys SELECT id, former, CAST($3 AS text), stored FROM rotated_keys WHERE id = $1 AND present = $2
         ON CONFLICT (id, former) DO UPDATE SET present = excluded.present`,
        id,
        former,
        present,
      ],
      [sql, id, former, present, Date.now()],
    );
  }

  /** Returns whether one or more rotations led from one key to the other. */
  async wasRotated(id: string, former: string, present: string): Promise<boolean> {
    const sql = 'SELECT 1 FROM rotated_keys WHERE id = $1 AND former = $2 AND present = $3';
    return (await this.db.rows(sql, id, former, present)).length > 0;
  }

  async addDenial({ id, accepted }: Denial): Promise<void> {
    if ((await this.db.rows('SELECT 1 FROM denials WHERE id = $1 AND accepted = $2', id, accepted)).length > 0) return;
    const sql = 'INSERT INTO denials VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET accepted = $2';
    await this.db.change([sql, id, accepted]);
  }

  /** This follows every sign-in, so it writes only when it must. */
  async removeDenial(id: string): Promise<void> {
    if ((await this.db.rows('SELECT 1 FROM denials WHERE id = $1', id)).length === 0) return;
    await this.db.change(['DELETE FROM denials WHERE id = $1', id]);
  }

  async denials(): Promise<Denial[]> {
    const rows = await this.db.rows<[string, string]>('SELECT id, accepted FROM denials ORDER BY id');
    return rows.map(([id, accepted]) => ({ id, accepted }));
  }

  async saveMasterKeyUse({ id, fingerprint, extended }: MasterKeyUse): Promise<void> {
    const sql = `
      INSERT INTO master_key_uses VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET fingerprint = $2, extended = $3`;
    await this.db.change([sql, id, fingerprint, extended]);
  }

  async masterKeyUses(): Promise<MasterKeyUse[]> {
    const rows = await this.db.rows<[string, string, Flag]>('SELECT id, fingerprint, extended FROM master_key_uses');
    return rows.map(([id, fingerprint, extended]) => ({ id, fingerprint, extended: Boolean(extended) }));
  }

  async prune(now: number): Promise<void> {
    const old = 'FROM rotated_keys WHERE stored < $1';
    if ((await this.db.rows(`SELECT 1 ${old} LIMIT 1`, now - ROTATIONS_KEPT_MS)).length === 0) return;
    await this.db.change([`DELETE ${old}`, now - ROTATIONS_KEPT_MS]);
  }
}
