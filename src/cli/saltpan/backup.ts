import { existsSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { AuditLog, localActor } from '../../client/audit.js';
import type { Opts } from '../../config/opts.js';
import { SaltError } from '../../core/errors.js';
import { type Backup, type SavedStore, writeBackup } from '../../master/backup/archive.js';
import { readConfigFiles, readKeyFiles } from '../../master/backup/files.js';
import { masterKeyName } from '../../store/keys/master-key-name.js';
import { openForBackup } from '../../store/sqlite/backup.js';
import { sqlitePath } from '../../store/sqlite/open.js';
import { dict } from '../../value/value.js';
import { type CommonFlag, printError } from '../command/command.js';
import type { CommandLine } from '../flags/flags.js';
import { whileOwnerOfKeys } from '../run-as.js';
import { loadSettings } from '../settings.js';

type PlaceFor = (kind: SavedStore['kind']) => SavedStore;

/** Saves a master's config, keys and store, whether or not it runs. */
export async function backup(line: CommandLine<CommonFlag>, given: string, signal: AbortSignal): Promise<number> {
  const file = resolve(given);
  if (!existsSync(dirname(file))) throw new SaltError(`The folder ${dirname(file)} does not exist.`);
  if (statSync(file, { throwIfNoEntry: false })?.isFile() === false) {
    throw new SaltError(`${file} is not a plain file. Name the file to write.`);
  }
  const { opts, log } = await loadSettings(line, { role: 'master', program: 'salt-key' });
  const [actor, pkiDir] = [await localActor(), opts.get('pki_dir')];
  const gather = async (placeFor: PlaceFor): Promise<Backup> => {
    const store = await saveStore(opts, placeFor, signal);
    const { pki, settled } = await whileOwnerOfKeys(opts, () => readKeyFiles(pkiDir, file));
    if (!pki.some(({ name }) => name === `${masterKeyName(opts)}.pem`)) {
      throw new SaltError(`There is no master to back up: ${pkiDir} holds no master's key.`);
    }
    if (!settled) printError('Keys kept changing, so one that changed during the backup may be missing from it.');
    return { ...(await readConfigFiles(opts, file)), pki, store };
  };
  const saved = await writeBackup(file, gather, signal);
  await whileOwnerOfKeys(opts, async () => new AuditLog(opts, log).record('backup', actor, dict({ file })));
  process.stdout.write(`Saved ${describeBackup(saved)} to ${file}.\n`);
  return 0;
}

async function saveStore(opts: Opts, placeFor: PlaceFor, signal: AbortSignal): Promise<SavedStore | undefined> {
  const [url, path] = [opts.get('store_url'), sqlitePath(opts.get('cachedir'))];
  const store = placeFor(url === undefined ? 'sqlite' : 'postgres');
  if (url === undefined) {
    if (!statSync(path, { throwIfNoEntry: false })) return undefined;
    (await whileOwnerOfKeys(opts, async () => openForBackup(path)))(store.path);
    return store;
  }
  const { openDatabase } = await import('../../store/postgres/open.js');
  const { dumpDatabase } = await import('../../store/postgres/backup.js');
  const db = await whileOwnerOfKeys(opts, () => openDatabase(url));
  await dumpDatabase(db, store.path, signal).finally(() => db.close());
  return store;
}

export function describeBackup({ config, outside, pki, store }: Backup): string {
  const [configs, keys] = [[...config, ...outside], pki].map((files) => files.filter(({ content }) => content).length);
  const stored = store ? `the ${store.kind === 'sqlite' ? 'SQLite' : 'PostgreSQL'} store` : 'no store';
  return `${configs} config ${configs === 1 ? 'file' : 'files'}, ${keys} key files and ${stored}`;
}
