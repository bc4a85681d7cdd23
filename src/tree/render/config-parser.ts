import { CommandError } from '../../core/errors.js';
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';

/** The section whose options every other inherits. */
const DEFAULTS = 'DEFAULT';

/** Sections of options as Python's `configparser` writes them: names in lower case, and further lines indented. */
export function dumpSections(sections: Value): string {
  if (!(sections instanceof Dict)) throw new CommandError('configparser can only serialize a mapping of sections');
  const ordered = [...sections].sort(([a], [b]) => Number(b === DEFAULTS) - Number(a === DEFAULTS));
  return ordered.map(([section, options]) => `[${str(section)}]\n${dumpOptions(str(section), options)}\n`).join('');
}

function dumpOptions(section: string, options: Value): string {
  if (!(options instanceof Dict)) throw new CommandError(`The section '${section}' must be a mapping of options`);
  const lines = new Map<string, string>();
  for (const [key, value] of options) {
    const name = str(key).toLowerCase();
    if (value === null) throw new CommandError(`The option '${name}' in the section '${section}' has no value`);
    lines.set(name, `${name} = ${str(value).replaceAll('\n', '\n\t')}\n`);
  }
  return [...lines.values()].join('');
}

/** Every value is text. `%(name)s` and the defaults are left as written, so that writing them back loses nothing. */
export function parseSections(text: string, file: string): Dict {
  const sections = new Dict();
  let options: Dict | undefined;
  let last: { readonly name: string; readonly indent: number; text: string } | undefined;
  for (const [at, line] of text.split('\n').entries()) {
    const [content, indent] = [line.trim(), line.search(/\S/)];
    if (/^[#;]/.test(content)) continue;
    const [header, split] = [/^\[(.+)\]/.exec(content)?.[1], content.search(/[=:]/)];
    if (last && (content === '' || indent > last.indent)) last.text += `\n${content}`;
    else if (header !== undefined) {
      const earlier = sections.get(header);
      [options, last] = [earlier instanceof Dict ? earlier : new Dict(), undefined];
      sections.set(header, options);
    } else if (options && split > 0) {
      last = { name: content.slice(0, split).trim().toLowerCase(), indent, text: content.slice(split + 1).trim() };
    } else if (content !== '') {
      throw new CommandError(`Line ${at + 1} of ${file} is neither a [section] nor an option within one`);
    }
    if (last) options?.set(last.name, last.text.trimEnd());
  }
  return sections;
}
