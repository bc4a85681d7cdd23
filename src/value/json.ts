import { ValueError } from '../core/errors.js';
import { placeAt, SourceError } from '../core/source-error.js';
import { compare } from './compare.js';
import { LONGEST_INTEGER } from './plain-scalar.js';
import { floatRepr } from './repr.js';
import { Dict, Float, integer, Opaque, sequenceOf, typeName, type Value } from './value.js';

const DEEPEST_NESTING = 500;

/**
 * Python's `json.loads`, which keeps key order, big integers and `1.0`, and reads `NaN` and `Infinity`. A fault is a
 * SourceError.
 */
export function parseJson(text: string, file = '<json>'): Value {
  return new JsonReader(text, file).document();
}

const CONSTANTS: readonly (readonly [string, Value])[] = [
  ['true', true],
  ['false', false],
  ['null', null],
  ['NaN', new Float(Number.NaN)],
  ['Infinity', new Float(Number.POSITIVE_INFINITY)],
  ['-Infinity', new Float(Number.NEGATIVE_INFINITY)],
];

/** Common mistakes: the text where the reader stopped, after a comma or else a space, and the advice for it. */
const COMMON_MISTAKES: readonly (readonly [RegExp, string])[] = [
  [/^,[\]}]/, 'JSON allows no comma before a closing bracket'],
  [/^.(\/[/*]|#)/, 'JSON has no comments'],
  [/^.('|True|False|None)/, "That is Python's spelling; in a template, use the filter 'json'"],
  [/^.$/, 'The text ends here'],
];

class JsonReader {
  #at: number;
  readonly #number = /-?(?:0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?/y;
  readonly #escape = /\\(?:["\\/bfnrt]|u[\da-fA-F]{4})/y;

  constructor(
    private readonly text: string,
    private readonly file: string,
  ) {
    this.#at = text.startsWith('\ufeff') ? 1 : 0;
  }

  document(): Value {
    const value = this.#value(0);
    if (this.#peek() !== undefined) throw this.#fault('Extra data');
    return value;
  }

  #value(depth: number): Value {
    const char = this.#peek();
    if (char === '"') return this.#string();
    if (char !== '{' && char !== '[') return this.#word();
    if (depth >= DEEPEST_NESTING) throw this.#fault(`The data is nested more than ${DEEPEST_NESTING} levels deep`);
    this.#at++;
    return char === '{' ? this.#object(depth + 1) : this.#array(depth + 1);
  }

  #object(depth: number): Dict {
    const entries = new Dict();
    if (this.#take('}')) return entries;
    do {
      if (this.#peek() !== '"') throw this.#unexpected('property name enclosed in double quotes');
      const key = this.#string();
      if (!this.#take(':')) throw this.#unexpected("':' delimiter");
      entries.set(key, this.#value(depth));
    } while (this.#take(','));
    if (!this.#take('}')) throw this.#unexpected("',' delimiter");
    return entries;
  }

  #array(depth: number): Value[] {
    const items: Value[] = [];
    if (this.#take(']')) return items;
    do items.push(this.#value(depth));
    while (this.#take(','));
    if (!this.#take(']')) throw this.#unexpected("',' delimiter");
    return items;
  }

  #string(): string {
    const { text } = this;
    const start = this.#at++;
    let escaped = false;
    for (let code = text.charCodeAt(this.#at); code !== 0x22; code = text.charCodeAt(this.#at)) {
      if (Number.isNaN(code)) throw this.#fault('Unterminated string', start);
      if (code < 0x20) throw this.#fault('Invalid control character');
      if (code !== 0x5c) this.#at++;
      else if (this.#read(this.#escape)) escaped = true;
      else throw this.#fault('Invalid \\escape');
    }
    this.#at++;
    return escaped ? JSON.parse(text.slice(start, this.#at)) : text.slice(start + 1, this.#at - 1);
  }

  #word(): Value {
    const start = this.#at;
    const [digits, fraction, exponent] = this.#read(this.#number) ?? [];
    if (digits !== undefined) {
      if (fraction || exponent) return new Float(Number(digits));
      if (digits.length > LONGEST_INTEGER) throw this.#fault(`The number has over ${LONGEST_INTEGER} digits`, start);
      return digits.length <= 15 ? Number(digits) || 0 : integer(BigInt(digits));
    }
    const constant = CONSTANTS.find(([name]) => this.text.startsWith(name, start));
    if (!constant) throw this.#unexpected('value');
    this.#at += constant[0].length;
    return constant[1];
  }

  #read(token: RegExp): RegExpExecArray | null {
    token.lastIndex = this.#at;
    const found = token.exec(this.text);
    if (found) this.#at = token.lastIndex;
    return found;
  }

  /** The next character that is not white space. */
  #peek(): string | undefined {
    let char = this.text[this.#at];
    while (char === ' ' || char === '\n' || char === '\r' || char === '\t') char = this.text[++this.#at];
    return char;
  }

  #take(char: string): boolean {
    if (this.#peek() !== char) return false;
    this.#at++;
    return true;
  }

  #unexpected(wanted: string): SourceError {
    const isAfterComma = this.text.slice(0, this.#at).trimEnd().endsWith(',');
    const around = `${isAfterComma ? ',' : ' '}${this.text.slice(this.#at, this.#at + 5)}`;
    const advice = COMMON_MISTAKES.find(([mistake]) => mistake.test(around))?.[1];
    return this.#fault(`Expecting ${wanted}${advice ? `. ${advice}` : ''}`);
  }

  #fault(reason: string, at = this.#at): SourceError {
    return new SourceError(`Invalid JSON: ${reason}.`, placeAt(this.file, this.text, at));
  }
}

/** The defaults are those of Python's `json.dumps`. */
export interface JsonOptions {
  /** Spaces, or the text, for each level. Without it everything is on one line. */
  readonly indent?: number | string | null;
  readonly sortKeys?: boolean;
  /** Whether everything outside ASCII is escaped, as it is by default. */
  readonly ensureAscii?: boolean;
  /** The text between items, and the text after a key. */
  readonly separators?: readonly [string, string];
  /** The text that stands for bytes, which are otherwise refused. */
  readonly bytesAs?: (bytes: Uint8Array) => string;
}

/** Python's `json.dumps`. A value that JSON cannot hold is a ValueError. */
export function dumpJson(value: Value, options: JsonOptions = {}): string {
  const { indent = null, sortKeys, ensureAscii = true, bytesAs } = options;
  const step = typeof indent === 'number' ? ' '.repeat(Math.max(0, indent)) : indent;
  const [comma, colon] = options.separators ?? [step === null ? ', ' : ',', ': '];
  const quote = ensureAscii ? quoteAscii : JSON.stringify;

  function write(item: Value, depth: number): string {
    if (typeof item === 'string') return quote(item);
    if (item instanceof Opaque) return write(item.plain(), depth);
    if (item instanceof Uint8Array && bytesAs) return quote(bytesAs(item));
    if (depth > DEEPEST_NESTING) throw new ValueError('The data contains itself or is nested too deeply for JSON.');
    if (item instanceof Dict) {
      const entries = sortKeys ? [...item].sort(([a], [b]) => compare(a, b)) : [...item];
      const members = entries.map(([key, member]) => quote(keyText(key, bytesAs)) + colon + write(member, depth + 1));
      return `{${layOut(members, depth)}}`;
    }
    const members = sequenceOf(item)?.map((member) => write(member, depth + 1));
    const text = members ? `[${layOut(members, depth)}]` : constantText(item);
    if (text === undefined) throw new ValueError(`Object of type ${typeName(item)} is not JSON serializable`);
    return text;
  }

  function layOut(members: readonly string[], depth: number): string {
    if (step === null || members.length === 0) return members.join(comma);
    const margin = `\n${step.repeat(depth)}`;
    return margin + step + members.join(comma + margin + step) + margin;
  }

  return write(value, 0);
}

function quoteAscii(text: string): string {
  return JSON.stringify(text).replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

function constantText(value: Value): string | undefined {
  if (value instanceof Float) return Number.isFinite(value.n) ? floatRepr(value.n) : String(value.n);
  return value === null || typeof value !== 'object' ? String(value) : undefined;
}

function keyText(key: Value, bytesAs: JsonOptions['bytesAs']): string {
  const plain = key instanceof Opaque ? key.plain() : key;
  const text = plain instanceof Uint8Array ? bytesAs?.(plain) : constantText(plain);
  if (text === undefined) throw new ValueError(`keys must be str, int, float, bool or None, not ${typeName(key)}`);
  return text;
}
