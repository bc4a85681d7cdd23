import { ArgumentError } from '../../core/errors.js';
import { str } from '../../value/repr.js';
import { type Dict, sequenceOf, type Value } from '../../value/value.js';
import { safe } from '../command/tool.js';

/** What a value must be, and the words for that in an error. */
export interface Check {
  readonly expected: string;
  readonly passes: (text: string) => boolean;
}

export function oneOf(...choices: string[]): Check {
  return { expected: choices.join('|'), passes: (text) => choices.includes(text) };
}

export function matching(expected: string, pattern: RegExp): Check {
  return { expected, passes: (text) => pattern.test(text) };
}

export const INTEGER = matching('integer', /^\d+$/);
export const MAC = matching('MAC address', /^[\da-f]{2}([:-][\da-f]{2}){5}$/i);
export const HOSTNAME = matching('server1.example.com', /^\w[\w.-]*$/);
const SWITCH = matching('yes|on|true|1|no|off|false|0', /^(yes|on|true|1|no|off|false|0)$/i);

/** The keywords of a network state. Each system takes its own, so those that nothing has asked for are kept count of. */
export class Settings {
  readonly #values: Map<string, Value>;
  readonly #unused: Set<string>;

  /** `subject` is the interface, if the settings are of one. */
  constructor(
    keywords: Dict,
    private readonly subject?: string,
  ) {
    this.#values = new Map(
      Array.from(keywords, ([key, value]) => [str(key), value] as const).filter(([, value]) => value !== null),
    );
    this.#unused = new Set(this.#values.keys());
  }

  get unused(): string[] {
    return [...this.#unused];
  }

  invalid(key: string, expected: string): ArgumentError {
    const lead = this.subject
      ? `Invalid option -- Interface: ${this.subject}, Option`
      : 'Invalid network setting -- Setting';
    return new ArgumentError(`${lead}: ${key}, Expected: [${expected}]`);
  }

  value(key: string): Value | undefined {
    this.#unused.delete(key);
    return this.#values.get(key);
  }

  /** One value is a list of one. No item can start another line of a file. */
  list(key: string, check?: Check): string[] | undefined {
    const value = this.value(key);
    if (value === undefined) return undefined;
    return (sequenceOf(value) ?? [value]).map((item) => {
      const text = this.#line(key, item);
      if (check && !check.passes(text)) throw this.invalid(key, check.expected);
      return text;
    });
  }

  /** A list is joined with spaces. With a check it must be one value, as the joined text would not pass. */
  text(key: string, check?: Check): string | undefined {
    const items = this.list(key, check);
    if (check && items && items.length !== 1) throw this.invalid(key, `one value: ${check.expected}`);
    return items?.join(' ');
  }

  words(key: string): string[] | undefined {
    return this.text(key)?.split(/\s+/).filter(Boolean);
  }

  required(key: string, check?: Check): string {
    const text = this.text(key, check);
    if (text === undefined) throw new ArgumentError(`${key} is a required setting for ${this.subject}`);
    return text;
  }

  isOn(key: string): boolean | undefined {
    const text = this.text(key, SWITCH);
    return text === undefined ? undefined : /^(yes|on|true|1)$/i.test(text);
  }

  /** A switch, in the words that the file uses for on and off. */
  spelt(key: string, on: string, off: string): string | undefined {
    const isOn = this.isOn(key);
    return isOn === undefined ? undefined : isOn ? on : off;
  }

  #line(key: string, item: Value): string {
    try {
      return safe.line('').coerce(item);
    } catch {
      throw this.invalid(key, 'one line of text');
    }
  }
}
