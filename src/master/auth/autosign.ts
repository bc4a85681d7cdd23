import { readdir, readFile, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Opts } from '../../config/opts.js';
import { undefinedIfMissing, ValueError } from '../../core/errors.js';
import { decodeSource } from '../../core/text.js';
import { fnmatch } from '../../value/glob.js';
import { compileRegex } from '../../value/regex.js';
import { str } from '../../value/repr.js';
import type { Dict } from '../../value/value.js';
import type { Refusals } from './refusals.js';

const GROUP_WRITE = 0o020;
const OTHER_WRITE = 0o002;

/** The operator's standing decisions about keys that nobody has accepted or rejected yet. Files are read each time. */
export class AutoSign {
  constructor(
    private readonly opts: Opts,
    private readonly refusals: Refusals,
  ) {}

  /** A list that others can write is still obeyed here, as ignoring it would let more minions in. */
  async rejects(id: string): Promise<boolean> {
    const path = this.opts.get('autoreject_file');
    return path !== undefined && (await readEntries(path)).some((entry) => matchesName(id, entry));
  }

  async accepts(id: string, grains: Dict | undefined): Promise<boolean> {
    if (this.opts.get('auto_accept')) return true;
    const path = this.opts.get('autosign_file');
    if (path !== undefined && (await this.#trustedEntries(path)).some((entry) => matchesName(id, entry))) return true;
    return (await this.#useAutosignFile(id)) || (grains !== undefined && (await this.#knowsGrain(grains)));
  }

  /** An empty file in `minions_autosign` admits that ID once, for `autosign_timeout` minutes. */
  async #useAutosignFile(id: string): Promise<boolean> {
    const path = join(this.opts.get('pki_dir'), 'minions_autosign', id);
    const file = await stat(path).catch(undefinedIfMissing);
    if (!file?.isFile()) return false;
    await rm(path);
    const minutes = this.opts.get('autosign_timeout');
    return minutes <= 0 || Date.now() - file.mtimeMs < minutes * 60_000;
  }

  async #knowsGrain(grains: Dict): Promise<boolean> {
    const folder = this.opts.get('autosign_grains_dir');
    if (folder === undefined) return false;
    for (const name of (await readdir(folder).catch(undefinedIfMissing)) ?? []) {
      const claimed = grains.get(name);
      if (claimed !== undefined && (await this.#trustedEntries(join(folder, name))).includes(str(claimed))) return true;
    }
    return false;
  }

  async #trustedEntries(path: string): Promise<string[]> {
    const file = await stat(path).catch(undefinedIfMissing);
    if (!file?.isFile()) return [];
    const forbidden = this.opts.get('permissive_pki_access') ? OTHER_WRITE : OTHER_WRITE | GROUP_WRITE;
    if ((file.mode & forbidden) === 0) return readEntries(path);
    this.refusals.note('unsafe-autosign', `${path} is ignored, because other users can write to it.`);
    return [];
  }
}

async function readEntries(path: string): Promise<string[]> {
  const bytes = await readFile(path).catch(undefinedIfMissing);
  const lines = bytes ? decodeSource(bytes, path).split('\n') : [];
  return lines.map((line) => line.trim()).filter((line) => line !== '' && !line.startsWith('#'));
}

/** Salt's lists of IDs, users and functions hold globs, and regular expressions for the whole name. */
export function matchesName(name: string, entry: string): boolean {
  if (fnmatch(name, entry)) return true;
  try {
    return compileRegex(entry).fullmatch(name) !== undefined;
  } catch (error) {
    // A glob such as `*` is no regular expression.
    if (error instanceof ValueError) return false;
    throw error;
  }
}
