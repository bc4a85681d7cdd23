import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { Param } from '../../plugin/params.js';
import { findSetting, settingSources } from '../../plugin/settings.js';
import { runTool, safe, textWithout } from '../../system/command/tool.js';
import { terminated } from '../../system/files/lines.js';
import { readTextFile, type TextFile } from '../../system/files/text-file.js';
import { which } from '../../system/which.js';
import { str } from '../../value/repr.js';

export const aliasParams = {
  name: textWithout('The alias', /^$|[\s:#\0]/, "be one word without ':' or '#'"),
  target: new Param('Where its mail goes: one text, or a list', 'list', (value) => {
    const target = safe.list(safe.line('')).coerce(value).join(', ').trim();
    if (target === '') throw new ArgumentError('can not be an empty string');
    return target;
  }),
};

interface Entry {
  /** A line, and the indented lines that continue it. */
  readonly text: string;
  readonly name?: string;
  readonly target?: string;
  readonly comment?: string;
}

function parseEntry(text: string): Entry {
  const [, name, rest = ''] = /^([^\s:#][^:#\n]*):(.*)$/s.exec(text) ?? [];
  if (name === undefined) return { text };
  const line = rest.trim().replace(/\n\s+/g, ' ');
  const hash = /^(?:[^"#]|"[^"]*"|(?<=\S)#)*/.exec(line)?.[0].length ?? 0;
  const target = line[hash] === '#' ? line.slice(0, hash).trimEnd() : line;
  return { text, name: name.trim(), target, comment: line.slice(target.length) };
}

/** The file that the `aliases.file` setting names. Only the entry that changes is rewritten. */
export class MailAliases {
  readonly #file: TextFile;
  readonly #entries: readonly Entry[];

  constructor(private readonly ctx: Context) {
    this.#file = readTextFile(str(findSetting(settingSources(ctx), 'aliases.file') ?? null));
    this.#entries = terminated(this.#file.text)
      .split(/(?<=\n)(?![ \t]+[^\s#])/)
      .map(parseEntry);
  }

  get targets(): Map<string, string> {
    return new Map(
      this.#entries.flatMap(({ name, target = '' }) => (name === undefined ? [] : [[name, target] as const])),
    );
  }

  /** An undefined `target` removes the alias. */
  async set(name: string, target: string | undefined): Promise<void> {
    if (this.targets.get(name) === target) return;
    const old = this.#entries.find((entry) => entry.name === name);
    const line = target === undefined ? '' : `${name}: ${target}${old?.comment ?? ''}\n`;
    const kept = this.#entries.map((entry) => (entry === old ? line : entry.name === name ? '' : entry.text));
    await this.#file.save(kept.join('') + (old ? '' : line));
    if (which('newaliases')) await runTool(this.ctx, ['newaliases']);
  }
}
