import pg from 'pg';
import { errorCode, messageOf } from '../../core/errors.js';
import { parseStoreUrl, type StoreUrl, unusable } from './url.js';

/** A standby gives stale answers. */
const REFUSE_STANDBY = "DO $$ BEGIN IF pg_is_in_recovery() THEN RAISE 'it is a read-only standby'; END IF; END $$";
const REFUSE_READ_ONLY =
  "DO $$ BEGIN IF current_setting('transaction_read_only')::boolean THEN RAISE 'it is read-only'; END IF; END $$";

/** The servers that `store_url` lists. All of a master's sessions are on one of them at a time. */
export class Servers {
  /** The servers and the database, without the password. */
  readonly name: string;
  readonly #url: StoreUrl;
  readonly #clients = new Set<pg.Client>();
  #current: string | undefined;

  constructor(url: string) {
    this.#url = parseStoreUrl(url);
    const clients = this.#url.servers.map((server) => this.#client(server));
    this.name = `(PostgreSQL at ${clients.map(addressOf).join(', ')}, database ${clients[0]?.database})`;
  }

  /**
   * Returns a client of the first server that will do, starting with the one last used. `open` connects it, and runs
   * `check`, which fails on any other server.
   */
  async connect(open: (client: pg.Client, check: string) => Promise<void>): Promise<pg.Client> {
    const { servers, skipsReadOnly } = this.#url;
    const failures: string[] = [];
    for (const server of new Set(this.#current ? [this.#current, ...servers] : servers)) {
      const client = this.#client(server);
      try {
        await open(client, skipsReadOnly ? `${REFUSE_STANDBY}; ${REFUSE_READ_ONLY}` : REFUSE_STANDBY);
        this.#adopt(server, client);
        return client;
      } catch (error) {
        client.connection.stream.destroy();
        if (servers.length === 1) throw error;
        failures.push(`${addressOf(client)}: ${messageOf(error) || errorCode(error)}`);
      }
    }
    throw new Error(failures.join('; '));
  }

  /** A session that stayed on the former primary would not see what is written to the new one. */
  #adopt(server: string, client: pg.Client): void {
    if (server !== this.#current) {
      const moved = new Error(`it has moved to ${addressOf(client)}`);
      for (const stale of this.#clients) stale.connection.stream.destroy(moved);
    }
    this.#current = server;
    this.#clients.add(client.once('end', () => this.#clients.delete(client)));
  }

  #client(connectionString: string): pg.Client {
    const types = new pg.TypeOverrides();
    types.setTypeParser(pg.types.builtins.INT8, Number);
    try {
      return new pg.Client({
        connectionString,
        fallback_application_name: 'saltpan',
        connectionTimeoutMillis: this.#url.connectMs,
        keepAlive: true,
        pipeline: true,
        types,
      });
    } catch (error) {
      // The parser's own message could quote the password.
      throw unusable(error instanceof Error && 'syscall' in error ? error.message : undefined);
    }
  }
}

function addressOf({ host, port }: pg.Client): string {
  return `${host}:${port}`;
}
