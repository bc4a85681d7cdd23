import {
  EVENT_ID,
  type Event,
  getScalarValue,
  type MappingEvent,
  SCALAR_STYLE,
  type ScalarEvent,
  type SequenceEvent,
} from 'js-yaml';
import { didYouMean } from '../../core/suggest.js';
import { aggregate, aggregated } from '../../value/aggregate.js';
import { readPlainScalar } from '../../value/plain-scalar.js';
import { str } from '../../value/repr.js';
import { ValueSet } from '../../value/set.js';
import { Dict, OrderedDict, type Value } from '../../value/value.js';
import { DEEPEST_NESTING, type EventCache, offsetOf, readEvents, TOO_DEEP } from './events.js';
import { YamlFault } from './fault.js';
import { conversionFor } from './tags.js';

/** How many values all of a document's aliases may stand for. Long text counts as several. */
const LARGEST_EXPANSION = 1_000_000;
const CHARACTERS_PER_VALUE = 64;

/** The offset of each item or key, for each list and mapping. */
export type Offsets = Map<Value[] | Dict, Dict>;

export interface BuildOptions {
  /** Whether each mapping is built as an OrderedDict. */
  readonly ordered?: boolean;
  /** Whether `!aggregate` and `!reset` are tags, and a key may be repeated. */
  readonly yamlex?: boolean;
  /** The builder records offsets in this map, if it is given. */
  readonly offsets?: Offsets;
  readonly cache?: EventCache;
}

/** Reads one document, or throws a YamlFault. */
export function buildDocument(text: string, { ordered, offsets, yamlex = false, cache }: BuildOptions = {}): Value {
  const events = cache ? cache.read(text) : readEvents(text);
  return new DocumentBuilder(text, events, ordered ? OrderedDict : Dict, offsets, yamlex).document();
}

type NodeEvent = ScalarEvent | SequenceEvent | MappingEvent;

interface Anchored {
  readonly value: Value;
  readonly weight: number;
  readonly height: number;
}

class DocumentBuilder {
  #next = 1;
  /** The size so far, with aliases expanded, and the part of it that they account for. */
  #weight = 0;
  #expansion = 0;
  /** The greatest depth reached within the innermost anchored node. */
  #deepest = 0;
  /** An anchor maps to undefined while its node is still being read. */
  readonly #anchors = new Map<string, Anchored | undefined>();

  constructor(
    private readonly text: string,
    private readonly events: readonly Event[],
    private readonly Mapping: typeof Dict,
    private readonly offsets: Offsets | undefined,
    private readonly yamlex: boolean,
  ) {}

  document(): Value {
    if (this.events.length === 0) return null;
    const value = this.#node(0);
    if (this.#next + 1 < this.events.length) {
      const from = this.#offset(this.#next);
      const marker = from + Math.max(0, this.text.slice(from).search(/^---/m));
      throw new YamlFault("Expected a single document, but this '---' starts another.", marker);
    }
    return value;
  }

  #node(depth: number, isKey = false): Value {
    const event = this.events[this.#next++];
    if (!event || event.type === EVENT_ID.DOCUMENT || event.type === EVENT_ID.POP) {
      throw this.#fault('Expected a value here.', this.#next - 1);
    }
    if (event.type === EVENT_ID.ALIAS) return this.#alias(event.anchorStart, event.anchorEnd, depth);
    if (event.anchorStart < 0) return this.#content(event, depth, isKey);
    return this.#anchor(event.anchorStart, event.anchorEnd, depth, () => this.#content(event, depth, isKey));
  }

  #anchor(start: number, end: number, depth: number, read: () => Value): Value {
    const name = this.text.slice(start, end);
    if (this.#anchors.has(name)) throw new YamlFault(`Found duplicate anchor '${name}'.`, start - 1);
    this.#anchors.set(name, undefined);
    const [weight, deepest] = [this.#weight, this.#deepest];
    this.#deepest = depth;
    const value = read();
    this.#anchors.set(name, { value, weight: this.#weight - weight, height: this.#deepest - depth });
    this.#deepest = Math.max(deepest, this.#deepest);
    return value;
  }

  #alias(start: number, end: number, depth: number): Value {
    const name = this.text.slice(start, end);
    const anchored = this.#anchors.get(name);
    if (!anchored) {
      const hint = didYouMean(name, this.#anchors.keys()) || ' Quote the value if it is text.';
      const reason = this.#anchors.has(name)
        ? `The alias '${name}' is inside the value that it stands for.`
        : `Found undefined alias '${name}'.${hint}`;
      throw new YamlFault(reason, start - 1);
    }
    this.#weight += anchored.weight;
    this.#expansion += anchored.weight;
    if (this.#expansion > LARGEST_EXPANSION) {
      throw new YamlFault(`The aliases expand to more than ${LARGEST_EXPANSION} values.`, start - 1);
    }
    this.#reach(depth + anchored.height);
    return anchored.value;
  }

  #content(event: NodeEvent, depth: number, isKey: boolean): Value {
    this.#weight++;
    if (event.type !== EVENT_ID.SCALAR) {
      this.#reach(depth + 1);
      return this.#tagged(event, event.type === EVENT_ID.MAPPING ? this.#mapping(depth + 1) : this.#list(depth + 1));
    }
    const text = scalarText(this.text, event);
    this.#weight += text.length / CHARACTERS_PER_VALUE;
    if (event.style !== SCALAR_STYLE.PLAIN || event.tagStart >= 0) return this.#tagged(event, text, isKey);
    if (text[0] === '*') return this.#alias(event.valueStart + 1, event.valueEnd, depth);
    // `&name: value` has an empty key.
    if (text[0] === '&') return this.#anchor(event.valueStart + 1, event.valueEnd, depth, () => null);
    if (text === '<<' || (text === '=' && !isKey)) {
      throw new YamlFault(`A bare ${text} has a special meaning. Quote it.`, event.valueStart);
    }
    const value = readPlainScalar(text);
    if (value === undefined) throw new YamlFault('This is not a valid number. Quote it.', event.valueStart);
    return value;
  }

  #tagged(event: NodeEvent, node: string | Value[] | Dict, isKey = false): Value {
    if (event.tagStart < 0) return node;
    const tag = this.text.slice(event.tagStart, event.tagEnd);
    if (this.yamlex && (tag === '!aggregate' || tag === '!reset')) {
      const value = typeof node === 'string' ? readPlainScalar(node) : node;
      if (value === undefined) throw new YamlFault('This is not a valid number.', event.tagStart);
      return tag === '!aggregate' && !isKey ? aggregated(value) : value;
    }
    const convert = conversionFor(tag);
    if (!convert) throw new YamlFault(`The tag '${tag}' is unknown. Quote the value if it is text.`, event.tagStart);
    const value = convert(node);
    if (value === undefined) throw new YamlFault(`This value does not fit the tag '${tag}'.`, event.tagStart);
    return value;
  }

  #list(depth: number): Value[] {
    const items: Value[] = [];
    const offsets = this.offsets && new Dict();
    while (!this.#takeEnd()) {
      offsets?.set(items.length, this.#offset(this.#next));
      items.push(this.#node(depth));
    }
    if (offsets) this.offsets?.set(items, offsets);
    return items;
  }

  #mapping(depth: number): Dict {
    const own = new this.Mapping();
    const offsets = this.offsets && new Dict();
    const merges: { readonly source: Value; readonly at: number }[] = [];
    while (!this.#takeEnd()) {
      const at = this.#next;
      if (this.#takeMergeKey()) {
        const sources = this.#node(depth);
        for (const source of Array.isArray(sources) ? sources.toReversed() : [sources]) merges.push({ source, at });
        continue;
      }
      const key = this.#key(depth);
      if (own.has(key) && !this.yamlex)
        throw this.#fault(`Found conflicting ID '${str(key)}': a key can appear only once.`, at);
      offsets?.set(key, this.#offset(at));
      const value = this.#node(depth);
      own.set(key, this.yamlex ? this.#aggregated(at, own.get(key) ?? mergedValue(merges, key), value) : value);
    }
    const mapping = merges.length === 0 ? own : this.#merged(merges, own);
    if (!offsets) return mapping;
    // A merged key is where its anchor has it.
    const inherited = merges.flatMap(({ source }) => [
      ...((source instanceof Dict && this.offsets?.get(source)) || []),
    ]);
    this.offsets?.set(mapping, inherited.length > 0 ? new Dict(inherited).update(offsets) : offsets);
    return mapping;
  }

  /** A tag on the key, whose event is at `keyAt`, says how its value meets the key's earlier one. */
  #aggregated(keyAt: number, earlier: Value | undefined, value: Value): Value {
    const event = this.events[keyAt];
    const tag = event?.type === EVENT_ID.SCALAR && this.text.slice(event.tagStart, event.tagEnd);
    return tag === '!reset' ? value : aggregate(earlier, tag === '!aggregate' ? aggregated(value) : value);
  }

  #key(depth: number): Value {
    const at = this.#next;
    const key = this.#node(depth, true);
    if (key instanceof Dict || Array.isArray(key) || key instanceof ValueSet) {
      const hint = key instanceof Dict ? ' Is this a {{ }} that Jinja did not render?' : '';
      throw this.#fault(`Found an unacceptable key: it must be a single value.${hint}`, at);
    }
    return key;
  }

  /** Merged keys come first, and Salt refuses one that two of the sources give. */
  #merged(merges: readonly { readonly source: Value; readonly at: number }[], own: Dict): Dict {
    const mapping = new this.Mapping();
    for (const { source, at } of merges) {
      if (!(source instanceof Dict)) throw this.#fault('Expected a mapping or a list of mappings to merge.', at);
      for (const [key, value] of source) {
        if (this.yamlex) mapping.set(key, aggregate(mapping.get(key), value));
        else if (mapping.has(key)) throw this.#fault(`Found conflicting ID '${str(key)}' in the merged mappings.`, at);
        else if (!own.has(key)) mapping.set(key, value);
      }
    }
    return mapping.update(own);
  }

  #takeMergeKey(): boolean {
    const event = this.events[this.#next];
    if (event?.type !== EVENT_ID.SCALAR || event.style !== SCALAR_STYLE.PLAIN || event.tagStart >= 0) return false;
    if (event.valueEnd - event.valueStart !== 2 || !this.text.startsWith('<<', event.valueStart)) return false;
    this.#next++;
    return true;
  }

  #takeEnd(): boolean {
    if (this.events[this.#next]?.type !== EVENT_ID.POP) return false;
    this.#next++;
    return true;
  }

  #reach(depth: number): void {
    if (depth > DEEPEST_NESTING) throw this.#fault(TOO_DEEP, this.#next - 1);
    if (depth > this.#deepest) this.#deepest = depth;
  }

  /** The offset of an event, or of the last one before it that has a place in the text. */
  #offset(index: number): number {
    for (let at = index; at > 0; at--) {
      const offset = offsetOf(this.events[at]);
      if (offset !== undefined) return offset;
    }
    return 0;
  }

  #fault(reason: string, index: number): YamlFault {
    return new YamlFault(reason, this.#offset(index));
  }
}

/** What the mappings that `<<` has named so far give a key. */
function mergedValue(merges: readonly { readonly source: Value }[], key: Value): Value | undefined {
  const values = merges.map(({ source }) => (source instanceof Dict ? source.get(key) : undefined));
  return values.reduce((earlier, later) => (later === undefined ? earlier : aggregate(earlier, later)), undefined);
}

function scalarText(source: string, event: ScalarEvent): string {
  const text = getScalarValue(source, event);
  // The parser saw the relaxed text, in which a scalar of several lines may be on one.
  if (event.fast) return /[\n\r]/.test(text) ? getScalarValue(source, { ...event, fast: false }) : text;
  // libyaml adds no line end to a block that ends the file without one.
  const isBlock = event.style === SCALAR_STYLE.LITERAL_BLOCK || event.style === SCALAR_STYLE.FOLDED_BLOCK;
  const unterminated = isBlock && event.valueEnd === source.length && !/[\n\r]/.test(source.slice(-1));
  return unterminated && text.endsWith('\n') ? text.slice(0, -1) : text;
}
