import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import type { Parser } from './parser.js';

const LONGEST_INPUT = 100_000;
const DEEPEST_RULE = 9;
/** The parsers' limits on nesting lie between these counts. */
const REPEATS = [2, 3, 8, 40, 99, 140, 199, 260, 520, 5000, 30_000];

const ODD_TEXTS = [
  ...['\0', '\r', '\r\n', '\n', '\n\n', '\t', ' ', '\v', '\f', '\x1b', '\x1c', '\x7f', '\x85', '\xa0', '\xff'],
  ...['\ufeff', '\ufffe', '\u2028', '\ud800', '\udc80', '\udfff', '\u202e', 'e\u0301', 'é', 'ß', 'İ', 'ǅ', 'Ω', '日本'],
  ...['שלום', '٣', '²', '😀', '\u{10ffff}', '\\', '"', "'", '$&', '%', '#', '__proto__', 'constructor', 'toString'],
];
const ODD_NUMBERS = '0 -1 00 255 256 65536 2147483648 4294967296 9007199254740993 99999999999999999999 1e999 0.5'.split(
  ' ',
);

/** The same seed gives the same inputs: from the grammar, from its pieces in any order, and from damaged samples. */
export class Inputs {
  readonly #numbers: Iterator<number>;
  readonly #rules: ReadonlyMap<string, readonly string[]>;
  readonly #pieces: readonly string[];
  readonly #samples: readonly string[];
  readonly #damage: number;

  constructor({ grammar, samples, damage = 0.6 }: Parser, seed: number) {
    [this.#numbers] = fc.sample(fc.noBias(fc.infiniteStream(fc.nat(), { noHistory: true })), { seed, numRuns: 1 });
    this.#rules = new Map(Object.entries(grammar).map(([name, rule]) => [name, rule.split(/ ¦(?:\n +| )/)]));
    const choices = [...this.#rules.values()].flat();
    this.#pieces = [...new Set(choices.flatMap((choice) => choice.split(/<[a-z]+>/)))];
    this.#samples = samples?.() ?? [];
    this.#damage = damage;
  }

  next(): string {
    if (this.#below(100) >= this.#damage * 100) return this.#valid();
    const isSoup = this.#below(6) === 0;
    let input = isSoup ? Array.from({ length: this.#below(12) }, () => this.#piece()).join('') : this.#valid();
    for (let left = this.#pick([1, 1, 1, 2, 4]); left > 0; left--) {
      input = this.#damaged(input).slice(0, LONGEST_INPUT);
    }
    return input;
  }

  #below(limit: number): number {
    return this.#numbers.next().value % limit;
  }

  #pick<T>(items: readonly T[]): T {
    return items[this.#below(items.length)];
  }

  #piece(): string {
    return this.#pick(this.#below(3) === 0 ? ODD_TEXTS : this.#pieces);
  }

  #valid(): string {
    return this.#samples.length > 0 && this.#below(3) === 0 ? this.#pick(this.#samples) : this.#expand('<start>', 0);
  }

  #expand(text: string, depth: number): string {
    return text.replace(/<([a-z]+)>/g, (whole, name: string) => {
      if (name === 'odd') return this.#pick(ODD_TEXTS);
      const choices = this.#rules.get(name);
      return choices ? this.#expand(depth < DEEPEST_RULE ? this.#pick(choices) : choices[0], depth + 1) : whole;
    });
  }

  #repeated(text: string, count: number): string {
    return text.repeat(Math.min(count, LONGEST_INPUT / 2 / (text.length + 1)));
  }

  #damaged(input: string): string {
    const start = this.#below(input.length + 1);
    const end = start + this.#below(this.#pick([2, 4, 16, 64]));
    const [before, part, after] = [input.slice(0, start), input.slice(start, end), input.slice(end)];
    const count = this.#pick(REPEATS);
    return this.#pick([
      () => before + after,
      () => before,
      () => before + this.#piece() + after,
      () => before + this.#piece() + part + after,
      () => before + this.#pick(ODD_TEXTS) + part + after,
      () => before + String.fromCharCode(this.#below(256)) + input.slice(start + 1),
      () => before + this.#valid() + after,
      () => before + this.#valid().slice(start),
      () => before + part + after.replace(/\d+/, this.#pick(ODD_NUMBERS)),
      () => before + this.#repeated(this.#below(2) ? part : this.#piece(), count) + after,
      () => this.#nested(count),
      () => this.#pick([`\ufeff${input}`, input.replaceAll('\n', '\r\n'), input.replace('\n', '\r\n')]),
    ])();
  }

  /** Applies one of the grammar's recursive choices to itself many times. */
  #nested(count: number): string {
    const [name, choices] = this.#pick([...this.#rules]);
    const [opening, ...rest] = this.#pick(choices).split(`<${name}>`);
    if (rest.length === 0) return this.#valid();
    const [open, close] = [opening, rest.join(`<${name}>`)].map((side) => this.#expand(side, DEEPEST_RULE - 1));
    const levels = Math.min(count, LONGEST_INPUT / 2 / (open.length + close.length + 1));
    const nest = open.repeat(levels) + this.#expand(`<${name}>`, DEEPEST_RULE) + close.repeat(levels);
    const frames = this.#rules.get('start')?.filter((choice) => choice.includes(`<${name}>`)) ?? [];
    const [head = '', ...tail] = (frames.length > 0 ? this.#pick(frames) : '').split(`<${name}>`);
    return this.#expand(head, 1) + nest + this.#expand(tail.join(`<${name}>`), 1);
  }
}

export function fixture(path: string): Buffer {
  return readFileSync(new URL(`../../test/fixtures/${path}`, import.meta.url));
}

/** The rows of a table that was recorded from Python. */
export function recordedRows(name: string): string[][] {
  return fixture(`data/${name}.jsonl`)
    .toString()
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
}

/** The keys and texts in a JSON fixture that match a pattern. */
export function textsIn(path: string, pattern: RegExp): string[] {
  const texts = new Set<string>();
  JSON.parse(fixture(path).toString(), (key, value) => {
    for (const text of [key, value]) if (typeof text === 'string' && pattern.test(text)) texts.add(text);
    return value;
  });
  if (texts.size === 0) throw new Error(`${path} has no text that matches ${pattern}`);
  return [...texts];
}

/** Splits the input of a parser that takes two texts at its first line end. */
export function twoParts(input: string): [string, string] {
  const [first, ...rest] = input.split('\n');
  return [first, rest.join('\n')];
}
