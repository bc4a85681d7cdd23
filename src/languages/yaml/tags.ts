import { readFloat, readInteger, readPlainScalar } from '../../value/plain-scalar.js';
import { ValueSet } from '../../value/set.js';
import { Dict, Tuple, type Value } from '../../value/value.js';

/** A conversion gives undefined when the node does not fit its tag. */
type TagConversion = (node: string | Value[] | Dict) => Value | undefined;

function ofText(convert: (text: string) => Value | undefined): TagConversion {
  return (node) => (typeof node === 'string' ? convert(node) : undefined);
}

function asText(node: Value): string | undefined {
  return typeof node === 'string' ? node : undefined;
}

function readBoolean(text: string): boolean | undefined {
  const value = readPlainScalar(text.toLowerCase());
  return typeof value === 'boolean' ? value : undefined;
}

function readBase64(text: string): Uint8Array | undefined {
  const digits = text.replace(/[^A-Za-z\d+/]/g, '');
  return /[^\t-~]/.test(text) || digits.length % 4 === 1 ? undefined : Buffer.from(digits, 'base64');
}

function asPairs(node: Value): Tuple[] | undefined {
  if (!Array.isArray(node)) return undefined;
  const entries = node.flatMap((item) => (item instanceof Dict && item.size === 1 ? [...item] : []));
  return entries.length === node.length ? entries.map((entry) => new Tuple(entry)) : undefined;
}

const CONVERSIONS: ReadonlyMap<string, TagConversion> = new Map<string, TagConversion>([
  ['!', (node) => (typeof node === 'string' && node !== '' ? readPlainScalar(node) : node)],
  ['!!str', asText],
  ['!!python/unicode', asText],
  ['!!timestamp', asText],
  ['!!null', ofText(() => null)],
  ['!!bool', ofText(readBoolean)],
  ['!!int', ofText(readInteger)],
  ['!!float', ofText(readFloat)],
  ['!!binary', ofText(readBase64)],
  ['!!seq', (node) => (Array.isArray(node) ? node : undefined)],
  ['!!map', (node) => (node instanceof Dict ? node : undefined)],
  ['!!omap', (node) => (node instanceof Dict ? node : asPairs(node))],
  ['!!pairs', asPairs],
  ['!!set', (node) => (node instanceof Dict ? new ValueSet(node.keys()) : undefined)],
]);

/** What a tag, as written, does to its node, or undefined for a tag that Salt's safe loader does not know. */
export function conversionFor(tag: string): TagConversion | undefined {
  return CONVERSIONS.get(tag.replace(/^!<tag:yaml\.org,2002:(.*)>$/, '!!$1'));
}
