import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Awaitable } from '../../core/awaitable.js';
import type { Records } from './records.js';

export type Parameter = string | number | boolean | Buffer | null;
/** The SQL names its parameters `$1`, `$2` and so on. */
export type Statement = readonly [sql: string, ...parameters: Parameter[]];
/** SQLite gives a boolean column as a number. */
export type Flag = boolean | 0 | 1;

/** What SQLite and PostgreSQL have in common. */
export interface SqlDatabase {
  rows<Row>(sql: string, ...parameters: Parameter[]): Awaitable<Row[]>;
  /** Commits a statement, and returns its rows. */
  write<Row>(statement: Statement): Promise<Row[]>;
  /** Commits statements that give no rows, all or none, and returns whether the last one changed a row. */
  change(...statements: Statement[]): Promise<boolean>;
}

/** One part of the store. Its SQL runs on both databases, and a subclass for each holds what does not. */
export class Table<Database extends SqlDatabase = SqlDatabase> {
  constructor(
    protected readonly db: Database,
    protected readonly records: Records,
  ) {}

  /**
   * Yields the rows of a query that is ordered by its first column, takes the last one seen as `$1`, and ends in a
   * LIMIT. Other work runs between pages.
   */
  protected async *paged<Row extends [string, ...unknown[]]>(
    sql: string,
    start: string,
    ...parameters: Parameter[]
  ): AsyncGenerator<Row> {
    for (let after: string | undefined = start; after !== undefined; ) {
      const rows: Row[] = await this.db.rows<Row>(sql, after, ...parameters);
      yield* rows;
      after = rows.at(-1)?.[0];
      if (after !== undefined) await nextTurn();
    }
  }
}
