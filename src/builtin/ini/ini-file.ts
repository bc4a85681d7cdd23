import { CommandError } from '../../core/errors.js';
import { p } from '../../plugin/params.js';
import { textWithout } from '../../system/command/tool.js';
import { fileParam } from '../../system/files/arguments.js';
import { joinLines, storedLines } from '../../system/files/lines.js';
import { readTextFile, type TextFile } from '../../system/files/text-file.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';

export const iniParams = {
  path: fileParam.path('The file'),
  separator: textWithout('What stands between a key and its value', /^$|[\n\r]/, 'be text on one line').default('='),
  encoding: p.str("The file's encoding; by default UTF-8").optional(),
  no_spaces: p.bool('Write no spaces around the separator').default(false),
};

interface Format {
  readonly separator: string;
  readonly encoding: string | null;
  readonly no_spaces?: boolean;
}

/** An option with its continuation lines, or any other line. */
interface Item {
  text: string;
  readonly key?: string;
  value?: string;
}

interface Block {
  /** The lines before the first section have a null name. */
  readonly name: string | null;
  /** The section's header is the first item. */
  items: Item[];
}

function indentOf(line: string): number {
  return line.slice(0, line.length - line.trimStart().length).replaceAll('\t', '    ').length;
}

function continues(option: string, line: string): boolean {
  return /^\s+[^\s#;]/.test(line) && indentOf(line) > indentOf(option);
}

function parseOption(text: string, separator: string): Item {
  const line = text.trim();
  const mark = separator.trim();
  const at = mark === '' ? line.search(/\s/) : line.indexOf(mark, 1);
  if (at < 0 || /^[#;]/.test(line)) return { text };
  return { text, key: line.slice(0, at).trim(), value: line.slice(at + mark.length).trim() };
}

function parseBlocks(lines: readonly string[], separator: string): Block[] {
  let block: Block = { name: null, items: [] };
  const blocks = [block];
  for (const text of lines) {
    const name = /^\[(.+)\]$/.exec(text.trim())?.[1];
    const last = block.items.at(-1);
    if (name !== undefined) {
      block = { name, items: [{ text }] };
      blocks.push(block);
    } else if (last?.key !== undefined && continues(last.text, text)) {
      last.text += `\n${text}`;
      last.value += `\n${text.replace(/\r$/, '')}`;
    } else block.items.push(parseOption(text, separator));
  }
  return blocks;
}

export function iniChange(before: Value, after: Value): Dict {
  return dict({ before, after });
}

interface Place {
  readonly items: Item[];
  readonly at: number;
}

/** Sets any number of options in one section, which it reads once. */
class SectionEditor {
  /** The last of a repeated option, or else the first line that has it commented out. */
  readonly #places = new Map<string, Place>();
  /** The index of each block's last option. */
  readonly #lastOptions = new Map<Item[], number>();

  constructor(
    private readonly blocks: readonly Block[],
    separator: string,
    private readonly fileHasSections: boolean,
  ) {
    for (const { items } of blocks) {
      for (const [at, { key, text }] of items.entries()) {
        const commented = text.startsWith('#') ? parseOption(text.replace(/^#+/, ''), separator).key : undefined;
        if (key !== undefined) this.#note(key, { items, at });
        else if (commented !== undefined && !this.#places.has(commented)) this.#places.set(commented, { items, at });
      }
    }
  }

  get(key: string): string | undefined {
    const place = this.#places.get(key);
    return place?.items[place.at]?.value;
  }

  set(key: string, item: Item): void {
    const place = this.#places.get(key);
    const items = place?.items ?? this.blocks.at(-1)?.items ?? [];
    const at = place?.at ?? items.findLastIndex(({ text }) => text.trim() !== '') + 1;
    // An option that is indented less than the next would take it for its own continuation.
    const neighbour = items[place && items[at]?.key ? at : (this.#lastOptions.get(items) ?? -1)];
    const indent = /^[ \t]*/.exec(neighbour?.text ?? '')?.[0] ?? '';
    if (items.length === 0 && this.fileHasSections) items.push({ text: '' });
    // An indented line that followed a comment must not become part of the option that takes the comment's place.
    const gap = place && continues(indent + item.text, items[at + 1]?.text ?? '') ? '\n' : '';
    items.splice(at, place ? 1 : 0, { ...item, text: indent + item.text + gap });
    this.#note(key, { items, at });
  }

  #note(key: string, place: Place): void {
    this.#places.set(key, place);
    this.#lastOptions.set(place.items, Math.max(place.at, this.#lastOptions.get(place.items) ?? 0));
  }
}

/** An INI file, edited in memory. Only the lines of options that change are rewritten. */
export class IniFile {
  readonly #file: TextFile;
  #blocks: Block[];
  /** A section may be opened more than once. */
  readonly #byName = new Map<string | null, Block[]>();

  constructor(
    path: string,
    private readonly format: Format,
  ) {
    this.#file = readTextFile(path, format);
    this.#blocks = parseBlocks(storedLines(this.#file.text), format.separator);
    for (const block of this.#blocks) {
      const named = this.#named(block.name);
      named.push(block);
      this.#byName.set(block.name, named);
    }
  }

  hasSection(name: string): boolean {
    return this.#byName.has(name);
  }

  get sections(): string[] {
    return [...this.#byName.keys()].filter((name) => name !== null);
  }

  /** The options of a section, or those before the first. Of a repeated key, the last counts. */
  options(section: string | null): Dict {
    const items = this.#named(section).flatMap((block) => block.items);
    return new Dict(items.flatMap(({ key, value = '' }) => (key === undefined ? [] : [[key, value] as const])));
  }

  /** Sets options, and sections of them, and gives the changes in Salt's form. */
  update(wanted: Dict): Dict {
    const changes = this.#setAll(null, new Dict([...wanted].filter(([, value]) => !(value instanceof Dict))));
    for (const [key, options] of wanted) {
      if (!(options instanceof Dict)) continue;
      const name = str(key);
      const isNew = this.#addSection(name);
      const changed = this.#setAll(name, options);
      if (isNew) changes.set(name, iniChange(null, this.options(name)));
      else if (changed.size > 0) changes.set(name, changed);
    }
    return changes;
  }

  /** Removes options, and gives the values of those that were there. */
  removeOptions(section: string | null, keys: readonly string[]): Dict {
    const unwanted = new Set<Value | undefined>(keys);
    const old = new Dict([...this.options(section)].filter(([key]) => unwanted.has(key)));
    for (const block of this.#named(section)) block.items = block.items.filter(({ key }) => !unwanted.has(key));
    // The file should not start with the blank line that followed its only options outside a section.
    const [top] = this.#blocks;
    if (section === null && old.size > 0 && top?.items.every(({ text }) => text === '')) top.items = [];
    return old;
  }

  /** Removes sections, and gives the options of those that were there. */
  removeSections(names: readonly string[]): Dict {
    const old = new Dict(names.filter((name) => this.hasSection(name)).map((name) => [name, this.options(name)]));
    const wasLast = old.has(this.#blocks.at(-1)?.name ?? null);
    for (const name of names) this.#byName.delete(name);
    this.#blocks = this.#blocks.filter(({ name }) => !old.has(name));
    const items = this.#blocks.at(-1)?.items;
    while (wasLast && items?.at(-1)?.text === '') items.pop();
    return old;
  }

  async save(): Promise<void> {
    await this.#file.save(joinLines(this.#blocks.flatMap((block) => block.items.map((item) => item.text))));
  }

  #named(section: string | null): Block[] {
    return this.#byName.get(section) ?? [];
  }

  #addSection(name: string): boolean {
    if (this.hasSection(name)) return false;
    if (!/^.+$/.test(name)) throw new CommandError("A section's name must be a single line");
    const before = this.#blocks.at(-1)?.items;
    if (before?.at(-1)?.text.trim()) before.push({ text: '' });
    const block = { name, items: [{ text: `[${name}]` }] };
    this.#blocks.push(block);
    this.#byName.set(name, [block]);
    return true;
  }

  #setAll(section: string | null, options: Dict): Dict {
    const changes = new Dict();
    const editor = new SectionEditor(this.#named(section), this.format.separator, this.#blocks.length > 1);
    for (const [key, value] of options) {
      const item = this.#itemFor(str(key), value);
      const old = editor.get(str(key));
      if (old === item.value) continue;
      editor.set(str(key), item);
      changes.set(str(key), iniChange(old ?? null, item.value ?? null));
    }
    return changes;
  }

  /** A key or value that would not be read back as this one option is an error. */
  #itemFor(key: string, value: Value): Item {
    const { separator, no_spaces } = this.format;
    const mark = separator.trim();
    const spaced = no_spaces ? mark : ` ${mark} `;
    const text = `${key}${mark === '' ? ' ' : spaced}${str(value).trimEnd()}`;
    const blocks = parseBlocks(text.split(/\r\n?|\n/), separator);
    const [item, ...more] = blocks.flatMap((block) => block.items);
    if (item?.key === key && more.length === 0 && !(value instanceof Dict)) return item;
    throw new CommandError(
      `The option '${key}' cannot be written: its key must be plain, and its value one line or indented after the first`,
    );
  }
}
