import { createReadStream, existsSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { AuditLog, localActor } from '../../client/audit.js';
import type { Opts } from '../../config/opts.js';
import { SaltError } from '../../core/errors.js';
import { type Backup, type SavedStore, writeBackup } from '../../master/backup/archive.js';
import { readConfigFiles, readKeyFiles, type SavedFile } from '../../master/backup/files.js';
import { masterKeyName } from '../../store/keys/master-key-name.js';
import { openForBackup } from '../../store/sqlite/backup.js';
import { sqlitePath } from '../../store/sqlite/open.js';
import { dict } from '../../value/value.js';
import { type CommonFlag, printError } from '../command/command.js';
import type { CommandLine } from '../flags/flags.js';
import { whileOwnerOfKeys } from '../run-as.js';
import { loadSettings } from '../settings.js';

const GZIP_START = Buffer.from([0x1f, 0x8b]);

type PlaceFor = (kind: SavedStore['kind']) => SavedStore;

/** Saves a master's config, keys and store, whether or not it runs. */
export async function backup(line: CommandLine<CommonFlag>, given: string, signal: AbortSignal): Promise<number> {
  const file = resolve(given);
  if (!existsSync(dirname(file))) throw new SaltError(`The folder ${dirname(file)} does not exist.`);
  await requireReplaceable(file);
  const { opts, log } = await loadSettings(line, { role: 'master', program: 'salt-key' });
  const [actor, pkiDir] = [await localActor(), opts.get('pki_dir')];
  const gather = async (placeFor: PlaceFor): Promise<Backup> => {
    const store = await saveStore(opts, placeFor, signal);
    const { pki, settled } = await whileOwnerOfKeys(opts, () => readKeyFiles(pkiDir, file));
    const keyName = masterKeyName(opts);
    if (!pki.some(({ name }) => name === `${keyName}.pem`)) {
      throw new SaltError(`There is no master to back up: ${pkiDir} holds no master's key.`);
    }
    if (!settled) printError('Keys kept changing, so one that changed during the backup may be missing from it.');
    return { ...(await readConfigFiles(opts, file)), pki: withPlainNames(pki, keyName), store };
  };
  const saved = await writeBackup(file, gather, signal);
  await whileOwnerOfKeys(opts, async () => new AuditLog(opts, log).record('backup', actor, dict({ file })));
  process.stdout.write(`Saved ${describeBackup(saved)} to ${file}.\n`);
  return 0;
}

/** A slip such as `saltpan backup /etc/salt/master` must not destroy what it meant to save. */
async function requireReplaceable(file: string): Promise<void> {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (stats?.isFile() === false) throw new SaltError(`${file} is not a plain file. Name the file to write.`);
  if (!stats?.size || GZIP_START.equals(await buffer(createReadStream(file, { end: GZIP_START.length - 1 })))) return;
  throw new SaltError(`${file} exists, and is not a backup. Name the file to write.`);
}

/** A pair that is named after this host would not be found on another, which would then make itself a new one. */
function withPlainNames(pki: readonly SavedFile[], keyName: string): SavedFile[] {
  const named = (wanted: string): SavedFile[] => pki.filter(({ name }) => name === wanted);
  const missing = ['pem', 'pub'].filter((end) => named(`master.${end}`).length === 0);
  return [
    ...pki,
    ...missing.flatMap((end) => named(`${keyName}.${end}`).map((file) => ({ ...file, name: `master.${end}` }))),
  ];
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
