import { setImmediate as nextTurn } from 'node:timers/promises';
import { StoreError } from '../store-error.js';
import type { Parameter, SqlDatabase, Statement } from '../tables/table.js';
import { type ChannelListener, PostgresConnection, StatementError } from './connection.js';
import { Servers } from './servers.js';

interface Write {
  readonly statements: readonly Statement[];
  readonly resolve: (rows: unknown[]) => void;
  readonly reject: (error: unknown) => void;
}

const WRITES_PER_COMMIT = 500;
/** The number is "saltpan" in ASCII. Advisory locks are per database. */
const WRITE_LOCK = "x'73616c7470616e'::bigint";

/**
 * All masters' transactions take turns, as on SQLite. So they cannot deadlock, a check and its write are one step, and
 * serial numbers become visible in order. A transaction is sent whole, so the lock is not held over a round trip.
 */
const BEGIN: Statement = [
  `BEGIN ISOLATION LEVEL READ COMMITTED;
   SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
   SELECT pg_advisory_xact_lock(${WRITE_LOCK})`,
];

/**
 * Ends the session of a master that froze, or lost its link, with the lock held and a statement half sent. The server's
 * own timeout covers only the gaps between statements, so it would wait for hours.
 */
const EVICT_STALLED = `
  SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
  WHERE locktype = 'advisory' AND granted AND ((classid::bigint << 32) | objid::bigint) = ${WRITE_LOCK}
    AND datname = current_database() AND wait_event_type = 'Client' AND query_start < now() - interval '10 s'`;
const STALL_CHECK_MS = 1000;
/** Among a busy pooler's other clients, one look can miss the sharing. */
const POOLER_ROUNDS = 10;

/** One PostgreSQL database. The writes that gather during one commit share the next. */
export class Database implements SqlDatabase {
  readonly #servers: Servers;
  readonly #reader: PostgresConnection;
  readonly #writer: PostgresConnection;
  readonly #writes: Write[] = [];
  #flushing: Promise<void> | undefined;

  constructor(url: string) {
    this.#servers = new Servers(url);
    this.#reader = new PostgresConnection(this.#servers);
    this.#writer = new PostgresConnection(this.#servers);
  }

  get name(): string {
    return this.#servers.name;
  }

  /**
   * Refuses a pooler that lends the server's sessions by the transaction, as settings and notifications would be lost.
   * Such a pooler either gives two idle clients the same session, or gives one client different ones in turn.
   */
  async requireOwnSessions(): Promise<void> {
    const { pid, direct } = await this.#reader.backend();
    if (direct) return;
    for (let round = 0; round < POOLER_ROUNDS; round++) {
      if ((await this.#reader.backend()).pid === pid && (await this.#writer.backend()).pid !== pid) continue;
      throw new StoreError(
        `The store ${this.name} is behind a pooler in transaction or statement mode, in which masters would miss ` +
          "one another's messages. Set PgBouncer's pool_mode to session for this database, or point 'store_url' at " +
          'PostgreSQL itself.',
      );
    }
  }

  /** Applies the steps that the database has not had yet. Any number of masters may do so at once. */
  async migrate(steps: readonly string[]): Promise<void> {
    const sql = "SELECT current_setting('server_encoding'), to_regclass('saltpan.version') NOTNULL";
    const [[encoding, exists] = []] = await this.rows<[string, boolean]>(sql);
    if (encoding !== 'UTF8') throw new StoreError(`The store ${this.name} must be encoded in UTF8, not ${encoding}.`);
    const [[version] = [0]] = exists ? await this.rows<[number]>('SELECT number FROM version') : [];
    if (version > steps.length) {
      throw new StoreError(
        `The store ${this.name} has schema version ${version}, but this release knows only up to ${steps.length}. ` +
          'Upgrade this master.',
      );
    }
    if (version === steps.length) return;
    const pending = steps.map(
      (step, index) =>
        `IF (SELECT number FROM version) = ${index} THEN ${step} UPDATE version SET number = ${index + 1}; END IF;`,
    );
    await this.write([
      `DO $migration$ BEGIN
         IF to_regnamespace('saltpan') ISNULL THEN CREATE SCHEMA saltpan; END IF;
         CREATE TABLE IF NOT EXISTS version AS SELECT 0 AS number;
         ${pending.join('\n')}
       END $migration$`,
    ]);
  }

  async rows<Row>(sql: string, ...parameters: Parameter[]): Promise<Row[]> {
    return (await this.#reader.run('read', [[sql, ...parameters]]))[0] as Row[];
  }

  /** Resolves once all the statements are committed, with the rows of the last. */
  write<Row>(...statements: Statement[]): Promise<Row[]> {
    return new Promise((resolve, reject) => {
      this.#writes.push({ statements, resolve: (rows) => resolve(rows as Row[]), reject });
      this.#flushing ??= this.#flush();
    });
  }

  async change(...statements: Statement[]): Promise<boolean> {
    const [sql, ...parameters] = statements.at(-1) ?? [];
    return (await this.write(...statements.slice(0, -1), [`${sql} RETURNING 1`, ...parameters])).length > 0;
  }

  /**
   * Opens a session for the caller alone. It gets notifications only while it is open, and each statement opens it
   * again.
   */
  listen(listener: ChannelListener): PostgresConnection {
    return new PostgresConnection(this.#servers, listener);
  }

  async close(): Promise<void> {
    await this.#flushing;
    await Promise.all([this.#reader.close(), this.#writer.close()]);
  }

  async #flush(): Promise<void> {
    await nextTurn();
    while (this.#writes.length > 0) await this.#commit(this.#writes.splice(0, WRITES_PER_COMMIT));
    this.#flushing = undefined;
  }

  async #commit(writes: readonly Write[]): Promise<void> {
    // If the check fails, the write fails too, and gives the cause.
    const checking = setInterval(() => this.rows(EVICT_STALLED).catch(() => {}), STALL_CHECK_MS);
    try {
      // After a failed statement, COMMIT rolls back.
      const rows = await this.#writer.run('write', [BEGIN, ...writes.flatMap((write) => write.statements), ['COMMIT']]);
      let last = 0;
      for (const write of writes) {
        last += write.statements.length;
        write.resolve(rows[last] ?? []);
      }
    } catch (error) {
      // One write that is refused must not fail its neighbours.
      for (const write of writes) {
        if (writes.length > 1 && error instanceof StatementError) await this.#commit([write]);
        else write.reject(error);
      }
    } finally {
      clearInterval(checking);
    }
  }
}
