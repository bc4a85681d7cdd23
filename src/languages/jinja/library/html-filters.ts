import { isIPv4 } from 'node:net';
import { ValueError } from '../../../core/errors.js';
import { prettyPrint } from '../../../value/pprint.js';
import { repr, str } from '../../../value/repr.js';
import { split, splitLines } from '../../../value/strings.js';
import { joinText } from '../../../value/text-limit.js';
import { wrapText } from '../../../value/textwrap.js';
import { truthy, type Value } from '../../../value/value.js';
import { expectDict, expectInteger, expectText } from '../python/expect.js';
import { entriesOf, iterableOf, listOf } from '../python/sequences.js';
import { entryOf, type NativeTable, native, pure } from '../runtime/native.js';
import { escapeHtml, Markup, textOf, Undefined } from '../runtime/objects.js';
import type { TemplateRun } from '../runtime/run.js';

/** Jinja's filters for prose, HTML and URLs, which state trees seldom use. */
export const HTML_FILTERS: NativeTable<TemplateRun> = {
  pprint: pure('value', prettyPrint),
  striptags: pure('value', (value) => unescapeHtml(split(str(value).replace(/<!--.*?-->|<[^<>]*>/gs, '')).join(' '))),
  urlencode: pure('value', (value) => {
    if (textOf(value) !== undefined || !iterableOf(value)) return percentEncode(value).replaceAll('%2F', '/');
    return entriesOf(value)
      .map((pair) => pair.map(percentEncode).join('=').replaceAll('%20', '+'))
      .join('&');
  }),
  urlize: native(
    'value trim_url_limit? nofollow? target? rel? extra_schemes?',
    (run, value, limit = null, nofollow = false, target = null, rel = null, schemes = null) => {
      const relations = new Set([...split(str(rel ?? '')), 'noopener', ...(truthy(nofollow) ? ['nofollow'] : [])]);
      const style = {
        limit: limit === null ? Infinity : expectInteger(limit),
        attributes: ` rel="${escapeHtml([...relations].sort().join(' '))}"${truthy(target) ? ` target="${escapeHtml(target)}"` : ''}`,
        schemes: listOf(schemes ?? []).map(expectText),
      };
      const html = escapeHtml(value).replace(/\S+/g, (word) => linkWithin(word, style));
      return run.autoescape ? new Markup(html) : html;
    },
  ),
  wordwrap: pure(
    's width? break_long_words? wrapstring? break_on_hyphens?',
    (text, width = 79, longWords = true, separator = null, hyphens = true) => {
      const options = { breakLongWords: truthy(longWords), breakOnHyphens: truthy(hyphens) };
      const lineEnd = expectText(separator ?? '\n');
      const paragraphs = splitLines(expectText(text)).map((line) =>
        joinText(wrapText(line, expectInteger(width), options), lineEnd),
      );
      return joinText(paragraphs, lineEnd);
    },
  ),
  xmlattr: native('d autospace?', (run, mapping, autospace = true) => {
    const attributes = [...expectDict(mapping)].filter(([, value]) => value !== null && !(value instanceof Undefined));
    const text = attributes.map(([name, value]) => `${attributeName(name)}="${escapeHtml(value)}"`).join(' ');
    const spaced = text && truthy(autospace) ? ` ${text}` : text;
    return run.autoescape ? new Markup(spaced) : spaced;
  }),
};

function attributeName(name: Value): string {
  if (/[\s/>=]/.test(expectText(name))) throw new ValueError(`Invalid character in attribute name: ${repr(name)}`);
  return escapeHtml(name);
}

function percentEncode(value: Value): string {
  return Buffer.from(value instanceof Uint8Array ? value : str(value))
    .toString('latin1')
    .replace(/[^\w.~-]/g, (char) => `%${char.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`);
}

const NAMED_ENTITIES = { amp: '&', lt: '<', gt: '>', quot: '"', apos: "'", nbsp: '\xa0', copy: '©', reg: '®' };

function unescapeHtml(text: string): string {
  return text.replace(/&(?:#(\d{1,7}|x[\da-f]{1,6})|(\w+));/gi, (whole, digits?: string, name = '') => {
    if (digits === undefined) return entryOf(NAMED_ENTITIES, name) ?? whole;
    const code = Number(`0${digits}`);
    return String.fromCodePoint(code > 0 && code <= 0x10ffff ? code : 0xfffd);
  });
}

interface LinkStyle {
  readonly limit: number;
  readonly attributes: string;
  readonly schemes: readonly string[];
}

const LONGEST_LINK = 4096;

/** Brackets and punctuation around a word stay outside its link, unless they close a bracket within it. */
function linkWithin(word: string, style: LinkStyle): string {
  if (word.length > LONGEST_LINK) return word;
  let [, before = '', address = '', after = ''] = /^((?:\(|&lt;)*)(.*?)((?:[).,]|&gt;)*)$/s.exec(word) ?? [];
  while (address.split('(').length > address.split(')').length && after.includes(')')) {
    const end = after.indexOf(')') + 1;
    [address, after] = [address + after.slice(0, end), after.slice(end)];
  }
  return before + link(address, style) + after;
}

function link(address: string, { limit, attributes, schemes }: LinkStyle): string {
  if (isWebAddress(address)) {
    const shown = address.length > limit ? `${address.slice(0, limit)}...` : address;
    return `<a href="${/^https?:\/\//.test(address) ? '' : 'https://'}${address}"${attributes}>${shown}</a>`;
  }
  const mailbox = address.replace(/^mailto:/, '');
  if (/^(?!www\.)[^@:]+@\w[\w.-]*\.\w+$/.test(mailbox)) return `<a href="mailto:${mailbox}">${mailbox}</a>`;
  const hasScheme = schemes.some((scheme) => address !== scheme && address.startsWith(scheme));
  return hasScheme ? `<a href="${address}"${attributes}>${address}</a>` : address;
}

function isWebAddress(address: string): boolean {
  const [, scheme, host = ''] =
    /^(https?:\/\/)?(\[[\da-f:]+\]|[\w%.-]+)(?::\d{1,5})?(?:[/?#].*)?$/i.exec(address) ?? [];
  if (scheme && (isIPv4(host) || host.startsWith('['))) return true;
  if (scheme || /^www\./i.test(host)) return /^([\w%-]+\.)*([a-z]{2,63}|xn--[\w%]{2,59})$/i.test(host);
  return /^([\w%-]{2,63}\.)+(com|net|int|edu|gov|org|info|mil)$/i.test(host);
}
