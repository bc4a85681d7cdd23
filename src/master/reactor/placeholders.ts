import { randomBytes } from 'node:crypto';
import { SaltError } from '../../core/errors.js';
import { equal } from '../../value/compare.js';
import { parseJson } from '../../value/json.js';
import { repr } from '../../value/repr.js';
import { Dict, sequenceOf, Tuple, type Value } from '../../value/value.js';

/** Text that could end a YAML scalar, or be read as something other than one. */
const YAML_SYNTAX = /[\p{Cc}\u2028\u2029"'\\,[\]{}#]|:(?: |$)|^[?:&*!|>%@` ]|^-(?:[- ]|$)|^<<$/u;
const LINE_BREAK = /[\n\r\x85\u2028\u2029]/;
const WIDEST_INDENT = 80;
/** Filters such as `yaml_encode` return text of this form. */
const QUOTED = /^"(?:[^"\\\n\r]|\\.)*"$|^'(?:[^'\n\r]|'')*'$/;

/**
 * Keeps an event's text from being read as YAML. Where a template prints such text, a harmless word is printed
 * instead, and the text is put back into the data that was parsed.
 */
export class Placeholders {
  readonly #suspect = new Set<string>();
  /** The event's lists and mappings. */
  readonly #collections: Value[] = [];
  /** The data of each JSON text that was replaced, by its placeholder. */
  readonly #documents = new Map<string, Value>();
  readonly #folded: readonly string[];
  readonly #hasLineBreaks: boolean;
  readonly #held: string[] = [];
  readonly #mark = `text${randomBytes(8).toString('hex')}n`;

  constructor(event: Value) {
    this.#collect(event);
    // Text within a list or mapping is escaped when that is joined to other text.
    const forms = new Set([...this.#suspect].flatMap((text) => [text, repr(text).slice(1, -1)]));
    this.#folded = Array.from(forms, (text) => text.toLowerCase());
    this.#hasLineBreaks = this.#folded.some((text) => LINE_BREAK.test(text));
  }

  /** Returns what the template prints for a value. */
  screen(value: Value): Value {
    if (typeof value !== 'string' || !this.#comesFromEvent(value)) return this.#screen(value);
    const document = this.#documentIn(value);
    if (document === undefined) return this.#hold(this.#unindented(value));
    // YAML reads the brackets as a list just where it would have read the JSON as data.
    const word = this.#hold(value);
    this.#documents.set(word, document);
    return `[${word}]`;
  }

  /** The sender chooses each value's type, and Python's way of quoting the text in a list is not YAML's. */
  #screen(value: Value): Value {
    if (typeof value === 'string') return this.#comesFromEvent(value) ? this.#hold(value) : value;
    if (value instanceof Uint8Array) return this.#hold(repr(value));
    if (value instanceof Tuple) return new Tuple(value.items.map((item) => this.#screen(item)));
    if (Array.isArray(value)) return value.map((item) => this.#screen(item));
    if (!(value instanceof Dict)) return value;
    return new Dict(Array.from(value, ([key, item]) => [this.#screen(key), this.#screen(item)]));
  }

  restore(value: Value): Value {
    if (this.#held.length === 0) return value;
    if (typeof value === 'string') return this.#reveal(value);
    const [only] = Array.isArray(value) && value.length === 1 ? value : [];
    const document = typeof only === 'string' ? this.#documents.get(only) : undefined;
    if (document !== undefined) return this.restore(document);
    if (!(value instanceof Dict)) return sequenceOf(value)?.map((item) => this.restore(item)) ?? value;
    return new Dict(
      Array.from(value, ([key, item]) => [typeof key === 'string' ? this.#reveal(key) : key, this.restore(item)]),
    );
  }

  #hold(text: string): string {
    return `${this.#mark}${this.#held.push(this.#reveal(text)) - 1}x`;
  }

  #reveal(text: string): string {
    const bare = text.replace(new RegExp(`\\[(${this.#mark}\\d+x)\\]`, 'g'), (all, word) =>
      this.#documents.has(word) ? word : all,
    );
    return bare.replace(new RegExp(`${this.#mark}(\\d+)x`, 'g'), (word, index) => this.#held[Number(index)] ?? word);
  }

  /**
   * Returns the list or mapping that `tojson` made this text of. JSON that the event brought as text stays text, unless
   * the event also holds it as data, as a webhook's does.
   */
  #documentIn(text: string): Value | undefined {
    if (!/^[[{]/.test(text)) return undefined;
    try {
      const document = parseJson(text, 'The text');
      const folded = text.toLowerCase();
      const brought = this.#folded.some(
        (suspect) => suspect.includes(folded) || (suspect.includes('"') && folded.includes(suspect)),
      );
      return !brought || this.#collections.some((own) => equal(own, document)) ? document : undefined;
    } catch (error) {
      if (error instanceof SaltError) return undefined;
      throw error;
    }
  }

  /** YAML never sees the lines, so it cannot take off what `indent` put before them. */
  #unindented(text: string): string {
    const widest = this.#suspect.has(text) ? 0 : Math.min(/\n( +)/.exec(text)?.[1]?.length ?? 0, WIDEST_INDENT);
    for (let width = widest; width > 0; width--) {
      const original = text.replaceAll(`\n${' '.repeat(width)}`, '\n');
      if (this.#suspect.has(original)) return original;
    }
    return text;
  }

  /** The event's text may have been cut, joined to other text or changed in case on the way. */
  #comesFromEvent(text: string): boolean {
    if (this.#suspect.has(text)) return true;
    if (!YAML_SYNTAX.test(text)) return false;
    const folded = text.toLowerCase();
    // The quotes are a filter's, unless the event brought them.
    if (QUOTED.test(text)) return this.#folded.some((suspect) => suspect.includes(folded));
    if (this.#hasLineBreaks && LINE_BREAK.test(text)) return true;
    // A mere separator is the template's own, as in `{{ ', ' if not loop.last }}`.
    if (/^[,:\s-]*$/.test(text)) return false;
    return this.#folded.some((suspect) => folded.includes(suspect) || suspect.includes(folded));
  }

  #collect(value: Value): void {
    if (typeof value === 'string' && YAML_SYNTAX.test(value)) this.#suspect.add(value);
    if (value instanceof Uint8Array) this.#suspect.add(repr(value));
    const parts = value instanceof Dict ? [...value.keys(), ...value.values()] : sequenceOf(value);
    if (parts) this.#collections.push(value);
    for (const part of parts ?? []) this.#collect(part);
  }
}
