import type { Statement } from '../tables/table.js';
import type { PostgresConnection } from './connection.js';
import type { Database } from './database.js';

const CHANNEL = 'saltpan_messages';
const PAGE_BYTES = 16 * 1024 * 1024;

export interface StoredMessage {
  readonly sender: string;
  readonly ageMs: number;
  readonly body: Buffer;
}

/**
 * What masters tell one another, in one order for all. Messages are rows and a notification only wakes the reader, so
 * they have no size limit, and a master that was cut off reads on from where it was.
 */
export class Messages {
  readonly #session: PostgresConnection;
  #cursor: number | undefined;

  constructor(
    private readonly db: Database,
    private readonly self: string,
    wake: () => void,
  ) {
    this.#session = db.listen({ channel: CHANNEL, onNotification: (sender) => sender !== self && wake() });
  }

  /** A `number` that this master has already posted is ignored, so a post whose answer was lost can be repeated. */
  async post(number: number, body: Buffer, ageMs: number): Promise<void> {
    const sql = `
      INSERT INTO messages (sender, number, sent, body) VALUES ($1, $2, now() - $3 * interval '1 ms', $4)
      ON CONFLICT DO NOTHING RETURNING pg_notify('${CHANNEL}', sender)`;
    await this.db.write([sql, this.self, number, ageMs, body]);
  }

  /**
   * Returns the statement that precedes the storing of a result, in its commit. It posts nothing for a repeated result.
   */
  announcement(jid: string, id: string, body: Buffer): Statement {
    const sql = `
      INSERT INTO messages (sender, sent, body) SELECT $1::text, now(), $2::bytea
        WHERE NOT EXISTS (SELECT FROM returns WHERE jid = $3 AND id = $4)
      RETURNING pg_notify('${CHANNEL}', sender)`;
    return [sql, this.self, body, jid, id];
  }

  /** Goes to the end at first. Later it only goes back, for a database that was restored from an earlier state. */
  async seek(): Promise<void> {
    const [[last] = [0]] = await this.#rows<[number]>('SELECT coalesce(max(serial), 0) FROM messages');
    this.#cursor = Math.min(last, this.#cursor ?? last);
  }

  /** Yields the other masters' messages since the last call. */
  async *unread(): AsyncGenerator<StoredMessage> {
    const sql = `
      SELECT serial, sender, (extract(epoch FROM clock_timestamp() - sent) * 1000)::bigint, body FROM (
        SELECT *, sum(length(body)) OVER (ORDER BY serial) - length(body) AS before FROM messages
        WHERE serial > $1 AND sender <> $2 ORDER BY serial LIMIT 500
      ) AS page WHERE before < ${PAGE_BYTES} ORDER BY serial`;
    for (;;) {
      const asked = performance.now();
      const rows = await this.#rows<[number, string, number, Buffer]>(sql, this.#cursor ?? 0, this.self);
      if (rows.length === 0) return;
      for (const [serial, sender, ageMs, body] of rows) {
        this.#cursor = serial;
        yield { sender, ageMs: ageMs + performance.now() - asked, body };
      }
    }
  }

  /** The newest message stays, as it marks the end. */
  async prune(): Promise<void> {
    await this.db.write([
      "DELETE FROM messages WHERE sent < now() - interval '5 minutes' AND serial < (SELECT max(serial) FROM messages)",
    ]);
  }

  close(): Promise<void> {
    return this.#session.close();
  }

  async #rows<Row>(sql: string, ...parameters: (string | number)[]): Promise<Row[]> {
    return (await this.#session.run('read', [[sql, ...parameters]]))[0] as Row[];
  }
}
