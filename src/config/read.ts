import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, resolve } from 'node:path';
import { errorCode, isExplained } from '../core/errors.js';
import { placeAt, SourceError, type SourcePlace } from '../core/source-error.js';
import { decodeSource } from '../core/text.js';
import { parseJson } from '../value/json.js';
import { updateInPlace } from '../value/merge.js';
import { Dict, typeName, type Value } from '../value/value.js';
import { expandGlob, unlessMissing } from './expand-glob.js';

const DEEPEST_INCLUDE = 20;

/** Something wrong with the config, and the key whose line shows it. */
export interface Finding {
  readonly message: string;
  readonly key?: Value;
}

export interface Findings {
  readonly faults: Finding[];
  readonly warnings: Finding[];
}

/** Reads a config file and those it includes, and remembers where each key was last set. */
export class ConfigReader {
  /** Every file that was read. */
  readonly files: Set<string> = new Set();
  readonly #origins = new Map<Value, { readonly path: string; readonly text: string }>();

  constructor(private readonly findings: Findings) {}

  /** Included files merge with each other at every depth, and then replace whole keys of the file that names them. */
  async read(path: string, defaultInclude: Value): Promise<Dict> {
    const settings = await this.#file(path);
    const [byDefault = defaultInclude, named] = [settings.get('default_include'), settings.get('include')];
    settings.update(await this.#included(byDefault, [path], false));
    return settings.update(await this.#included(named, [path], true));
  }

  /** The finding's message, after the file and line that set its key. */
  async describe({ message, key }: Finding): Promise<string> {
    const place = await this.placeOf(key);
    return place ? `${place.file}, line ${place.line}: ${message}` : message;
  }

  async placeOf(key: Value | undefined): Promise<SourcePlace | undefined> {
    const origin = key === undefined ? undefined : this.#origins.get(key);
    if (!origin || key === undefined) return undefined;
    const { locateInYaml } = await import('../languages/yaml/load.js');
    return placeAt(origin.path, origin.text, locateInYaml(origin.text, [key]) ?? 0);
  }

  /** `chain` holds the files that led here, ending with the one that has these patterns. */
  async #included(patterns: Value | undefined, chain: readonly string[], mustMatch: boolean): Promise<Dict> {
    const merged = new Dict();
    const includer = chain.at(-1) ?? '';
    for (const pattern of [patterns].flat()) {
      if (typeof pattern !== 'string' || pattern === '') continue;
      for (const path of this.#expand(pattern, includer, mustMatch)) {
        if (chain.includes(path) || chain.length > DEEPEST_INCLUDE) {
          this.findings.faults.push({ message: `Config files include each other: ${[...chain, path].join(' -> ')}` });
          continue;
        }
        const settings = await this.#file(path);
        settings.update(await this.#included(settings.get('include'), [...chain, path], true));
        updateInPlace(merged, settings, { mergeLists: true });
      }
    }
    return merged;
  }

  #expand(pattern: string, includer: string, mustMatch: boolean): string[] {
    const absolute = resolve(dirname(includer), pattern.replace(/^~(?=\/)/, homedir));
    try {
      const paths = expandGlob(absolute);
      if (mustMatch && paths.length === 0) {
        this.findings.warnings.push({ message: `${includer}: The include '${pattern}' matches no files.` });
      }
      return paths;
    } catch (error) {
      this.#unreadable(absolute, error);
      return [];
    }
  }

  async #file(path: string): Promise<Dict> {
    try {
      const bytes = unlessMissing(() => readFileSync(path));
      if (bytes) this.files.add(path);
      const text = bytes ? decodeSource(bytes, path) : '';
      const settings = (await parse(text, path)) ?? new Dict();
      if (settings instanceof Dict) {
        for (const key of settings.keys()) this.#origins.set(key, { path, text });
        return settings;
      }
      const message = `${path} must hold lines of the form 'option: value', but it holds one ${typeName(settings)}.`;
      this.findings.faults.push({ message });
    } catch (error) {
      this.#unreadable(path, error);
    }
    return new Dict();
  }

  #unreadable(path: string, error: unknown): void {
    if (!isExplained(error)) throw error;
    const code = errorCode(error);
    const cause = code === 'EACCES' ? 'permission denied. Run as a user who may read it.' : error.message;
    this.findings.faults.push({ message: code ? `Cannot read ${path}: ${cause}` : withoutStoreUrl(error).message });
  }
}

/** A syntax error quotes its line, which may hold the database's password. */
function withoutStoreUrl(error: Error): Error {
  if (!(error instanceof SourceError)) return error;
  const text = error.place.text.replace(/(?<=postgres(?:ql)?:\/\/).*/, (rest) => '*'.repeat(rest.length));
  return new SourceError(error.reason, { ...error.place, text }, error.details);
}

/** Leaves the YAML parser unloaded for a file of comments, or one that a program wrote as JSON. */
async function parse(text: string, path: string): Promise<Value> {
  if (!/^ *[^\s#]|^\t/m.test(text)) return null;
  try {
    if (text.startsWith('{')) return parseJson(text, path);
  } catch (error) {
    if (!(error instanceof SourceError)) throw error;
  }
  return (await import('../languages/yaml/load.js')).loadYaml(text, path);
}
