import { readFileSync } from 'node:fs';
import type { Opts } from '../../config/opts.js';
import { ArgumentError, ConfigError, isExplained, messageOf } from '../../core/errors.js';
import { decodeSource } from '../../core/text.js';
import { equal } from '../../value/compare.js';
import { repr, str } from '../../value/repr.js';
import { Dict, truthy, type Value } from '../../value/value.js';
import { listOf } from '../jobs/calls.js';

export interface ReactorEntry {
  /** A glob for the tags of events. */
  readonly tag: string;
  readonly location: string;
}

/** What the reactor reacts to: the `reactor` option, with the changes that the `reactor.*` runners have made since. */
export class ReactorTable {
  /** A master that is not the leader passes over every event. */
  isLeader = true;

  private current: readonly ReactorEntry[];

  private constructor(
    private configured: readonly ReactorEntry[],
    /** The reactor starts with the first config that has the option, and runs from then on. */
    public isRunning: boolean,
  ) {
    this.current = configured;
  }

  /** Reads the `reactor` option, or the file that it names. */
  static async load(opts: Opts): Promise<ReactorTable> {
    let table: Value = opts.get('reactor') ?? [];
    if (typeof table === 'string') table = await readTable(table);
    const entries = listOf(table).flatMap((item) => {
      if (!(item instanceof Dict)) throw new ConfigError(`reactor: expected a tag and its files, not ${repr(item)}.`);
      return [...item].flatMap(([tag, locations]) => entriesFor(tag, listOf(locations)));
    });
    return new ReactorTable(entries, truthy(opts.get('reactor')));
  }

  /** Takes the tags that a reloaded config has added, changed or removed. The others stay as the runners left them. */
  adopt({ configured, isRunning }: ReactorTable): void {
    const [before, after] = [byTag(this.configured), byTag(configured)];
    const isChanged = ({ tag }: ReactorEntry): boolean => !equal(before.get(tag) ?? null, after.get(tag) ?? null);
    this.current = [...this.current.filter((entry) => !isChanged(entry)), ...configured.filter(isChanged)];
    this.configured = configured;
    this.isRunning ||= isRunning;
  }

  /** An entry stays the same object for as long as it is in the table. */
  get entries(): readonly ReactorEntry[] {
    return this.isLeader ? this.current : [];
  }

  /** Returns each tag with its files, as the option is written. */
  list(): Dict[] {
    return Array.from(byTag(this.current), (item) => new Dict([item]));
  }

  /** Returns false if the tag has files already. */
  add(tag: string, locations: readonly string[]): boolean {
    if (locations.length === 0) throw new ArgumentError(`The tag ${repr(tag)} needs at least one reactor file.`);
    if (this.current.some((entry) => entry.tag === tag)) return false;
    this.current = [...this.current, ...entriesFor(tag, locations)];
    return true;
  }

  /** Returns false if there is no such tag. Reactions that have begun go on. */
  delete(tag: string): boolean {
    const before = this.current.length;
    this.current = this.current.filter((entry) => entry.tag !== tag);
    return this.current.length < before;
  }
}

function byTag(entries: readonly ReactorEntry[]): Map<string, string[]> {
  const files = new Map<string, string[]>();
  for (const { tag, location } of entries) files.set(tag, [...(files.get(tag) ?? []), location]);
  return files;
}

function entriesFor(tag: Value, locations: readonly Value[]): ReactorEntry[] {
  return locations.map((location) => {
    if (typeof location === 'string' && /^(?:\/|salt:\/\/)/.test(location)) return { tag: str(tag), location };
    throw new ConfigError(`reactor: ${repr(location)}, for ${repr(tag)}, must be an absolute path or a salt:// URL.`);
  });
}

async function readTable(path: string): Promise<Value> {
  const { loadYaml } = await import('../../languages/yaml/load.js');
  try {
    return loadYaml(decodeSource(readFileSync(path), path), path);
  } catch (error) {
    if (!isExplained(error)) throw error;
    throw new ConfigError(`Cannot use the file that the option 'reactor' names: ${messageOf(error)}`);
  }
}
