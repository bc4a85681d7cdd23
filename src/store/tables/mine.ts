import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';
import type { Records } from './records.js';
import { type Statement, Table } from './table.js';

export function mineUpdate(id: string, entries: Dict, replace: boolean, records: Records): Statement[] {
  const sql = 'INSERT INTO mine VALUES ($1, $2, $3) ON CONFLICT (id, fun) DO UPDATE SET entry = $3';
  return [
    ['DELETE FROM mine WHERE id = $1 AND $2', id, replace],
    ...Array.from(entries, ([fun, entry]): Statement => [sql, id, str(fun), records.pack(entry)]),
  ];
}

export class MineStore extends Table {
  /** Sets each function's entry. With `replace`, the minion's other entries go. */
  async update(id: string, entries: Dict, { replace }: { readonly replace: boolean }): Promise<void> {
    await this.db.change(...mineUpdate(id, entries, replace, this.records));
  }

  /** Removes one function's entry, or all of the minion's. */
  async remove(id: string, fun?: string): Promise<void> {
    await this.db.change(['DELETE FROM mine WHERE id = $1 AND fun = coalesce($2, fun)', id, fun ?? null]);
  }

  /** Returns the entries by minion ID, in order of ID. */
  async byFunction(fun: string): Promise<Map<string, Value>> {
    const rows = await this.db.rows<[string, Buffer]>('SELECT id, entry FROM mine WHERE fun = $1 ORDER BY id', fun);
    return new Map(rows.map(([id, entry]) => [id, this.#read(id, fun, entry)]));
  }

  /** Returns the entries by function. */
  async byMinion(id: string): Promise<Dict> {
    const rows = await this.db.rows<[string, Buffer]>('SELECT fun, entry FROM mine WHERE id = $1 ORDER BY fun', id);
    return new Dict(rows.map(([fun, entry]): [string, Value] => [fun, this.#read(id, fun, entry)]));
  }

  #read(id: string, fun: string, entry: Buffer): Value {
    const remedy = 'Run mine.flush and then mine.update on that minion.';
    return this.records.unpack(entry, { what: `${fun} in the mine of ${id}`, remedy });
  }
}
