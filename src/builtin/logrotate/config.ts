// logrotate's config is read with the place of each directive, so that a change touches only that directive's lines.
import { join } from 'node:path';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { isDirectory, isFile, namesIn } from '../../system/files/inspect.js';
import { joinLines, storedLines } from '../../system/files/lines.js';
import { readTextFile, type TextFile } from '../../system/files/text-file.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';

const SCRIPTS = ['firstaction', 'lastaction', 'prerotate', 'postrotate', 'preremove'];
/** In an included folder, logrotate skips the files that package managers and editors leave. */
const SKIPPED = /(,v|~|\.(bak|cfsaved|disabled|dpkg-\w+|rhn-cfg-tmp-.*|rpm(new|orig|save)|swp|ucf-\w+))$/;
const DEEPEST_INCLUDE = 16;

/** A directive, or a block under one of its logs' names. It spans the lines from `start` to before `end`. */
interface Entry {
  readonly key: string;
  readonly value: Value;
  readonly file: ConfigFile;
  readonly start: number;
  readonly end: number;
  /** A block's directives. */
  readonly inner?: readonly Entry[];
}

function numberIfWhole(value: Value): Value {
  return typeof value === 'string' && /^-?\d{1,15}$/.test(value) ? Number(value) : value;
}

function dictOf(entries: readonly Entry[]): Dict {
  return new Dict(entries.map(({ key, value }) => [key, value]));
}

class ConfigFile {
  readonly #stored: TextFile;
  readonly lines: readonly string[];
  readonly entries: readonly Entry[];

  constructor(readonly path: string) {
    this.#stored = readTextFile(path);
    if (!this.#stored.exists) throw new CommandError(`${path} does not exist`);
    this.lines = storedLines(this.#stored.text);
    this.entries = this.#entriesFrom(0).entries;
  }

  /** Reads up to the closing brace, whose line is `end`, or to the end of the file. */
  #entriesFrom(first: number): { entries: Entry[]; end: number } {
    const entries: Entry[] = [];
    let logs: { key: string; start: number }[] = [];
    let at = first;
    for (; at < this.lines.length; at++) {
      const [line, start] = [this.lines[at]?.trim() ?? '', at];
      if (line === '' || line.startsWith('#')) continue;
      if (first > 0 && line.startsWith('}')) break;
      if (first > 0 || /^[a-z]/i.test(line)) {
        const entry = this.#directiveAt(at, line);
        entries.push(entry);
        at = entry.end - 1;
        continue;
      }
      const [names = '', rest] = line.split('{');
      logs.push(...(names.match(/"[^"]*"|'[^']*'|\S+/g) ?? []).map((key) => ({ key, start })));
      if (rest === undefined) continue;
      const { entries: inner, end } = rest.includes('}') ? { entries: [], end: at } : this.#entriesFrom(at + 1);
      if (end === this.lines.length) throw new CommandError(`${this.path}:${at + 1}: the block has no closing brace`);
      entries.push(...logs.map((log) => ({ ...log, value: dictOf(inner), file: this, end: end + 1, inner })));
      [logs, at] = [[], end];
    }
    return { entries, end: at };
  }

  #directiveAt(start: number, line: string): Entry {
    const [key = '', ...words] = line.replace(/^(\w+)\s*=/, '$1 ').split(/\s+/);
    if (!SCRIPTS.includes(key)) {
      return {
        key,
        value: words.length > 0 ? numberIfWhole(words.join(' ')) : true,
        file: this,
        start,
        end: start + 1,
      };
    }
    const last = this.lines.findIndex((each, at) => at > start && each.trim() === 'endscript');
    if (last < 0) throw new CommandError(`${this.path}:${start + 1}: ${key} has no endscript`);
    return {
      key,
      value: this.lines.slice(start + 1, last).map((each) => each.trim()),
      file: this,
      start,
      end: last + 1,
    };
  }

  /** Puts `lines` before the line `at`, and leaves out the lines of `dropped`. */
  async edit(at: number, lines: readonly string[], dropped: readonly Entry[] = []): Promise<void> {
    const isKept = (index: number): boolean => !dropped.some(({ start, end }) => start <= index && index < end);
    const before = this.lines.filter((_, index) => index < at && isKept(index));
    const after = this.lines.filter((_, index) => index >= at && isKept(index));
    await this.#stored.save(joinLines([...before, ...lines, ...after]));
  }
}

/** The lines that give a directive this value. True is the bare directive, and False is none. */
function linesFor(key: string, value: Value, indent: string): string[] {
  if (!/^[a-z]\w*$/i.test(key)) throw new ArgumentError(`'${key}' is not a directive of logrotate`);
  if (value === false) return [];
  if (SCRIPTS.includes(key)) {
    const body = (sequenceOf(value) ?? []).map(str);
    if (body.some((line) => /^endscript\b/.test(line))) throw new ArgumentError(`${key} cannot hold endscript`);
    return [key, ...body.map((line) => `    ${line}`), 'endscript'].map((line) => indent + line);
  }
  if (/[\n\r{}]/.test(str(value)) || sequenceOf(value)) {
    throw new ArgumentError(`The value of ${key} must be one line without braces`);
  }
  return [indent + (value === true ? key : `${key} ${str(value)}`)];
}

/** The value as it would be read back once it is written. */
export function asStored(key: string, value: Value): Value {
  if (value === null || value === '' || value === false) return false;
  if (SCRIPTS.includes(key)) {
    return (sequenceOf(value) ?? [value]).flatMap((part) => storedLines(str(part))).map((line) => line.trim());
  }
  return typeof value === 'string' ? numberIfWhole(value.trim().replace(/[ \t]+/g, ' ')) : value;
}

/** A config file with those that it includes. */
export class Config {
  readonly #main: ConfigFile;
  readonly #included = new Dict();
  readonly #entries: readonly Entry[];

  constructor(path: string) {
    this.#main = new ConfigFile(path);
    this.#entries = this.#withIncluded(this.#main, 0);
  }

  #withIncluded(file: ConfigFile, depth: number): Entry[] {
    if (depth > DEEPEST_INCLUDE) throw new CommandError(`${file.path} includes itself`);
    return file.entries.flatMap((entry) => {
      if (entry.key !== 'include') return [entry];
      const target = str(entry.value);
      const names = isDirectory(target)
        ? namesIn(target).filter((name) => !SKIPPED.test(name) && isFile(join(target, name)))
        : [''];
      const found = names.sort().flatMap((name) => {
        const entries = this.#withIncluded(new ConfigFile(join(target, name)), depth + 1);
        this.#included.set(name || target, [...dictOf(entries).keys()]);
        return entries;
      });
      return [entry, ...found];
    });
  }

  show(): Dict {
    const all = dictOf(this.#entries);
    return all.has('include') ? all.set('include files', this.#included) : all;
  }

  /** A global directive, a whole block, or with `directive` one in the block. What is not set is False. */
  get(key: string, directive: string | null = null): Value {
    const value = this.show().get(key) ?? false;
    if (directive === null || value === false) return value;
    if (!(value instanceof Dict)) throw new ArgumentError(`${key} is a directive, and not a block`);
    return value.get(directive) ?? false;
  }

  /** Checks the value, and gives the step that writes it. A new directive goes before the first block or include. */
  planGlobal(key: string, value: Value): () => Promise<void> {
    const old = this.#entries.filter((entry) => entry.key === key);
    if (old.some(({ inner }) => inner))
      throw new ArgumentError(`${key} is a block, so it needs a directive and a setting`);
    const [lines, last, main] = [linesFor(key, value, ''), old.at(-1), this.#main];
    if (!last) {
      const at = main.entries.find((entry) => entry.inner || entry.key === 'include')?.start ?? main.lines.length;
      return () => main.edit(at, lines);
    }
    // Taking out only the last would bring an earlier one into force.
    const dropped = value === false ? old : [last];
    return async () => {
      for (const file of new Set(dropped.map((entry) => entry.file))) {
        await file.edit(
          last.start,
          lines,
          dropped.filter((entry) => entry.file === file),
        );
      }
    };
  }

  /** The same for a directive of a block. A new block goes at the end of the main file. */
  planInBlock(log: string, key: string, value: Value): () => Promise<void> {
    const block = this.#entries.findLast((entry) => entry.key === log);
    if (!block?.inner) {
      if (!/^([/~][^\s{}]*|"[^"\n{}]+")$/.test(log)) {
        throw new ArgumentError(`'${log}' must be the absolute path of one log, in double quotes if it has spaces`);
      }
      const lines = [`${log} {`, ...linesFor(key, value, '    '), '}'];
      return () => this.#main.edit(this.#main.lines.length, lines);
    }
    const { file, inner, end } = block;
    if (file.lines[end - 1]?.includes('{')) {
      throw new CommandError(`${file.path}:${end}: a block that is all on one line cannot be edited`);
    }
    const old = inner.filter((entry) => entry.key === key);
    const indent = /^\s+/.exec(file.lines[inner[0]?.start ?? -1] ?? '')?.[0] ?? '    ';
    const lines = linesFor(key, value, indent);
    return () => file.edit(old.at(-1)?.start ?? end - 1, lines, old);
  }
}
