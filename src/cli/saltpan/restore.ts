import { existsSync, mkdirSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { AuditLog, localActor } from '../../client/audit.js';
import { configFolder } from '../../config/load.js';
import type { Opts } from '../../config/opts.js';
import { SaltError } from '../../core/errors.js';
import { type Backup, readBackup, type SavedStore } from '../../master/backup/archive.js';
import { FileRestore } from '../../master/backup/files.js';
import { openForRestore, storeFiles } from '../../store/sqlite/backup.js';
import { sqliteFolder, sqlitePath } from '../../store/sqlite/open.js';
import { dict } from '../../value/value.js';
import { type CommonFlag, printError } from '../command/command.js';
import { SoleDaemon } from '../daemons/sole-daemon.js';
import type { CommandLine } from '../flags/flags.js';
import { handOverFolders, whileOwnerOfKeys } from '../run-as.js';
import { type LoadedSettings, loadSettings } from '../settings.js';
import { describeBackup } from './backup.js';

const PATHS_SHOWN = 10;

type RestoreLine = CommandLine<CommonFlag | 'force' | 'keep-config' | 'keep-store' | 'drop-waiting'>;

interface Restoring {
  readonly line: RestoreLine;
  readonly signal: AbortSignal;
  /** This is in the names of what is set aside. */
  readonly time: string;
}

interface StoreRestore {
  readonly inTheWay: readonly string[];
  /** Returns how many jobs wait in the restored store. */
  readonly apply: () => Promise<number>;
  readonly close?: () => Promise<void>;
}

/** Puts back a stopped master's config, and then its keys and store where that config says. */
export function restore(line: RestoreLine, given: string, signal: AbortSignal): Promise<number> {
  const file = resolve(given);
  const restoring = { line, signal, time: new Date().toISOString().replace(/\D/g, '') };
  return readBackup(file, async (whole, made) => {
    const backup = {
      ...whole,
      ...(line.has('keep-config') && { config: [], outside: [] }),
      ...(line.has('keep-store') && { store: undefined }),
    };
    const actor = await localActor();
    signal.throwIfAborted();
    if (!line.has('keep-config')) await restoreConfig(backup, restoring);
    const settings = await loadSettings(line, { role: 'master', program: 'salt-key' });
    const { opts, log } = settings;
    await handOverFolders(opts);
    const store = backup.store && (await planStore(backup.store, opts, restoring));
    await whileOwnerOfKeys(opts, async () => {
      await whileStopped(settings, signal, () => restoreData(backup, store, opts, restoring));
      new AuditLog(opts, log).record('restore', actor, dict({ file }));
    }).finally(store?.close);
    process.stdout.write(`Restored ${describeBackup(backup)}, as of ${made}. Start the master.\n`);
    return 0;
  });
}

async function restoreConfig({ config, outside }: Backup, { line, signal, time }: Restoring): Promise<void> {
  const folder = configFolder(line.text('config-dir'));
  const plans = [new FileRestore(folder, config, 'master.d'), new FileRestore('/', outside)];
  const inTheWay = plans.flatMap((plan) => plan.inTheWay);
  requireClear(line, inTheWay, ', or --keep-config to restore only the keys and the store');
  mkdirSync(folder, { recursive: true });
  if (inTheWay.length > 0 || existsSync(join(folder, 'master'))) {
    const earlier = await loadSettings(line, { role: 'master', program: 'salt-key', despiteFaults: true });
    await whileOwnerOfKeys(earlier.opts, () => whileStopped(earlier, signal, async () => {}));
  }
  for (const plan of plans) await plan.apply(time, true, reportAside);
}

async function restoreData(
  { pki }: Backup,
  store: StoreRestore | undefined,
  opts: Opts,
  { line, time }: Restoring,
): Promise<void> {
  const keys = new FileRestore(opts.get('pki_dir'), pki, '');
  requireClear(
    line,
    [...keys.inTheWay, ...(store?.inTheWay ?? [])],
    store?.inTheWay.length ? ', or --keep-store to keep the store' : '',
  );
  mkdirSync(dirname(opts.get('pki_dir')), { recursive: true });
  mkdirSync(opts.get('pki_dir'), { recursive: true, mode: 0o700 });
  const waiting = await store?.apply().catch(unfinished);
  await keys.apply(time, false, reportAside).catch(unfinished);
  if (!waiting) return;
  printError(
    `Jobs that waited for offline minions wait again (${waiting}), even if they have run or were cancelled since. ` +
      'To leave them out, restore again with --force --drop-waiting.',
  );
}

async function planStore({ kind, path }: SavedStore, opts: Opts, { line, time }: Restoring): Promise<StoreRestore> {
  const [url, dropWaiting] = [opts.get('store_url'), line.has('drop-waiting')];
  if (kind === 'sqlite') {
    if (url !== undefined) printError("As 'store_url' is set, run salt-master --copy-to-postgres after the restore.");
    const place = sqlitePath(opts.get('cachedir'));
    const { waiting, put } = await openForRestore(path, dropWaiting);
    const apply = async (): Promise<number> => {
      const aside = await put(place);
      if (aside) reportAside(aside);
      return waiting;
    };
    return { inTheWay: storeFiles(place).slice(0, 1), apply };
  }
  if (url === undefined) throw new SaltError("The backup's store is PostgreSQL. Set 'store_url', or use --keep-store.");
  const { openDatabase } = await import('../../store/postgres/open.js');
  const { holdsData, openDump, requireIdle, restoreDatabase } = await import('../../store/postgres/backup.js');
  const db = await whileOwnerOfKeys(opts, () => openDatabase(url));
  try {
    await requireIdle(db);
    const dump = await openDump(db, path);
    const inTheWay = (await holdsData(db)) ? [db.name] : [];
    return {
      inTheWay,
      apply: () => restoreDatabase(db, dump, { time, dropWaiting }, reportAside),
      close: () => db.close(),
    };
  } catch (error) {
    await db.close();
    throw error;
  }
}

/** Holds the master's own lock, so none can be running or start meanwhile. */
function whileStopped({ opts, log }: LoadedSettings, signal: AbortSignal, work: () => Promise<void>): Promise<void> {
  return new SoleDaemon(opts, log, sqliteFolder(opts.get('cachedir'))).run(signal, work);
}

function requireClear(line: RestoreLine, inTheWay: readonly string[], otherwise: string): void {
  if (inTheWay.length === 0 || line.has('force')) return;
  const more = inTheWay.length > PATHS_SHOWN ? [`and ${inTheWay.length - PATHS_SHOWN} more`] : [];
  throw new SaltError(
    ['The backup would replace these:', ...inTheWay.slice(0, PATHS_SHOWN), ...more].join('\n  ') +
      `\nUse --force to set them aside${otherwise}.`,
  );
}

function reportAside(place: string): void {
  process.stdout.write(`What was there is kept in ${place}.\n`);
}

/** A master that started now could lack its minions' keys, or make itself a new one. */
function unfinished(error: unknown): never {
  printError('The restore is unfinished. Do not start the master until it has been run again, with --force.');
  throw error;
}
