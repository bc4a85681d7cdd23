import type { Dict } from '../../value/value.js';
import { type Flag, type SqlDatabase, Table } from './table.js';

const KINDS = ['grains', 'pillar'] as const;
export type MinionDataKind = (typeof KINDS)[number];

/** A kind is absent when it was not asked for, or the master has none for that minion. */
export interface MinionData {
  readonly id: string;
  readonly grains?: Dict;
  readonly pillar?: Dict;
}

export interface Sighting {
  readonly id: string;
  readonly lastSeen: number;
  /** The minion speaks our extensions to the protocol. */
  readonly extended: boolean;
}

type DataRow = [id: string, grains: Buffer | null, pillar: Buffer | null];

export abstract class MinionStore<Database extends SqlDatabase = SqlDatabase> extends Table<Database> {
  abstract saveSightings(sightings: readonly Sighting[]): Promise<void>;

  /**
   * Drops the waiting jobs of a minion whose key has gone and, unless `keepData`, its grains, pillar, mine and
   * sighting. Its returns stay. A store that holds the keys too does that with the key, and here spares an ID that has
   * a new one.
   */
  abstract forget(id: string, options?: { readonly keepData: boolean }): Promise<void>;

  /** Replaces the kinds that are given, and keeps the other. Bytes are a mapping that is already packed. */
  async saveData(id: string, data: Partial<Record<MinionDataKind, Dict | Uint8Array>>): Promise<void> {
    const sql = `
      INSERT INTO minion_data AS known VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE
      SET grains = coalesce($2, known.grains), pillar = coalesce($3, known.pillar)`;
    await this.db.change([sql, id, ...KINDS.map((kind) => this.records.packOptional(data[kind]))]);
  }

  async data(id: string): Promise<MinionData> {
    const [row] = await this.db.rows<DataRow>('SELECT id, grains, pillar FROM minion_data WHERE id = $1', id);
    return row ? this.#read(row) : { id };
  }

  /**
   * Yields every minion that has one of the kinds, in order of ID, a page at a time. Text keys not in `onlyKeys` are
   * left out.
   */
  async *allData(kinds: readonly MinionDataKind[], onlyKeys?: ReadonlySet<string>): AsyncGenerator<MinionData> {
    const columns = KINDS.map((kind) => (kinds.includes(kind) ? kind : 'NULL')).join();
    const sql = `SELECT id, ${columns} FROM minion_data WHERE id > $1 AND coalesce(${columns}) NOTNULL ORDER BY id LIMIT 100`;
    for await (const row of this.paged<DataRow>(sql, '')) yield this.#read(row, onlyKeys);
  }

  async clearData(id: string, kind: MinionDataKind): Promise<void> {
    await this.db.change([`UPDATE minion_data SET ${kind} = NULL WHERE id = $1`, id]);
  }

  async sightings(): Promise<Sighting[]> {
    const sql = 'SELECT id, last_seen, extended FROM sightings ORDER BY id';
    const rows = await this.db.rows<[string, number, Flag]>(sql);
    return rows.map(([id, lastSeen, extended]) => ({ id, lastSeen, extended: Boolean(extended) }));
  }

  #read([id, ...packed]: DataRow, onlyKeys?: ReadonlySet<string>): MinionData {
    const name = { what: `the grains or pillar of ${id}`, remedy: 'Restart that minion, to have them stored again.' };
    const [grains, pillar] = packed.map((bytes) =>
      bytes ? this.records.unpackDict(bytes, name, onlyKeys) : undefined,
    );
    return { id, grains, pillar };
  }
}
