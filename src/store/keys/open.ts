import type { Opts } from '../../config/opts.js';
import type { KeyStore } from '../key-store.js';
import { KeyFiles } from './key-files.js';

export interface OpenKeyStore extends KeyStore {
  /** Call it before changing a key, as the master may never have run. */
  prepare(): Promise<void>;
  close(): Promise<void>;
}

/** Opens the minions' keys, in `pki_dir` or under `store_url`, for a command that needs no running master. */
export async function openKeyStore(opts: Opts): Promise<OpenKeyStore> {
  const url = opts.get('store_url');
  if (url === undefined) {
    const files = new KeyFiles(opts.get('pki_dir'));
    return Object.assign(files, { prepare: () => files.createFolders(), async close(): Promise<void> {} });
  }
  const [{ openDatabase }, { PostgresKeys }] = [
    await import('../postgres/open.js'),
    await import('../postgres/keys.js'),
  ];
  const db = await openDatabase(url);
  const keys = new PostgresKeys(db, opts.get('preserve_minion_cache'));
  return Object.assign(keys, { async prepare(): Promise<void> {}, close: () => db.close() });
}
