import { ValueError } from '../../core/errors.js';
import { asBuffer } from '../../core/text.js';
import { compare } from '../../value/compare.js';
import { DateTime } from '../../value/datetime.js';
import { readPlainScalar } from '../../value/plain-scalar.js';
import { floatRepr } from '../../value/repr.js';
import { ValueSet } from '../../value/set.js';
import { Dict, Float, Opaque, OrderedDict, sequenceOf, Tuple, type Value } from '../../value/value.js';

const DEEPEST_NESTING = 500;

/** Salt reads a date as text, but its writer quotes one for the sake of other readers. */
const TIMESTAMP =
  /^\d{4}-(?:\d\d-\d\d|\d\d?-\d\d?(?:[Tt]|[ \t]+)\d\d?:\d\d:\d\d(?:\.\d*)?(?:[ \t]*(?:Z|[-+]\d\d?(?::\d\d)?))?)$/;

export interface ScalarNode {
  /** `word` is a number, boolean, date or null; `ambiguous` is text that would read as one of those. */
  readonly kind: 'text' | 'ambiguous' | 'word' | 'binary';
  readonly text: string;
}

export interface CollectionNode {
  readonly kind: 'list' | 'mapping' | 'set';
  /** A mapping's keys and values alternate. */
  readonly children: YamlNode[];
  /** A node has an anchor when the same object occurs more than once. */
  anchor?: string;
}

export type YamlNode = ScalarNode | CollectionNode;

export interface RepresentOptions {
  /** Whether each mapping's keys are sorted, where they can be compared. By default all but an OrderedDict's are. */
  readonly sortKeys?: boolean;
  /** Whether an object that occurs twice is written once, with an anchor, as it is by default. */
  readonly aliases?: boolean;
}

/** The nodes that stand for a value, in the order in which they are written. */
export function represent(root: Value, { sortKeys, aliases = true }: RepresentOptions): YamlNode {
  const seen = new Map<Value, CollectionNode>();
  let anchors = 0;

  function visit(value: Value, depth: number): YamlNode {
    const scalar = scalarNode(value);
    if (scalar) return scalar;
    if (value instanceof Opaque && !(value instanceof ValueSet)) return visit(value.plain(), depth);
    if (depth > DEEPEST_NESTING) throw new ValueError('The data contains itself or is nested too deeply for YAML.');
    const earlier = seen.get(value);
    if (earlier) {
      earlier.anchor ??= `id${String(++anchors).padStart(3, '0')}`;
      return earlier;
    }
    const items = sequenceOf(value);
    const node: CollectionNode = { kind: items ? 'list' : value instanceof Dict ? 'mapping' : 'set', children: [] };
    if (aliases && !(value instanceof Tuple && value.items.length === 0)) seen.set(value, node);
    for (const child of items ?? entriesOf(value, sortKeys).flat()) node.children.push(visit(child, depth + 1));
    return node;
  }

  return visit(root, 0);
}

function entriesOf(value: Value, sortKeys = !(value instanceof OrderedDict)): [Value, Value][] {
  const entries: [Value, Value][] = value instanceof Dict ? [...value] : [];
  if (value instanceof ValueSet) for (const member of value) entries.push([member, null]);
  try {
    return sortKeys ? entries.toSorted(([a], [b]) => compare(a, b)) : entries;
  } catch (error) {
    if (error instanceof ValueError) return entries;
    throw error;
  }
}

export function scalarNode(value: Value): ScalarNode | undefined {
  if (typeof value === 'string') {
    const ambiguous = readPlainScalar(value) !== value || value === '<<' || value === '=' || TIMESTAMP.test(value);
    return { kind: ambiguous ? 'ambiguous' : 'text', text: value };
  }
  if (typeof value !== 'object' || value === null) return { kind: 'word', text: String(value) };
  if (value instanceof Float) return { kind: 'word', text: floatText(value.n) };
  if (value instanceof DateTime) return { kind: 'word', text: value.str() };
  if (!(value instanceof Uint8Array)) return undefined;
  const digits = asBuffer(value).toString('base64');
  return { kind: 'binary', text: digits.replace(/.{1,76}/g, '$&\n') };
}

/** A YAML float needs a dot. */
function floatText(n: number): string {
  return floatRepr(n)
    .replace(/inf|nan/, '.$&')
    .replace(/^(-?\d+)e/, '$1.0e');
}
