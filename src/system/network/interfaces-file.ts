// Debian's /etc/network/interfaces. One interface's stanzas are replaced at a time, and every other line stays as it is.
import { basename, dirname, join, resolve } from 'node:path';
import { ArgumentError } from '../../core/errors.js';
import { fnmatch } from '../../value/glob.js';
import { isDirectory, isFile, namesIn } from '../files/inspect.js';
import { linesOf, terminated } from '../files/lines.js';
import { readTextFile } from '../files/text-file.js';
import { writeConfig } from './network-config.js';

const MAIN_FILE = '/etc/network/interfaces';
const FOLDER = '/etc/network/interfaces.d';

export interface Stanza {
  readonly family: string;
  readonly method: string;
  readonly options: (readonly [name: string, value: string])[];
}

export interface Interface {
  readonly auto: boolean;
  readonly hotplug: boolean;
  readonly stanzas: readonly Stanza[];
}

/** A line that starts a stanza, with its options and the comments among them; or the lines between two stanzas. */
interface Block {
  readonly words: readonly string[];
  readonly lines: string[];
}

const KEYWORD = /^(iface|mapping|auto|allow-\S+|rename|source|source-directory|no-auto-down|no-scripts)$/;

function wordsOf(line: string): string[] {
  return line.replace(/\\\n/g, '').match(/\S+/g) ?? [];
}

function isComment(line: string): boolean {
  return /^\s*(#|$)/.test(line);
}

function parseBlocks(text: string): Block[] {
  const lines: string[] = [];
  for (const line of linesOf(text)) {
    const last = lines.at(-1);
    lines.push(last?.endsWith('\\\n') && !isComment(last) ? lines.pop() + line : line);
  }
  const blocks: Block[] = [];
  const comments: string[] = [];
  for (const line of lines) {
    const [words, last] = [wordsOf(line), blocks.at(-1)];
    if (isComment(line)) comments.push(line);
    else if (last && !KEYWORD.test(words[0] ?? '')) last.lines.push(...comments.splice(0), line);
    else blocks.push({ words: [], lines: comments.splice(0) }, { words, lines: [line] });
  }
  return [...blocks, { words: [], lines: comments }];
}

/** A `source` line takes the files that match, and `source-directory` those with plain names. */
interface Source {
  readonly folder: string;
  readonly takes: (name: string) => boolean;
}

function sourcesIn(file: string, blocks: readonly Block[]): Source[] {
  return blocks.flatMap(({ words: [keyword, ...words] }): Source[] => {
    const paths = words.map((word) => resolve(dirname(file), word));
    if (keyword === 'source-directory')
      return paths.map((folder) => ({ folder, takes: (name) => /^[\w-]+$/.test(name) }));
    if (keyword !== 'source') return [];
    return paths.map((path) => ({
      folder: dirname(path),
      takes: (name) => !name.startsWith('.') && fnmatch(name, basename(path)),
    }));
  });
}

/** The files that ifupdown reads: the main one, and those that are sourced from it at any depth. */
function readFiles(): Map<string, Block[]> {
  const read = (path: string): Block[] => parseBlocks(readTextFile(path).text);
  const files = new Map([[MAIN_FILE, read(MAIN_FILE)]]);
  for (const [file, blocks] of files) {
    for (const { folder, takes } of sourcesIn(file, blocks)) {
      const names = isDirectory(folder) ? namesIn(folder).sort().filter(takes) : [];
      for (const path of names.map((name) => join(folder, name)))
        if (isFile(path) && !files.has(path)) files.set(path, read(path));
    }
  }
  return files;
}

/** An interface that moved into a file which ifupdown does not read would be gone at the next boot. */
export function requireSourced(filename: string): void {
  const path = resolve(FOLDER, filename);
  const sources = [...readFiles()].flatMap(([file, blocks]) => sourcesIn(file, blocks));
  if (path === MAIN_FILE || sources.some(({ folder, takes }) => folder === dirname(path) && takes(basename(path))))
    return;
  throw new ArgumentError(`The argument 'filename' names ${path}, which no 'source' line of ${MAIN_FILE} reads.`);
}

function lists(keyword: string, name: string): (block: Block) => boolean {
  return ({ words: [first, ...names] }) => first?.replace('allow-auto', 'auto') === keyword && names.includes(name);
}

function defines(name: string): (block: Block) => boolean {
  return ({ words }) => words[0] === 'iface' && words[1] === name;
}

export function readInterface(name: string): Interface | undefined {
  const blocks = [...readFiles().values()].flat();
  const stanzas = blocks.filter(defines(name)).map(({ words: [, , family = '', ...method], lines }): Stanza => {
    const options = lines.slice(1).filter((line) => !isComment(line));
    const split = (line: string): [string, string] => {
      const [, option = '', value = ''] = /^\s*(\S+)\s*(.*?)\s*$/.exec(line.replace(/\\\n/g, '').trimEnd()) ?? [];
      return [option, value];
    };
    return { family, method: method.join(' '), options: options.map(split) };
  });
  if (stanzas.length === 0) return undefined;
  return { auto: blocks.some(lists('auto', name)), hotplug: blocks.some(lists('allow-hotplug', name)), stanzas };
}

/** The text goes into `filename`, or else where the interface is now, or else at the end of the main file. */
export async function writeInterface(name: string, text: string, filename: string | undefined): Promise<void> {
  const files = readFiles();
  const current = [...files].find(([, blocks]) => blocks.some(defines(name)))?.[0];
  const target = filename === undefined ? (current ?? MAIN_FILE) : resolve(FOLDER, filename);
  const mentions = (block: Block): boolean =>
    [defines(name), lists('auto', name), lists('allow-hotplug', name)].some((is) => is(block));
  const without = (block: Block): string => {
    if (!mentions(block)) return block.lines.join('');
    const [keyword, ...names] = block.words;
    const others = keyword === 'iface' ? [] : names.filter((other) => other !== name);
    return others.length > 0 ? `${keyword} ${others.join(' ')}\n` : '';
  };
  const blocks = files.get(target) ?? parseBlocks(readTextFile(target).text);
  const at = blocks.findIndex(defines(name));
  const [before, after] = at < 0 ? [blocks, []] : [blocks.slice(0, at), blocks.slice(at)];
  await writeConfig(target, terminated(before.map(without).join('')) + text + after.map(without).join(''));
  for (const [path, others] of files) {
    if (path !== target && others.some(mentions)) await writeConfig(path, others.map(without).join(''));
  }
}
