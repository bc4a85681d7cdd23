import { isIP } from 'node:net';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { findSetting, settingSources } from '../../plugin/settings.js';
import { safe, textWithout } from '../../system/command/tool.js';
import { joinLines, storedLines } from '../../system/files/lines.js';
import { readTextFile, type TextFile } from '../../system/files/text-file.js';
import { str } from '../../value/repr.js';

export const hostParams = {
  ip: safe.word('The address'),
  name: textWithout('The host name', /^$|[\s#\0]/, "be one name, without white space or '#'"),
  comment: safe.line("A comment for the address's line").optional(),
};

export interface HostLine {
  readonly text: string;
  /** A line that is blank or only a comment has no address. */
  readonly ip?: string;
  readonly names: readonly string[];
  readonly comment: string;
}

function parseLine(text: string): HostLine {
  const [entry = '', ...comment] = text.split('#');
  const [ip, ...names] = entry.match(/\S+/g) ?? [];
  return { text, ip, names, comment: comment.join('#').trim() };
}

function lineFor(ip: string, names: readonly string[], comment: string | null): HostLine {
  if (!isIP(ip)) throw new CommandError(`Invalid IP Address for ${names.join(' ')} (${ip})`);
  return parseLine(`${ip}\t\t${names.join(' ')}${comment ? `\t\t# ${comment}` : ''}`);
}

/** The file that the `hosts.file` setting names, edited in memory. Only the lines that change are rewritten. */
export class HostsFile {
  readonly #file: TextFile;
  #lines: HostLine[];

  constructor(ctx: Context) {
    this.#file = readTextFile(str(findSetting(settingSources(ctx), 'hosts.file') ?? null));
    this.#lines = storedLines(this.#file.text).map(parseLine);
  }

  get lines(): readonly HostLine[] {
    return this.#lines;
  }

  namesOf(ip: string): string[] {
    return this.#lines.flatMap((line) => (line.ip === ip ? line.names : []));
  }

  addressesOf(name: string): string[] {
    return [...new Set(this.#lines.flatMap((line) => (line.ip && line.names.includes(name) ? line.ip : [])))];
  }

  /** Each of these edits tells whether it changed anything. */
  add(ip: string, name: string): boolean {
    if (this.namesOf(ip).includes(name)) return false;
    const old = this.#lines.find((line) => line.ip === ip);
    this.#replace(old, lineFor(ip, [...(old?.names ?? []), name], old?.comment ?? null));
    return true;
  }

  remove(ip: string, name: string): boolean {
    const holding = this.#lines.filter((line) => line.ip === ip && line.names.includes(name));
    for (const old of holding) {
      const names = old.names.filter((other) => other !== name);
      this.#replace(old, names.length > 0 ? lineFor(ip, names, old.comment) : undefined);
    }
    return holding.length > 0;
  }

  setComment(ip: string, comment: string): boolean {
    const own = this.#lines.filter((line) => line.ip === ip);
    const old = own.findLast((line) => line.comment !== '') ?? own[0];
    if (!old || old.comment === comment.trim()) return false;
    this.#replace(old, lineFor(ip, old.names, comment));
    return true;
  }

  /** With no names, the address is removed. */
  setNames(ip: string, names: readonly string[], comment: string | null): void {
    const [first, ...others] = this.#lines.filter((line) => line.ip === ip);
    for (const old of others) this.#replace(old, undefined);
    this.#replace(first, names.length > 0 ? lineFor(ip, names, comment) : undefined);
  }

  async save(): Promise<void> {
    await this.#file.save(joinLines(this.#lines.map((line) => line.text)));
  }

  #replace(old: HostLine | undefined, line: HostLine | undefined): void {
    this.#lines.splice(old ? this.#lines.indexOf(old) : this.#lines.length, 1, ...(line ? [line] : []));
  }
}
