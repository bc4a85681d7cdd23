import Libsql from 'libsql';
import { errorCode, messageOf } from '../../core/errors.js';
import { whyNoRoom } from '../../core/full-disk.js';
import { type Logger, silentLogger } from '../../core/logger.js';
import { StoreError } from '../store-error.js';
import type { Parameter, SqlDatabase, Statement } from '../tables/table.js';
import { damaged, OpenFiles, probeRoom } from './files.js';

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
const DISK_FAULT = /^SQLITE_(?:FULL|IOERR|CANTOPEN|READONLY)/;
const DAMAGE = /^SQLITE_(?:CORRUPT|NOTADB)/;
/** Mending reads the whole store, so after a failure the master works this many times as long before it tries again. */
const MEND_PAUSE_FACTOR = 10;
/** An `rm -rf` that is still going on can take the new store too, which is no reason to fail a write. */
const RENEW_TRIES = 3;

/**
 * One SQLite file. The writes of one turn of the event loop share a transaction, and so one flush to disk. A write
 * resolves only once it is in the files that the next start will open.
 */
export class Database implements SqlDatabase {
  #connection: Libsql.Database;
  #files: OpenFiles | undefined;
  #failedMend: { readonly error: unknown; readonly until: number } | undefined;
  readonly #statements = new Map<string, Libsql.Statement<[Parameter[]]>>();
  #writes: Write[] = [];

  constructor(
    private readonly path: string,
    private readonly log: Logger = silentLogger,
  ) {
    this.#connection = this.#attempt('open', () => new Libsql(path));
  }

  /** Applies the steps, and then the revisions, that the file has not had yet. */
  migrate(steps: readonly string[], revisions: readonly string[] = []): void {
    const [[version] = [0]] = this.rows<[number]>('PRAGMA user_version');
    if (version > steps.length) {
      throw new StoreError(
        `The store ${this.path} has schema version ${version}, but this release knows only up to ${steps.length}. ` +
          'Run the newer release again, or move the file away to start with an empty store.',
      );
    }
    if (version === 0 && this.rows('SELECT 1 FROM sqlite_schema').length > 0) {
      throw damaged(this.path, "it has tables but no schema version, like another program's database");
    }
    this.#attempt('open', () => {
      this.#connection.exec(SETTINGS);
      if (version < steps.length) {
        const sql = `${steps.slice(version).join(';')}; PRAGMA user_version = ${steps.length}`;
        this.#transaction(() => this.#connection.exec(sql));
      }
      this.#revise(revisions);
      this.#files = new OpenFiles(this.path);
    });
  }

  #revise(revisions: readonly string[]): void {
    const counted = this.#all(["SELECT 1 FROM sqlite_schema WHERE name = 'revision'"]).length > 0;
    const [[done = 0] = []] = counted ? this.#all<[number]>(['SELECT number FROM revision']) : [];
    if (done >= revisions.length) return;
    const sql = `
      ${revisions.slice(done).join(';')};
      CREATE TABLE IF NOT EXISTS revision AS SELECT 0 AS number; UPDATE revision SET number = ${revisions.length}`;
    this.#transaction(() => this.#connection.exec(sql));
  }

  /** Mends what another program did to the files. Throws if what is written now would not be found after a restart. */
  checkFiles(tries: number = RENEW_TRIES): void {
    const files = this.#files;
    if (!files) return;
    const lost = this.#attempt('write', () => files.lost());
    if (lost === undefined && !files.overwritten) return;
    const started = performance.now();
    if (this.#failedMend && started < this.#failedMend.until) throw this.#failedMend.error;
    try {
      this.#attempt('write', () => (lost === undefined ? this.#verify(files) : this.#renew(files, lost)));
      this.#failedMend = undefined;
    } catch (error) {
      if (!this.#failedMend) {
        if (lost !== undefined && tries > 1) {
          this.checkFiles(tries - 1);
          return;
        }
        this.log.error(messageOf(error));
      }
      this.#failedMend = { error, until: started + (performance.now() - started) * MEND_PAUSE_FACTOR };
      throw error;
    }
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

  /** Leaves everything in the one file. libsql really closes only at a garbage collection, so SQLite would not. */
  close(): void {
    if (!this.#connection.open) return;
    try {
      this.#flush();
      this.#failedMend = undefined;
      this.checkFiles();
      if (!this.#files) return;
      this.#attempt('write', () => {
        if (this.#checkpoint()) return;
        throw new Error('another program is reading it, so its latest changes stay in its -wal file');
      });
    } finally {
      this.#disconnect();
    }
  }

  #disconnect(): void {
    this.#statements.clear();
    this.#connection.close();
  }

  /** Folds the log into the file. Returns false if another program's reading kept some of it back. */
  #checkpoint(): boolean {
    const [[busy] = []] = this.#all<[number]>(['PRAGMA wal_checkpoint(TRUNCATE)']);
    return !busy;
  }

  /** The connection can still read files that were removed, so it copies all that they hold into a new one. */
  #renew(files: OpenFiles, lost: string): void {
    const loss = `${lost} was removed or replaced while the master ran`;
    let aside: string | undefined;
    try {
      // After a kill during the copy, an old file that still has a name is then whole, and an old log is empty.
      this.#checkpoint();
      aside = files.replace((draft) => this.#connection.prepare('VACUUM INTO ?').run([draft]));
    } catch (error) {
      throw new Error(
        `${loss}, and a new store cannot be made: ${reasonOf(error)}. ` +
          'The master keeps trying. A restart before it succeeds may lose what the store held',
      );
    }
    const connection = new Libsql(this.path);
    connection.exec(SETTINGS);
    // SQLite makes an empty database in place of one that is missing.
    if (connection.prepare('SELECT 1 FROM sqlite_schema').all().length === 0) {
      connection.close();
      throw new Error(`${loss}, and so was the new store`);
    }
    this.#disconnect();
    this.#connection = connection;
    this.#files = new OpenFiles(this.path);
    const found = aside ? ` What was in its place is now ${aside}.` : '';
    this.log.warn(
      `${loss}. The master has made a new store with all that the old one held.${found} ` +
        'To empty or restore the store, stop the master first.',
    );
  }

  /** After a copy over the file, the log and the cached pages may belong to another database than the file does. */
  #verify(files: OpenFiles): void {
    const overwrite = 'another program wrote to it while the master ran';
    try {
      this.#connection.exec('PRAGMA shrink_memory');
      const [[verdict] = []] = this.#all<[string]>(['PRAGMA integrity_check(1)']);
      if (verdict !== 'ok') throw damaged(this.path, overwrite);
    } catch (error) {
      throw DAMAGE.test(errorCode(error) ?? '') ? damaged(this.path, overwrite, error) : error;
    }
    this.#checkpoint();
    files.noteOwnWrite();
    this.log.warn(`The store ${this.path} is sound, though ${overwrite}. To restore a backup, stop the master first.`);
  }

  #flush(): void {
    const writes = this.#writes;
    this.#writes = [];
    if (writes.length > 0) this.#commit(writes);
  }

  #commit(writes: readonly Write[]): void {
    let committed = false;
    try {
      this.checkFiles();
      const results = this.#attempt('write', () => this.#transaction(() => writes.map(({ apply }) => apply())));
      committed = true;
      // The files may have been removed during the commit.
      this.checkFiles();
      for (const [index, write] of writes.entries()) write.resolve(results[index]);
    } catch (error) {
      // One write that does not fit must not fail its neighbours. A lock would only be waited for again by each.
      const shared = committed || (error instanceof Error && errorCode(error.cause) === 'SQLITE_BUSY');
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
    } finally {
      this.#files?.noteOwnWrite();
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
      if (DAMAGE.test(errorCode(error) ?? '')) throw damaged(this.path, messageOf(error), error);
      const noRoom = DISK_FAULT.test(errorCode(error) ?? '') ? probeRoom(this.path) : undefined;
      const reason = noRoom ? whyNoRoom(noRoom, this.path) : reasonOf(error);
      throw new StoreError(`The master cannot ${verb} its store ${this.path}: ${reason}.`, { cause: noRoom ?? error });
    }
  }
}

function reasonOf(error: unknown): string {
  return errorCode(error) === 'SQLITE_FULL' ? 'the disk is full' : messageOf(error);
}

/** Binding a boolean would abort the process. */
function bindable(parameter: Parameter): Parameter {
  return typeof parameter === 'boolean' ? Number(parameter) : parameter;
}
