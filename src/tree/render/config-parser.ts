import { CommandError } from '../../core/errors.js';
import { type Args, p } from '../../plugin/params.js';
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';

/** The section whose options every other inherits. */
const DEFAULTS = 'DEFAULT';

export const sectionOptions = {
  defaults: p.dict('Options for the DEFAULT section, unless that has its own').optional(),
  strict: p.bool('Refuse a section or option that is there twice').default(true),
  allow_no_value: p.bool('Accept an option that has no value').default(false),
  delimiters: p.strings('What may stand between a name and its value. The first is written').default(['=', ':']),
  comment_prefixes: p.strings('What a line of comment starts with').default(['#', ';']),
  inline_comment_prefixes: p.strings('What a comment after a value starts with').default(null),
  interpolation: p.unsupported('`%` never has a meaning.'),
};

type Dialect = Args<typeof sectionOptions>;

/** Sections of options as Python's `configparser` writes them: names in lower case, and further lines indented. */
export function dumpSections(sections: Value, dialect: Dialect): string {
  if (!(sections instanceof Dict)) throw new CommandError('configparser can only serialize a mapping of sections');
  const ordered = [...withDefaults(sections, dialect)].sort(
    ([a], [b]) => Number(b === DEFAULTS) - Number(a === DEFAULTS),
  );
  return ordered
    .map(([section, options]) => `[${str(section)}]\n${dumpOptions(str(section), options, dialect)}\n`)
    .join('');
}

function withDefaults(sections: Dict, { defaults }: Dialect): Dict {
  if (!defaults?.size) return sections;
  const own = sections.get(DEFAULTS);
  const texts = new Dict(
    Array.from(defaults, ([name, value]) => [str(name).toLowerCase(), value === null ? null : str(value)]),
  );
  return new Dict(sections).set(DEFAULTS, texts.update(own instanceof Dict ? own : []));
}

function dumpOptions(section: string, options: Value, { allow_no_value, delimiters }: Dialect): string {
  if (!(options instanceof Dict)) throw new CommandError(`The section '${section}' must be a mapping of options`);
  const lines = new Map<string, string>();
  for (const [key, value] of options) {
    const name = str(key).toLowerCase();
    if (value === null && !allow_no_value)
      throw new CommandError(`The option '${name}' in the section '${section}' has no value`);
    const assigned = value === null ? '' : ` ${delimiters[0] ?? '='} ${str(value).replaceAll('\n', '\n\t')}`;
    lines.set(name, `${name}${assigned}\n`);
  }
  return [...lines.values()].join('');
}

/** Every value is text. `%(name)s` and the defaults are left as written, so that writing them back loses nothing. */
export function parseSections(text: string, file: string, dialect: Dialect): Dict {
  const sections = new Dict();
  let options: Dict | undefined;
  let last: { readonly name: string; readonly indent: number; text: string | null } | undefined;
  for (const [at, line] of text.split('\n').entries()) {
    const [content, indent] = [withoutComment(line, dialect).trim(), line.search(/\S/)];
    if (content === '' && indent !== -1) continue;
    const fault = (what: string): Error => new CommandError(`Line ${at + 1} of ${file} ${what}`);
    const repeated = (what: string): Error => fault(`repeats the ${what}. To keep only the last, set strict to False`);
    const header = /^\[(.+)\]/.exec(content)?.[1];
    const [name, value] = splitOption(content, dialect.delimiters);
    if (last && last.text !== null && (content === '' || indent > last.indent)) last.text += `\n${content}`;
    else if (header !== undefined) {
      const earlier = sections.get(header);
      if (earlier && dialect.strict && header !== DEFAULTS) throw repeated(`section '${header}'`);
      [options, last] = [earlier instanceof Dict ? earlier : new Dict(), undefined];
      sections.set(header, options);
    } else if (options && name !== '' && (value !== null || dialect.allow_no_value)) {
      if (options.has(name) && dialect.strict) throw repeated(`option '${name}'`);
      last = { name, indent, text: value };
    } else if (content !== '') throw fault('is neither a [section] nor an option within one');
    if (last) options?.set(last.name, last.text?.trimEnd() ?? null);
  }
  return withDefaults(sections, dialect);
}

function withoutComment(line: string, { comment_prefixes, inline_comment_prefixes }: Dialect): string {
  if (comment_prefixes.some((prefix) => line.trimStart().startsWith(prefix))) return '';
  const words = line.split(/(?<=\s)/);
  const start = words.findIndex((word) => inline_comment_prefixes.some((prefix) => word.startsWith(prefix)));
  return start === -1 ? line : words.slice(0, start).join('');
}

function splitOption(content: string, delimiters: readonly string[]): [name: string, value: string | null] {
  const [first] = delimiters
    .filter((one) => content.includes(one))
    .sort((a, b) => content.indexOf(a) - content.indexOf(b));
  if (first === undefined) return [content.toLowerCase(), null];
  const at = content.indexOf(first);
  return [content.slice(0, at).trim().toLowerCase(), content.slice(at + first.length).trim()];
}
