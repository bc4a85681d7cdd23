import Libsql from 'libsql';
import { errorCode, messageOf } from '../../core/errors.js';
import { StoreError } from '../store-error.js';
import type { Parameter, SqlDatabase, Statement } from '../tables/table.js';

interface Write {
  readonly apply: () => unknown;
  readonly resolve: (result: unknown) => void;
  readonly reject: (error: unknown) => void;
}

const SETTINGS = `
  PRAGMA busy_timeout = 1000;
  PRAGMA auto_vacuum = INCREMENTAL;
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = FULL;
  PRAGMA journal_size_limit = ${8 * 1024 * 1024};
`;

/** One SQLite file. The writes of one turn of the event loop share a transaction, and so one flush to disk. */
export class Database implements SqlDatabase {
  readonly #connection: Libsql.Database;
  readonly #statements = new Map<string, Libsql.Statement<[Parameter[]]>>();
  #writes: Write[] = [];

  constructor(private readonly path: string) {
    this.#connection = this.#attempt('open', () => new Libsql(path));
  }

  /** Applies the steps that the file has not had yet. */
  migrate(steps: readonly string[]): void {
    const [[version] = [0]] = this.rows<[number]>('PRAGMA user_version');
    if (version > steps.length) {
      throw new StoreError(
        `The store ${this.path} has schema version ${version}, but this release knows only up to ${steps.length}. ` +
          'Run the newer release again, or move the file away to start with an empty store.',
      );
    }
    this.#attempt('open', () => {
      this.#connection.exec(SETTINGS);
      if (version === steps.length) return;
      const sql = `${steps.slice(version).join(';')}; PRAGMA user_version = ${steps.length}`;
      this.#transaction(() => this.#connection.exec(sql));
    });
  }

  rows<Row>(sql: string, ...parameters: Parameter[]): Row[] {
    return this.#attempt('read', () => this.#all<Row>([sql, ...parameters]));
  }

  write<Row>(statement: Statement): Promise<Row[]> {
    return this.transact(() => this.#all<Row>(statement));
  }

  change(...statements: Statement[]): Promise<boolean> {
    return this.transact(() => statements.map((statement) => this.run(statement)).at(-1) ?? false);
  }

  /** Runs a statement inside `transact`, and returns whether it changed a row. */
  run([sql, ...parameters]: Statement): boolean {
    return this.#statement(sql).run(parameters.map(bindable)).changes > 0;
  }

  /** Resolves once `apply` is committed. It may be run again after a rollback, so it must only touch the database. */
  transact<T>(apply: () => T): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#writes.length === 0) setImmediate(() => this.#flush());
      this.#writes.push({ apply, resolve: (result) => resolve(result as T), reject });
    });
  }

  /** Hands the pages that deletions freed back to the file system. */
  async shrink(): Promise<void> {
    while ((this.rows<[number]>('PRAGMA freelist_count')[0]?.[0] ?? 0) > 0) {
      const freed = await this.write(['PRAGMA incremental_vacuum(2000)']);
      if (freed.length === 0) return;
    }
  }

  close(): void {
    this.#flush();
    this.#statements.clear();
    this.#connection.close();
  }

  #flush(): void {
    const writes = this.#writes;
    this.#writes = [];
    if (writes.length > 0) this.#commit(writes);
  }

  #commit(writes: readonly Write[]): void {
    try {
      const results = this.#attempt('write', () => this.#transaction(() => writes.map(({ apply }) => apply())));
      for (const [index, write] of writes.entries()) write.resolve(results[index]);
    } catch (error) {
      // One write that does not fit must not fail its neighbours. A lock would only be waited for again by each.
      const shared = error instanceof Error && errorCode(error.cause) === 'SQLITE_BUSY';
      for (const write of writes) {
        if (writes.length === 1 || shared) write.reject(error);
        else this.#commit([write]);
      }
    }
  }

  #transaction<T>(apply: () => T): T {
    this.#connection.exec('BEGIN IMMEDIATE');
    try {
      const result = apply();
      this.#connection.exec('COMMIT');
      return result;
    } catch (error) {
      // SQLite has already rolled back after some errors, such as a full disk.
      if (this.#connection.inTransaction) this.#connection.exec('ROLLBACK');
      throw error;
    }
  }

  #all<Row>([sql, ...parameters]: Statement): Row[] {
    return this.#statement(sql).all(parameters.map(bindable)) as Row[];
  }

  #statement(sql: string): Libsql.Statement<[Parameter[]]> {
    let statement = this.#statements.get(sql);
    if (!statement) {
      // To SQLite, `$1` is a name and `?1` a position.
      statement = this.#connection.prepare<[Parameter[]]>(sql.replace(/\$(?=\d)/g, '?'));
      if (statement.reader) statement.raw();
      this.#statements.set(sql, statement);
    }
    return statement;
  }

  #attempt<T>(verb: 'open' | 'read' | 'write', act: () => T): T {
    try {
      // Using a closed connection would abort the process.
      if (verb !== 'open' && !this.#connection.open) throw new Error('it is closed');
      return act();
    } catch (error) {
      if (error instanceof StoreError) throw error;
      const reason = errorCode(error) === 'SQLITE_FULL' ? 'the disk is full' : messageOf(error);
      throw new StoreError(`The master cannot ${verb} its store ${this.path}: ${reason}.`, { cause: error });
    }
  }
}

/** Binding a boolean would abort the process. */
function bindable(parameter: Parameter): Parameter {
  return typeof parameter === 'boolean' ? Number(parameter) : parameter;
}
