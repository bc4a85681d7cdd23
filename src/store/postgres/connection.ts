import pg from 'pg';
import { errorCode, messageOf } from '../../core/errors.js';
import { StoreError } from '../store-error.js';
import type { Parameter, Statement } from '../tables/table.js';
import type { Servers } from './servers.js';

const CLOSE_MS = 5000;
/** A server that sends nothing for this long, while it owes an answer, counts as gone. */
const SILENCE_MS = 20_000;
/** After a failed attempt to connect, callers get the same failure for this long. */
const RETRY_MS = 200;
/**
 * A master that freezes inside a transaction must not keep the others from writing, and a write that was given up
 * while it waited for its turn must not happen later.
 */
const SESSION = `
  SET search_path = saltpan;
  SET idle_in_transaction_session_timeout = '10s';
  SET lock_timeout = '15s'`;
/** The SQLSTATE classes of a fault in one statement or its data. An error's severity is in the server's language. */
const STATEMENT_FAULT = /^(?:2[123]|42|54)/;
const READ_ONLY = '25006';

/** The server was reached, and refused a statement. The transaction is certainly undone. */
export class StatementError extends StoreError {}

export interface ChannelListener {
  readonly channel: string;
  readonly onNotification: (payload: string) => void;
}

/** One session, opened on demand and again after it is lost. Statements are sent without waiting for earlier ones. */
export class PostgresConnection {
  #session: Promise<pg.Client> | undefined;
  /** The error that ended the session. A statement that comes later is told only that it cannot be run. */
  #loss: Error | undefined;
  #owed = 0;
  #stopWatching: (() => void) | undefined;
  #closed = false;

  constructor(
    private readonly servers: Servers,
    private readonly listener?: ChannelListener,
  ) {}

  /** Runs the statements in order, on one session, and returns each one's rows. */
  async run(verb: 'read' | 'write', statements: readonly Statement[]): Promise<unknown[][]> {
    try {
      if (this.#closed) throw new Error('it is closed');
      this.#session ??= this.#open();
      return await this.#exchange(await this.#session, statements);
    } catch (error) {
      if (error instanceof StoreError) throw error;
      const reason = messageOf(error) || errorCode(error);
      const refused = error instanceof pg.DatabaseError && STATEMENT_FAULT.test(error.code ?? '');
      const Failure = refused ? StatementError : StoreError;
      throw new Failure(`The master cannot ${verb} its store ${this.servers.name}: ${reason}.`);
    }
  }

  /** Returns the server's process that answers. Through a pooler, it is not the one that was named at sign-in. */
  async backend(): Promise<{ pid: unknown; direct: boolean }> {
    const [[pid] = []] = (await this.run('read', [['SELECT pg_backend_pid()']]))[0] as unknown[][];
    const client = await this.#session;
    return { pid, direct: client !== undefined && 'processID' in client && client.processID === pid };
  }

  async close(): Promise<void> {
    this.#closed = true;
    const client = await this.#session?.catch(() => undefined);
    if (!client) return;
    const timeout = setTimeout(() => client.connection.stream.destroy(), CLOSE_MS);
    await client.end().finally(() => clearTimeout(timeout));
  }

  async #open(): Promise<pg.Client> {
    const { listener } = this;
    const settings = listener ? `${SESSION}; LISTEN ${listener.channel}` : SESSION;
    try {
      const opened = await this.servers.connect(async (client, check) => {
        client.on('error', (error) => {
          this.#loss ??= error;
          client.connection.stream.destroy();
        });
        client.on('notification', ({ payload }) => listener?.onNotification(payload ?? ''));
        await client.connect();
        this.#loss = undefined;
        await this.#exchange(client, [[`${check}; ${settings}`]]);
      });
      return opened.once('end', () => this.#forget());
    } catch (error) {
      setTimeout(() => this.#forget(), RETRY_MS).unref();
      throw error;
    }
  }

  #forget(): void {
    this.#session = undefined;
  }

  async #exchange(client: pg.Client, statements: readonly Statement[]): Promise<unknown[][]> {
    const { stream } = client.connection;
    if (this.#owed++ === 0) this.#watchSilence(stream);
    stream.cork();
    const answers = statements.map(([text, ...parameters]) =>
      client.query({ text, values: parameters.map(storable), rowMode: 'array' }),
    );
    stream.uncork();
    const outcomes = await Promise.allSettled(answers);
    if (--this.#owed === 0) this.#stopWatching?.();
    return outcomes.map((outcome) => {
      if (outcome.status === 'fulfilled') return outcome.value.rows;
      // A session stays read-only after its database has become writable again, as when a full disk was cleared.
      if (errorCode(outcome.reason) === READ_ONLY) stream.destroy();
      throw outcome.reason instanceof pg.DatabaseError ? outcome.reason : (this.#loss ?? outcome.reason);
    });
  }

  #watchSilence(stream: pg.Connection['stream']): void {
    const timer = setTimeout(() => stream.destroy(new Error(`no answer for ${SILENCE_MS / 1000} s`)), SILENCE_MS);
    const heard = (): void => void timer.refresh();
    stream.on('data', heard);
    this.#stopWatching = (): void => {
      clearTimeout(timer);
      stream.off('data', heard);
    };
  }
}

/** PostgreSQL's text cannot hold a NUL, and a minion can put one in the name of a function. */
function storable(parameter: Parameter): Parameter {
  return typeof parameter === 'string' ? parameter.replaceAll('\0', '\ufffd') : parameter;
}
