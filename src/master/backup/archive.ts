/** A backup is a gzipped tar file of a manifest, the store, and a folder for each part. */
import { createHash } from 'node:crypto';
import { createReadStream, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { create } from 'tar/create';
import { extract } from 'tar/extract';
import { replaceAtomic } from '../../core/atomic-write.js';
import { confine } from '../../core/confine.js';
import { errorCode, messageOf, SaltError } from '../../core/errors.js';
import { withTemporaryFolder } from '../../core/temporary-folder.js';
import { saltpanRelease } from '../../core/version.js';
import { dumpJson, parseJson } from '../../value/json.js';
import { list, mapping, number, oneOf, optional, record, type TypeOf, text } from '../../value/shape.js';
import type { SavedFile } from './files.js';

const FORMAT_VERSION = 1;
const MANIFEST_NAME = 'manifest.json';
const STORE_NAMES = { sqlite: 'saltpan.db', postgres: 'postgres.jsonl' } as const;

/** `outside` holds config files that are not in the config folder. Their names start at the root. */
const PARTS = ['config', 'outside', 'pki'] as const;
type Part = (typeof PARTS)[number];
type StoreKind = keyof typeof STORE_NAMES;

/** A folder has no digest. */
const ENTRY = record({
  part: oneOf(...PARTS),
  name: text,
  mode: number,
  user: text,
  group: text,
  sha256: optional(text),
});
const MANIFEST = record({
  version: number,
  made: text,
  saltpan: text,
  entries: list(ENTRY),
  store: optional(record({ kind: oneOf('sqlite', 'postgres'), sha256: text })),
});

type Parts = Readonly<Record<Part, readonly SavedFile[]>>;

/** The store is in a file, as it may not fit in memory. */
export interface SavedStore {
  readonly kind: StoreKind;
  readonly path: string;
}

export interface Backup extends Parts {
  readonly store: SavedStore | undefined;
}

/** `gather` writes the store, if there is one, to the path that `placeFor` gives. */
export function writeBackup(
  file: string,
  gather: (placeFor: (kind: StoreKind) => SavedStore) => Promise<Backup>,
  signal: AbortSignal,
): Promise<Backup> {
  const write = async (folder: string): Promise<Backup> => {
    const backup = await gather((kind) => ({ kind, path: join(folder, STORE_NAMES[kind]) }));
    const names = [MANIFEST_NAME, ...(backup.store ? [STORE_NAMES[backup.store.kind]] : [])];
    const entries = PARTS.flatMap((part) =>
      backup[part].map(({ content, ...entry }) => {
        if (content) {
          const path = join(folder, part, entry.name);
          mkdirSync(dirname(path), { recursive: true });
          writeFileSync(path, content, { mode: 0o600 });
          names.push(join(part, entry.name));
        }
        return { part, ...entry, sha256: content && digest(content) };
      }),
    );
    const store = backup.store && { kind: backup.store.kind, sha256: await digestOfFile(backup.store.path) };
    const about = { version: FORMAT_VERSION, made: new Date().toISOString(), saltpan: saltpanRelease() };
    writeFileSync(join(folder, MANIFEST_NAME), dumpJson(MANIFEST.write({ ...about, entries, store }), { indent: 1 }));
    await replaceAtomic(
      file,
      async (output) => {
        for await (const chunk of create({ cwd: folder, gzip: true, portable: true, strict: true }, names)) {
          signal.throwIfAborted();
          await output.writeFile(chunk);
        }
      },
      { mode: 0o600, durable: true },
    );
    return backup;
  };
  return withTemporaryFolder('backup', write, dirname(file));
}

/** `use` is called only once the whole backup has been read and found sound. */
export function readBackup<T>(file: string, use: (backup: Backup, made: string) => Promise<T>): Promise<T> {
  return withTemporaryFolder('restore', async (folder) => {
    const opened = await unpack(file, folder).catch((error: unknown) => {
      // The system's errors, such as a missing file or a full disk, are no fault of the backup.
      if (/^E[A-Z]+$/.test(errorCode(error) ?? '')) throw error;
      const reason = messageOf(error).replace(/\.$/, '');
      throw new SaltError(`${file} cannot be restored: ${reason}. Nothing was changed.`, { cause: error });
    });
    return use(opened.backup, opened.made);
  });
}

async function unpack(file: string, folder: string): Promise<{ backup: Backup; made: string }> {
  const filter = (_: string, entry: object): boolean => 'type' in entry && entry.type === 'File';
  await extract({ file, cwd: folder, strict: true, preserveOwner: false, filter });
  const { made, entries, store } = readManifest(folder);
  const filesOf = (wanted: Part): SavedFile[] =>
    entries.flatMap(({ part, sha256, ...entry }) => {
      if (part !== wanted) return [];
      const path = confine(join(folder, part), entry.name);
      if (path === undefined) throw new SaltError(`the name '${entry.name}' leads out of its folder`);
      if (sha256 === undefined) return [entry];
      const content = existsSync(path) ? readFileSync(path) : undefined;
      if (!content || digest(content) !== sha256) throw damaged(join(part, entry.name));
      return [{ ...entry, content }];
    });
  const saved = store && { kind: store.kind, path: join(folder, STORE_NAMES[store.kind]) };
  if (saved && (!existsSync(saved.path) || (await digestOfFile(saved.path)) !== store.sha256)) throw damaged('store');
  return {
    made,
    backup: { config: filesOf('config'), outside: filesOf('outside'), pki: filesOf('pki'), store: saved },
  };
}

function readManifest(folder: string): TypeOf<typeof MANIFEST> {
  const path = join(folder, MANIFEST_NAME);
  if (!existsSync(path)) throw new SaltError("it was not made by 'saltpan backup'");
  const fields = mapping.read(parseJson(readFileSync(path, 'utf8'), MANIFEST_NAME), 'The manifest');
  if (fields.get('version') !== FORMAT_VERSION) throw new SaltError('a newer Saltpan made it, so upgrade this one');
  return MANIFEST.read(fields, 'The manifest');
}

function damaged(what: string): SaltError {
  return new SaltError(`its ${what} is missing or damaged`);
}

function digest(content: Uint8Array): string {
  return createHash('sha256').update(content).digest('hex');
}

async function digestOfFile(path: string): Promise<string> {
  const hash = createHash('sha256');
  await pipeline(createReadStream(path), hash);
  return hash.digest('hex');
}
