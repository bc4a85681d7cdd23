import { linesOf, terminated } from '../files/lines.js';

/** One type, address and suite, in either of the formats of sources.list(5). */
export interface AptSource {
  readonly type: string;
  readonly uri: string;
  readonly dist: string;
  readonly comps: readonly string[];
  /** Options go by their one-line names, such as `arch` and `signed-by`, with commas between values. */
  readonly options: ReadonlyMap<string, string>;
  readonly disabled: boolean;
  readonly comment: string;
}

/** A source as found in a file. */
export interface PlacedSource extends AptSource {
  /** The file's text with this source changed or, given nothing, left out. All else stays. */
  rewrite(replacement?: AptSource): string;
}

const ONE_LINE =
  /^\s*(#\s*)?(deb|deb-src)\s+(?:\[([^\]#]*)\]\s*)?([a-z][\w+.-]*:(?:\[[^\]]*\]|[^\s#[])+)\s+([^\s#]+)([^#\n]*)(?:#(.*))?\s*$/i;

/** The options whose deb822 field is not just their name. */
const FIELD_NAMES: ReadonlyMap<string, string> = new Map([
  ['arch', 'Architectures'],
  ['lang', 'Languages'],
  ['target', 'Targets'],
  ['pdiffs', 'PDiffs'],
]);

const STRUCTURE = ['types', 'uris', 'suites', 'components', 'enabled'];

function wordsOf(text = ''): string[] {
  return text.split(/\s+/).filter(Boolean);
}

export function parseLine(line: string): AptSource | undefined {
  const [, hash, type, bracketed, uri = '', dist = '', comps, comment = ''] = ONE_LINE.exec(line) ?? [];
  if (type === undefined) return undefined;
  const options = wordsOf(bracketed).map((word): [string, string] => [
    word.replace(/=.*/, ''),
    word.replace(/^[^=]*=?/, ''),
  ]);
  return {
    type,
    uri,
    dist,
    comps: wordsOf(comps),
    options: new Map(options),
    disabled: hash !== undefined,
    comment: comment.trim(),
  };
}

export function formatLine({ type, uri, dist, comps, options, disabled, comment }: AptSource): string {
  const bracketed = Array.from(options, ([key, value]) => `${key}=${value}`).join(' ');
  const words = [disabled && '#', type, bracketed && `[${bracketed}]`, uri, dist, ...comps, comment && `#${comment}`];
  return words.filter(Boolean).join(' ');
}

function fieldName(option: string): string {
  const [, base = '', sign = ''] = /^(.*?)([+-]?)$/.exec(option) ?? [];
  const name = FIELD_NAMES.get(base) ?? base.replace(/\b[a-z]/g, (letter) => letter.toUpperCase());
  return sign ? `${name}-${sign === '+' ? 'Add' : 'Remove'}` : name;
}

function optionName(field: string): string {
  const [, base = '', suffix] = /^(.*?)(-add|-remove)?$/.exec(field) ?? [];
  const name = [...FIELD_NAMES].find(([, long]) => long.toLowerCase() === base)?.[0] ?? base;
  return suffix ? name + (suffix === '-add' ? '+' : '-') : name;
}

/** A field with its continuation lines, and the comments among them. */
const FIELD = /^([^\s#:]+):(.*(?:(?:\n#.*)*\n[ \t].*)*)\n?/gm;

function fieldsOf(stanza: string): Map<string, string> {
  const fields = [...stanza.matchAll(FIELD)];
  return new Map(fields.map(([, name = '', value = '']) => [name.toLowerCase(), value.replace(/\n#.*/g, '').trim()]));
}

/** An empty value removes the field. */
function withField(stanza: string, name: string, value: string): string {
  const line = value === '' ? '' : `${name}: ${value}\n`;
  if (!fieldsOf(stanza).has(name.toLowerCase())) return terminated(stanza) + line;
  return stanza.replace(FIELD, (whole, found: string) => (found.toLowerCase() === name.toLowerCase() ? line : whole));
}

function stanzaFields({ type, uri, dist, comps, options, disabled }: AptSource): Map<string, string> {
  return new Map([
    ['Types', type],
    ['URIs', uri],
    ['Suites', dist],
    ['Components', comps.join(' ')],
    ...Array.from(options, ([key, value]): [string, string] => [fieldName(key), value.replaceAll(',', ' ')]),
    ['Enabled', disabled ? 'no' : ''],
  ]);
}

/** Changes only the fields that differ between the two sources. */
function editStanza(stanza: string, from: AptSource | undefined, to: AptSource): string {
  const [old, wanted] = [from ? stanzaFields(from) : new Map<string, string>(), stanzaFields(to)];
  return [...new Set([...wanted.keys(), ...old.keys()])]
    .filter((name) => old.get(name) !== wanted.get(name))
    .reduce((text, name) => withField(text, name, wanted.get(name) ?? ''), stanza);
}

/** A stanza stands for every combination of its types, addresses and suites. This takes one combination out. */
function splitStanza(stanza: string, { type, uri, dist }: AptSource): { rest: string[]; own: string } {
  const rest: string[] = [];
  let own = stanza;
  for (const [name, value] of Object.entries({ Types: type, URIs: uri, Suites: dist })) {
    const others = wordsOf(fieldsOf(own).get(name.toLowerCase())).filter((each) => each !== value);
    if (others.length === 0) continue;
    rest.push(withField(own, name, others.join(' ')));
    own = withField(own.replace(/^#.*\n?/gm, ''), name, value);
  }
  return { rest, own };
}

function sourcesOfStanza(stanza: string): AptSource[] {
  const fields = fieldsOf(stanza);
  const others = [...fields].filter(([name]) => !STRUCTURE.includes(name) && !name.startsWith('x-'));
  const shared = {
    comps: wordsOf(fields.get('components')),
    options: new Map(others.map(([name, value]) => [optionName(name), wordsOf(value).join()])),
    disabled: /^(no|false|without|off|disable|0)$/i.test(fields.get('enabled') ?? ''),
    comment: '',
  };
  return wordsOf(fields.get('types')).flatMap((type) =>
    wordsOf(fields.get('uris')).flatMap((uri) =>
      wordsOf(fields.get('suites')).map((dist) => ({ type, uri, dist, ...shared })),
    ),
  );
}

function parseStanzas(text: string): PlacedSource[] {
  return [...text.matchAll(/(?:^.*\S.*(?:\n|$))+/gm)].flatMap(({ 0: stanza, index }) =>
    sourcesOfStanza(stanza).map((source) => ({
      ...source,
      rewrite(replacement?: AptSource): string {
        const { rest, own } = splitStanza(stanza, source);
        const stanzas = replacement ? [...rest, editStanza(own, source, replacement)] : rest;
        const after = text.slice(index + stanza.length);
        if (stanzas.length > 0) return text.slice(0, index) + stanzas.map(terminated).join('\n') + after;
        const comments = stanza.match(/^#.*\n/gm)?.join('') ?? '';
        return text.slice(0, index) + comments + (comments ? after : after.replace(/^\n/, ''));
      },
    })),
  );
}

function parseLines(text: string): PlacedSource[] {
  const lines = linesOf(text);
  return lines.flatMap((line, at) => {
    const source = parseLine(line);
    const rewrite = (replacement?: AptSource): string =>
      lines.with(at, replacement ? `${formatLine(replacement)}\n` : '').join('');
    return source ? [{ ...source, rewrite }] : [];
  });
}

export function isDeb822(path: string): boolean {
  return path.endsWith('.sources');
}

export function parseSources(path: string, text: string): PlacedSource[] {
  return isDeb822(path) ? parseStanzas(text) : parseLines(text);
}

export function withSourceAdded(path: string, text: string, source: AptSource): string {
  if (!isDeb822(path)) return `${terminated(text)}${formatLine(source)}\n`;
  const gap = text.trim() === '' || text.endsWith('\n\n') ? '' : '\n';
  return terminated(text) + gap + editStanza(source.comment && `# ${source.comment}\n`, undefined, source);
}
