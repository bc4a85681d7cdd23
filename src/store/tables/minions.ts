import type { Dict } from '../../value/value.js';
import { mineUpdate } from './mine.js';
import { type Flag, type SqlDatabase, type Statement, Table } from './table.js';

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

type GivenData = Partial<Record<MinionDataKind, Dict | Uint8Array>>;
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
  async saveData(id: string, data: GivenData): Promise<void> {
    await this.db.change(this.#saving(id, data));
  }

  /**
   * Takes over what another master held of a minion when it last saw it. Each kind that is given replaces ours, and the
   * sighting is made with them or not at all.
   */
  async adopt(data: MinionData & { readonly mine?: Dict }, lastSeen: number): Promise<void> {
    const { id, mine } = data;
    const sighting = `
      INSERT INTO sightings AS known VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE
      SET last_seen = $2 WHERE known.last_seen < $2`;
    await this.db.change(
      ...(data.grains || data.pillar ? [this.#saving(id, data)] : []),
      ...(mine ? mineUpdate(id, mine, true, this.records) : []),
      [sighting, id, lastSeen, false],
    );
  }

  #saving(id: string, data: GivenData): Statement {
    const sql = `
      INSERT INTO minion_data AS known VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE
      SET grains = coalesce($2, known.grains), pillar = coalesce($3, known.pillar)`;
    return [sql, id, ...KINDS.map((kind) => this.records.packOptional(data[kind]))];
  }

  /** Returns the minions that have grains, pillar or a mine. */
  async withData(): Promise<Set<string>> {
    return new Set((await this.db.rows<[string]>('SELECT id FROM minion_data UNION SELECT id FROM mine')).flat());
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
