import type { Dict } from '../../value/value.js';
import { hashOf } from './records.js';
import { Table } from './table.js';

/** The store holds only a hash of each token. */
export class TokenStore extends Table {
  async add(token: string, data: Dict, expires: number): Promise<void> {
    const sql = 'INSERT INTO tokens VALUES ($1, $2, $3) ON CONFLICT (hash) DO UPDATE SET expires = $2, data = $3';
    await this.db.change([sql, hashOf(token), Math.round(expires), this.records.pack(data)]);
  }

  /** Returns undefined once the token has expired. */
  async get(token: string, now: number): Promise<Dict | undefined> {
    const sql = 'SELECT data FROM tokens WHERE hash = $1 AND expires > $2';
    const [row] = await this.db.rows<[Buffer]>(sql, hashOf(token), now);
    return row && this.records.unpackDict(row[0], { what: 'this token', remedy: 'Log in again.' });
  }

  async remove(token: string): Promise<void> {
    await this.db.change(['DELETE FROM tokens WHERE hash = $1', hashOf(token)]);
  }

  async prune(now: number): Promise<void> {
    await this.db.change(['DELETE FROM tokens WHERE expires <= $1', now]);
  }
}
