import type { Dict } from '../../value/value.js';
import { hashOf } from '../records.js';
import type { TokenStore } from '../store.js';
import type { Database } from './database.js';

export class SqliteTokens implements TokenStore {
  constructor(private readonly db: Database) {}

  async add(token: string, data: Dict, expires: number): Promise<void> {
    const row = [hashOf(token), Math.round(expires), this.db.pack(data)];
    await this.db.write(() => this.db.change('REPLACE INTO tokens VALUES (?, ?, ?)', ...row));
  }

  async get(token: string, now: number): Promise<Dict | undefined> {
    const [row] = this.db.rows<[Buffer]>('SELECT data FROM tokens WHERE hash = ? AND expires > ?', hashOf(token), now);
    return row && this.db.unpackDict(row[0]);
  }

  async remove(token: string): Promise<void> {
    await this.db.write(() => this.db.change('DELETE FROM tokens WHERE hash = ?', hashOf(token)));
  }

  async prune(now: number): Promise<void> {
    await this.db.write(() => this.db.change('DELETE FROM tokens WHERE expires <= ?', now));
  }
}
