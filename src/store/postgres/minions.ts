import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';
import type { Records } from '../records.js';
import type { MineStore, MinionData, MinionDataKind, MinionStore, Sighting } from '../store.js';
import type { Statement } from './connection.js';
import type { Database } from './database.js';

type DataRow = [id: string, grains: Buffer | null, pillar: Buffer | null];

export class PostgresMinions implements MinionStore {
  constructor(
    private readonly db: Database,
    private readonly records: Records,
  ) {}

  async saveData(id: string, { grains, pillar }: Partial<Record<MinionDataKind, Dict | Uint8Array>>): Promise<void> {
    const sql = `
      INSERT INTO minion_data AS known VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE
        SET grains = coalesce($2, known.grains), pillar = coalesce($3, known.pillar)`;
    await this.db.write([sql, id, this.records.packOptional(grains), this.records.packOptional(pillar)]);
  }

  async data(id: string): Promise<MinionData> {
    const [row] = await this.db.rows<DataRow>('SELECT id, grains, pillar FROM minion_data WHERE id = $1', id);
    return row ? this.#read(row) : { id };
  }

  async *allData(kinds: readonly MinionDataKind[], onlyKeys?: ReadonlySet<string>): AsyncGenerator<MinionData> {
    const columns = (['grains', 'pillar'] as const).map((kind) => (kinds.includes(kind) ? kind : 'NULL')).join();
    const sql = `SELECT id, ${columns} FROM minion_data WHERE id > $1 AND num_nonnulls(${columns}) > 0 ORDER BY id LIMIT 100`;
    for await (const row of this.db.paged<DataRow>(sql, '')) yield this.#read(row, onlyKeys);
  }

  async clearData(id: string, kind: MinionDataKind): Promise<void> {
    await this.db.write([`UPDATE minion_data SET ${kind} = NULL WHERE id = $1`, id]);
  }

  /** Another master may have seen the minion since. */
  async saveSightings(sightings: readonly Sighting[]): Promise<void> {
    const sql = `
      INSERT INTO sightings AS known
        SELECT * FROM json_to_recordset($1) AS given (id text, "lastSeen" bigint, extended boolean)
      ON CONFLICT (id) DO UPDATE SET last_seen = excluded.last_seen, extended = excluded.extended
        WHERE known.last_seen <= excluded.last_seen`;
    await this.db.write([sql, JSON.stringify(sightings)]);
  }

  async sightings(): Promise<Sighting[]> {
    const sql = 'SELECT id, last_seen, extended FROM sightings ORDER BY id';
    const rows = await this.db.rows<[string, number, boolean]>(sql);
    return rows.map(([id, lastSeen, extended]) => ({ id, lastSeen, extended }));
  }

  /** Only what was written between the key's deletion and this master's learning of it is left to drop. */
  async forget(id: string, { keepData } = { keepData: false }): Promise<void> {
    const sql = "SELECT forget_minion($1, $2) WHERE NOT EXISTS (SELECT FROM keys WHERE id = $1 AND state = 'accepted')";
    await this.db.write([sql, id, keepData]);
  }

  #read([id, ...packed]: DataRow, onlyKeys?: ReadonlySet<string>): MinionData {
    const [grains, pillar] = packed.map((bytes) => (bytes ? this.records.unpackDict(bytes, onlyKeys) : undefined));
    return { id, grains, pillar };
  }
}

export class PostgresMine implements MineStore {
  constructor(
    private readonly db: Database,
    private readonly records: Records,
  ) {}

  async update(id: string, entries: Dict, { replace }: { readonly replace: boolean }): Promise<void> {
    const sql = 'INSERT INTO mine VALUES ($1, $2, $3) ON CONFLICT (id, fun) DO UPDATE SET entry = $3';
    await this.db.write(
      ['DELETE FROM mine WHERE id = $1 AND $2', id, replace],
      ...Array.from(entries, ([fun, entry]): Statement => [sql, id, str(fun), this.records.pack(entry)]),
    );
  }

  async remove(id: string, fun?: string): Promise<void> {
    await this.db.write(['DELETE FROM mine WHERE id = $1 AND fun = coalesce($2, fun)', id, fun ?? null]);
  }

  async byFunction(fun: string): Promise<Map<string, Value>> {
    return new Map(await this.#entries('SELECT id, entry FROM mine WHERE fun = $1 ORDER BY id', fun));
  }

  async byMinion(id: string): Promise<Dict> {
    return new Dict(await this.#entries('SELECT fun, entry FROM mine WHERE id = $1 ORDER BY fun', id));
  }

  async #entries(sql: string, key: string): Promise<[string, Value][]> {
    return (await this.db.rows<[string, Buffer]>(sql, key)).map(([name, entry]) => [name, this.records.unpack(entry)]);
  }
}
