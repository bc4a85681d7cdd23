import { readFileSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { writeAtomic } from '../core/atomic-write.js';
import { decodeSource } from '../core/text.js';
import { Dict } from '../value/value.js';
import { unlessMissing } from './expand-glob.js';
import type { Opts } from './opts.js';

/** A mapping that a minion keeps in an included file of its own, and so reads back as part of its config. */
export interface SavedSetting {
  readonly file: string;
  readonly key: string;
}

/** Returns the path of a file in the folder that the config includes by default. */
export function includedPath(opts: Opts, file: string): string {
  return resolve(dirname(opts.get('conf_file')), dirname(opts.get('default_include')[0] ?? ''), file);
}

/** The saved mapping, or undefined if none has been saved. */
export async function readSavedSetting(opts: Opts, { file, key }: SavedSetting): Promise<Dict | undefined> {
  const path = includedPath(opts, file);
  const bytes = unlessMissing(() => readFileSync(path));
  const settings = bytes && (await import('../languages/yaml/load.js')).loadYaml(decodeSource(bytes, path), path);
  const saved = settings instanceof Dict ? settings.get(key) : undefined;
  return saved instanceof Dict ? saved : undefined;
}

/** Writes the mapping, and gives the file's path. */
export async function saveSetting(opts: Opts, { file, key }: SavedSetting, value: Dict): Promise<string> {
  const path = includedPath(opts, file);
  const { dumpYaml } = await import('../languages/yaml/dump.js');
  await mkdir(dirname(path), { recursive: true });
  const text = dumpYaml(new Dict([[key, value]]), { flowStyle: false, sortKeys: true });
  // The file is private, as a scheduled job's arguments can be secret.
  await writeAtomic(path, text, { mode: 0o600, durable: true });
  return path;
}
