import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';
import type { MineStore, MinionData, MinionDataKind, MinionStore, Sighting } from '../store.js';
import type { Database } from './database.js';

type DataRow = [id: string, grains: Buffer | null, pillar: Buffer | null];

const KINDS: readonly MinionDataKind[] = ['grains', 'pillar'];

export class SqliteMinions implements MinionStore {
  constructor(private readonly db: Database) {}

  async saveData(id: string, data: Partial<Record<MinionDataKind, Dict | Uint8Array>>): Promise<void> {
    const packed = KINDS.map((kind) => this.db.packOptional(data[kind]));
    const sql = `
      INSERT INTO minion_data VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE
        SET grains = coalesce(excluded.grains, grains), pillar = coalesce(excluded.pillar, pillar)`;
    await this.db.write(() => this.db.change(sql, id, ...packed));
  }

  async data(id: string): Promise<MinionData> {
    const [row] = this.db.rows<DataRow>('SELECT id, grains, pillar FROM minion_data WHERE id = ?', id);
    return row ? this.#read(row) : { id };
  }

  async *allData(kinds: readonly MinionDataKind[], onlyKeys?: ReadonlySet<string>): AsyncGenerator<MinionData> {
    const columns = KINDS.map((kind) => (kinds.includes(kind) ? kind : 'NULL')).join();
    const sql = `SELECT id, ${columns} FROM minion_data WHERE id > ? AND coalesce(${columns}) NOTNULL ORDER BY id LIMIT 100`;
    for await (const row of this.db.paged((after) => this.db.rows<DataRow>(sql, after ?? '')))
      yield this.#read(row, onlyKeys);
  }

  async clearData(id: string, kind: MinionDataKind): Promise<void> {
    await this.db.write(() => this.db.change(`UPDATE minion_data SET ${kind} = NULL WHERE id = ?`, id));
  }

  saveSightings(sightings: readonly Sighting[]): Promise<void> {
    return this.db.write(() => {
      for (const { id, lastSeen, extended } of sightings) {
        this.db.change('REPLACE INTO sightings VALUES (?, ?, ?)', id, lastSeen, Number(extended));
      }
    });
  }

  async sightings(): Promise<Sighting[]> {
    const rows = this.db.rows<[string, number, number]>('SELECT id, last_seen, extended FROM sightings ORDER BY id');
    return rows.map(([id, lastSeen, extended]) => ({ id, lastSeen, extended: extended !== 0 }));
  }

  forget(id: string, { keepData } = { keepData: false }): Promise<void> {
    return this.db.write(() => {
      for (const table of keepData ? ['waiting'] : ['waiting', 'minion_data', 'mine', 'sightings']) {
        this.db.change(`DELETE FROM ${table} WHERE id = ?`, id);
      }
    });
  }

  #read([id, grains, pillar]: DataRow, onlyKeys?: ReadonlySet<string>): MinionData {
    return {
      id,
      grains: grains ? this.db.unpackDict(grains, onlyKeys) : undefined,
      pillar: pillar ? this.db.unpackDict(pillar, onlyKeys) : undefined,
    };
  }
}

export class SqliteMine implements MineStore {
  constructor(private readonly db: Database) {}

  async update(id: string, entries: Dict, { replace }: { readonly replace: boolean }): Promise<void> {
    const rows = [...entries].map(([fun, entry]) => [id, str(fun), this.db.pack(entry)]);
    await this.db.write(() => {
      if (replace) this.db.change('DELETE FROM mine WHERE id = ?', id);
      for (const row of rows) this.db.change('REPLACE INTO mine VALUES (?, ?, ?)', ...row);
    });
  }

  async remove(id: string, fun?: string): Promise<void> {
    await this.db.write(() =>
      this.db.change('DELETE FROM mine WHERE id = ? AND fun = coalesce(?, fun)', id, fun ?? null),
    );
  }

  async byFunction(fun: string): Promise<Map<string, Value>> {
    return new Map(this.#entries('SELECT id, entry FROM mine WHERE fun = ? ORDER BY id', fun));
  }

  async byMinion(id: string): Promise<Dict> {
    return new Dict(this.#entries('SELECT fun, entry FROM mine WHERE id = ? ORDER BY fun', id));
  }

  #entries(sql: string, key: string): [string, Value][] {
    return this.db.rows<[string, Buffer]>(sql, key).map(([name, entry]) => [name, this.db.unpack(entry)]);
  }
}
