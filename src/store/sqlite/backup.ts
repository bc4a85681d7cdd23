import { createReadStream, existsSync, mkdirSync, openSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import Libsql from 'libsql';
import { replaceAtomic } from '../../core/atomic-write.js';
import { messageOf } from '../../core/errors.js';
import { asideName } from '../../core/own-files.js';
import { StoreError } from '../store-error.js';
import { Database } from './database.js';
import { resolved, SUFFIXES } from './files.js';
import { MIGRATIONS } from './schema.js';

const BUSY_MS = 10_000;

/**
 * Opens the store beside the master, and returns the step that copies one moment of it. They are two steps so that
 * the store's user can open it, and root write the copy.
 */
export function openForBackup(path: string): (copy: string) => void {
  const attempt = <T>(act: () => T): T => {
    try {
      return act();
    } catch (error) {
      throw new StoreError(`Cannot copy the store ${path}: ${messageOf(error)}.`, { cause: error });
    }
  };
  const connection = attempt(() => new Libsql(path));
  attempt(() => connection.exec(`PRAGMA busy_timeout = ${BUSY_MS}; SELECT count(*) FROM sqlite_schema`));
  return (copy) => {
    writeFileSync(copy, '', { mode: 0o600 });
    attempt(() => connection.prepare('VACUUM INTO ?').run([copy]));
    connection.close();
  };
}

/** Returns the files of the store at this path, if there is one. */
export function storeFiles(path: string): string[] {
  return SUFFIXES.map((suffix) => resolved(path) + suffix).filter((file) => existsSync(file));
}

/**
 * Checks a backup's store and opens it, and returns how many jobs wait in it and the step that puts it in place.
 * That step returns the name under which it kept an earlier store.
 */
export async function openForRestore(
  copy: string,
  dropWaiting: boolean,
): Promise<{ waiting: number; put: (path: string) => Promise<string | undefined> }> {
  const db = new Database(copy);
  let waiting = 0;
  try {
    db.migrate(MIGRATIONS);
    if (dropWaiting) await db.write(['DELETE FROM waiting']);
    waiting = db.rows('SELECT DISTINCT jid FROM waiting WHERE expires > $1', Date.now()).length;
  } finally {
    db.close();
  }
  const source = createReadStream('', { fd: openSync(copy, 'r') });
  const put = async (given: string): Promise<string | undefined> => {
    const [path, earlier] = [resolved(given), storeFiles(given)];
    const aside = asideName(path);
    mkdirSync(dirname(path), { recursive: true });
    await replaceAtomic(
      path,
      async (file) => {
        for await (const chunk of source) await file.writeFile(chunk);
      },
      {
        mode: 0o600,
        durable: true,
        // The earlier store stays until the new one is whole. Its log would be applied to the new one.
        finish: async () => {
          for (const file of earlier) renameSync(file, aside + file.slice(path.length));
        },
      },
    );
    return earlier.length > 0 ? aside : undefined;
  };
  return { waiting, put };
}
