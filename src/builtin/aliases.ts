import { ArgumentError } from '../core/errors.js';
import type { Context } from '../plugin/context.js';
import { defineFunction, type FunctionTable } from '../plugin/function.js';
import { Param } from '../plugin/params.js';
import { perform } from '../plugin/perform.js';
import { findSetting, settingSources } from '../plugin/settings.js';
import { defineState, pending, type StateTable, settled, succeeded } from '../plugin/state.js';
import { runTool, safe, textWithout } from '../system/command/tool.js';
import { terminated } from '../system/files/lines.js';
import { readTextFile, type TextFile } from '../system/files/text-file.js';
import { which } from '../system/which.js';
import { str } from '../value/repr.js';
import { Dict, dict, truthy } from '../value/value.js';

const alias = textWithout('The alias', /^$|[\s:#\0]/, "be one word without ':' or '#'");
const target = new Param('Where its mail goes: one text, or a list', 'list', (value) => {
  const joined = safe.list(safe.line('')).coerce(value).join(', ').trim();
  if (joined === '') throw new ArgumentError('can not be an empty string');
  return joined;
});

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
class MailAliases {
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

export const functions: FunctionTable = {
  list_aliases: defineFunction({
    summary: 'Give the target of every mail alias.',
    params: {},
    run: (_, ctx) => new Dict(new MailAliases(ctx).targets),
  }),
  get_target: defineFunction({
    summary: "Give a mail alias's target, or an empty text.",
    params: { alias },
    run: (a, ctx) => new MailAliases(ctx).targets.get(a.alias) ?? '',
  }),
  has_target: defineFunction({
    summary: 'Tell whether a mail alias has this target.',
    params: { alias, target },
    run: (a, ctx) => new MailAliases(ctx).targets.get(a.alias) === a.target,
  }),
  set_target: defineFunction({
    summary: 'Add or change a mail alias.',
    params: { alias, target },
    examples: ["salt '*' aliases.set_target root ops@example.com"],
    run: (a, ctx) => new MailAliases(ctx).set(a.alias, a.target).then(() => true),
  }),
  rm_alias: defineFunction({
    summary: 'Remove a mail alias.',
    params: { alias },
    run: (a, ctx) => new MailAliases(ctx).set(a.alias, undefined).then(() => true),
  }),
};

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a mail alias has this target.',
    params: { name: alias, target },
    plan: async ({ name, target }, ctx, { chunk }) => {
      const shown = str(chunk.get('target') ?? target);
      if (truthy(await ctx.call('aliases.has_target', [name, target]))) return settled(`Alias ${name} already present`);
      return pending(`Alias ${name} -> ${shown} is set to be added`, dict(), async () => {
        await perform(ctx, 'aliases.set_target', [name, target]);
        return succeeded(`Set email alias ${name} -> ${shown}`, dict({ alias: name }));
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a mail alias does not exist.',
    params: { name: alias },
    plan: async ({ name }, ctx) => {
      if (!truthy(await ctx.call('aliases.get_target', [name]))) return settled(`Alias ${name} already absent`);
      return pending(`Alias ${name} is set to be removed`, dict(), async () => {
        await perform(ctx, 'aliases.rm_alias', [name]);
        return succeeded(`Removed alias ${name}`, dict({ alias: name }));
      });
    },
  }),
};
