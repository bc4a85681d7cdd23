import { randomBytes } from 'node:crypto';
import { Dict, sequenceOf, type Value } from '../../value/value.js';

/** Text that could end a YAML scalar, or be read as something other than one. */
const YAML_SYNTAX = /[\p{Cc}\u2028\u2029"'\\,[\]{}#]|:(?: |$)|^[?:&*!|>%@` ]|^-(?:[- ]|$)|^<<$/u;
const LINE_BREAK = /[\n\r\x85\u2028\u2029]/;
/** What filters such as `yaml_encode` give. */
const QUOTED = /^"(?:[^"\\\n\r]|\\.)*"$|^'(?:[^'\n\r]|'')*'$/;

/**
 * Keeps an event's text from being read as YAML. Where a template prints such text, a harmless word is printed
 * instead, and the text is put back into the data that was parsed.
 */
export class Shield {
  readonly #suspect = new Set<string>();
  readonly #folded: readonly string[];
  readonly #hasLineBreaks: boolean;
  readonly #held: string[] = [];
  readonly #mark = `text${randomBytes(8).toString('hex')}n`;

  constructor(event: Value) {
    this.#collect(event);
    this.#folded = Array.from(this.#suspect, (text) => text.toLowerCase());
    this.#hasLineBreaks = this.#folded.some((text) => LINE_BREAK.test(text));
  }

  print(text: string): string {
    return this.#comesFromEvent(text) ? `${this.#mark}${this.#held.push(this.#reveal(text)) - 1}x` : text;
  }

  restore(value: Value): Value {
    if (this.#held.length === 0) return value;
    if (typeof value === 'string') return this.#reveal(value);
    if (!(value instanceof Dict)) return sequenceOf(value)?.map((item) => this.restore(item)) ?? value;
    return new Dict(
      Array.from(value, ([key, item]) => [typeof key === 'string' ? this.#reveal(key) : key, this.restore(item)]),
    );
  }

  #reveal(text: string): string {
    return text.replace(new RegExp(`${this.#mark}(\\d+)x`, 'g'), (word, index) => this.#held[Number(index)] ?? word);
  }

  /** It may have been cut, joined to other text or changed in case on the way. */
  #comesFromEvent(text: string): boolean {
    if (this.#suspect.has(text)) return true;
    if (!YAML_SYNTAX.test(text) || QUOTED.test(text)) return false;
    if (this.#hasLineBreaks && LINE_BREAK.test(text)) return true;
    // Mere punctuation is the template's own, as in `{{ ', ' if not loop.last }}`.
    if (!/[\p{L}\p{N}]/u.test(text)) return false;
    const folded = text.toLowerCase();
    return this.#folded.some((suspect) => folded.includes(suspect) || suspect.includes(folded));
  }

  #collect(value: Value): void {
    if (typeof value === 'string' && YAML_SYNTAX.test(value)) this.#suspect.add(value);
    const parts = value instanceof Dict ? [...value.keys(), ...value.values()] : sequenceOf(value);
    for (const part of parts ?? []) this.#collect(part);
  }
}
