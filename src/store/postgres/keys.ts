import { setTimeout as sleep } from 'node:timers/promises';
import { checkedId, type KeyState, type KeyStore } from '../key-store.js';
import { StoreError } from '../store-error.js';
import type { Statement } from '../tables/table.js';
import type { PostgresConnection } from './connection.js';
import type { Database } from './database.js';

const CHECK_MS = 1000;

/** This condition holds if the ID `$1` has no accepted, pending or rejected key other than `$3`, white space aside. */
const NO_OTHER_KEY = "NOT EXISTS (SELECT FROM keys WHERE id = $1 AND state <> 'denied' AND bare(pem) <> bare($3))";
const REPLACING = 'ON CONFLICT (id, state) DO UPDATE SET pem = excluded.pem';

/** Minions' keys, for every master of a database. What is stored for a minion goes in the same commit as its key. */
export class PostgresKeys implements KeyStore {
  constructor(
    private readonly db: Database,
    /** This has the meaning that it has in `MinionStore.forget`. */
    private readonly keepData: boolean = false,
  ) {}

  async ids(state: KeyState): Promise<string[]> {
    return (await this.db.rows<[string]>('SELECT id FROM keys WHERE state = $1', state)).flat();
  }

  async read(state: KeyState, id: string): Promise<string | undefined> {
    const sql = 'SELECT pem FROM keys WHERE id = $1 AND state = $2';
    return (await this.db.rows<[string]>(sql, checkedId(id), state))[0]?.[0];
  }

  async write(state: KeyState, id: string, pem: string): Promise<void> {
    await this.#change([`INSERT INTO keys VALUES ($1, $2, $3) ${REPLACING}`, checkedId(id), state, pem]);
  }

  async writeFirst(state: KeyState, id: string, pem: string): Promise<boolean> {
    const sql = `INSERT INTO keys SELECT $1::text, $2::text, $3::text WHERE ${NO_OTHER_KEY} ${REPLACING}`;
    return this.#change([sql, checkedId(id), state, pem]);
  }

  async replace(id: string, former: string, pem: string): Promise<boolean> {
    const sql = "UPDATE keys SET pem = $3 WHERE id = $1 AND state = 'accepted' AND bare(pem) = bare($2)";
    return this.#change([sql, checkedId(id), former, pem]);
  }

  async move(id: string, from: KeyState, to: KeyState): Promise<boolean> {
    if (from === to) return (await this.read(from, id)) !== undefined;
    const sql = `
      WITH moved AS (DELETE FROM keys WHERE id = $1 AND state = $2 RETURNING id, pem)
      INSERT INTO keys SELECT id, $3, pem FROM moved ${REPLACING}`;
    return this.#change([sql, checkedId(id), from, to]);
  }

  async remove(state: KeyState, id: string): Promise<boolean> {
    const sql = 'DELETE FROM keys WHERE id = $1 AND state = $2';
    return this.#change([sql, checkedId(id), state]);
  }

  /** Notifications are lost while a session is down, and so may be the read that one led to. Comparing makes up for both. */
  async watchAccepted(changed: (id?: string) => void, signal: AbortSignal): Promise<void> {
    const session = this.db.listen({ channel: 'saltpan_keys', onNotification: changed });
    let known: { readonly digest: string; readonly keys: ReadonlyMap<string, string> } | undefined;
    try {
      for (;;) {
        try {
          const digest = await digestOfAccepted(session);
          if (digest !== known?.digest) {
            const sql = "SELECT id, xmin::text FROM keys WHERE state = 'accepted'";
            const keys = new Map(await this.db.rows<[string, string]>(sql));
            for (const [id, revision] of keys) if (known && known.keys.get(id) !== revision) changed(id);
            changed();
            known = { digest, keys };
          }
        } catch (error) {
          if (!(error instanceof StoreError)) throw error;
          known &&= { ...known, digest: '' };
        }
        await sleep(CHECK_MS, undefined, { signal });
      }
    } finally {
      await session.close();
    }
  }

  /** Returns true if the statement changed a key. The table's trigger reads the setting. */
  #change(statement: Statement): Promise<boolean> {
    const setting: Statement = ["SELECT set_config('saltpan.keep_data', $1, true)", String(this.keepData)];
    return this.db.change(setting, statement);
  }
}

/** A row's `xmin` is the transaction that last wrote it. */
async function digestOfAccepted(session: PostgresConnection): Promise<string> {
  const sql = "SELECT count(*), sum(xmin::text::bigint) FROM keys WHERE state = 'accepted'";
  return String(await session.run('read', [[sql]]));
}
