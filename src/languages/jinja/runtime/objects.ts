import type { Awaitable } from '../../../core/awaitable.js';
import { SaltError } from '../../../core/errors.js';
import { compareText } from '../../../value/compare.js';
import { repr, str } from '../../../value/repr.js';
import { Dict, Opaque, type Value } from '../../../value/value.js';
import { entryOf, type Native, type NativeTable } from './native.js';
import type { TemplateRun } from './run.js';
import type { Site } from './site.js';

/** A value that lives only in templates. These members are all that a template can do with it. */
export abstract class TemplateObject extends Opaque {
  attribute?(name: string): Value | undefined;
  /** The names to suggest when an attribute is not found. */
  attributeNames?(): Iterable<string>;
  item?(key: Value): Value | undefined;
  iterate?(): Iterable<Value>;
  length?(): number;
  call?(run: TemplateRun, args: readonly Value[], kwargs?: Dict): Awaitable<Value>;

  repr(): string {
    return `<${this.typeName}>`;
  }

  override truthy(): boolean {
    return this.length?.() !== 0;
  }
}

/** An object whose members may have to be waited for. `.name`, `['name']` and `in` all ask `lookup`. */
export abstract class LookupObject extends TemplateObject {
  abstract lookup(name: string, run: TemplateRun): Awaitable<Value | undefined>;
}

export class UndefinedError extends SaltError {
  override name = 'UndefinedError';

  constructor(
    message: string,
    readonly origin: Site,
  ) {
    super(message);
  }
}

/** What a failed lookup gives. A strict one is an error to use; a lenient one is empty and false. */
export class Undefined extends TemplateObject {
  readonly typeName = 'Undefined';

  constructor(
    private readonly explain: () => string,
    private readonly origin: Site,
    readonly strict: boolean,
  ) {
    super();
  }

  fail(): never {
    throw new UndefinedError(this.explain(), this.origin);
  }

  #ifLenient<T>(answer: T): T {
    return this.strict ? this.fail() : answer;
  }

  override repr(): string {
    return 'Undefined';
  }

  override str(): string {
    return this.#ifLenient('');
  }

  override plain(): Value {
    return this.#ifLenient(null);
  }

  override equals(other: Value): boolean {
    return this.#ifLenient(other instanceof Undefined);
  }

  override iterate(): Iterable<Value> {
    return this.#ifLenient([]);
  }

  override length(): number {
    return this.#ifLenient(0);
  }

  override compare(): never {
    return this.fail();
  }

  override attribute(): never {
    return this.fail();
  }

  override item(): never {
    return this.fail();
  }

  override call(): never {
    return this.fail();
  }
}

/** Text that is already safe as HTML. Plain text that is joined to it with `+` or `%` gets escaped. */
export class Markup extends TemplateObject {
  readonly typeName = 'Markup';

  constructor(readonly text: string) {
    super();
  }

  override repr(): string {
    return `Markup(${repr(this.text)})`;
  }

  override str(): string {
    return this.text;
  }

  override truthy(): boolean {
    return this.text !== '';
  }

  override equals(other: Value): boolean {
    return this.text === textOf(other);
  }

  override compare(other: Value): number | undefined {
    const text = textOf(other);
    return text === undefined ? undefined : compareText(this.text, text);
  }
}

/** The text of a string or of markup. */
export function textOf(value: Value | undefined): string | undefined {
  if (typeof value === 'string') return value;
  return value instanceof Markup ? value.text : undefined;
}

/** New text of the same kind as the value that it was made from. */
export function textLike(original: Value, text: string): string | Markup {
  return original instanceof Markup ? new Markup(text) : text;
}

const ENTITIES: Readonly<Record<string, string>> = {
  '&': '&amp;',
  '<': '&lt;',
  '>': '&gt;',
  "'": '&#39;',
  '"': '&#34;',
};

/** The value as HTML. Markup is left as it is. */
export function escapeHtml(value: Value): string {
  return value instanceof Markup ? value.text : str(value).replace(/[&<>'"]/g, (char) => ENTITIES[char] ?? char);
}

/** Python's generators: items are made on demand and can be read once. It is true even when it has none. */
export class LazyItems extends TemplateObject {
  readonly #iterator: Iterator<Value>;

  constructor(
    items: Iterable<Value>,
    readonly typeName: string = 'generator',
  ) {
    super();
    this.#iterator = items[Symbol.iterator]();
  }

  override iterate(): Iterable<Value> {
    // With no `return`, a reader that stops early leaves the rest for the next one.
    return { [Symbol.iterator]: () => ({ next: () => this.#iterator.next() }) };
  }

  override repr(): string {
    return `<${this.typeName} object>`;
  }

  override plain(): Value {
    return [...this.iterate()];
  }
}

export class NativeFunction extends TemplateObject {
  readonly typeName = 'function';

  constructor(
    private readonly name: string,
    private readonly body: Native<TemplateRun>,
    private readonly members: NativeTable<TemplateRun> = {},
  ) {
    super();
  }

  override attribute(name: string): Value | undefined {
    const member = entryOf(this.members, name);
    return member && new NativeFunction(name, member);
  }

  override call(run: TemplateRun, args: readonly Value[], kwargs?: Dict): Awaitable<Value> {
    return this.body(run, args, kwargs);
  }

  override repr(): string {
    return `<function ${this.name}>`;
  }
}

/** What `namespace()` gives: the one kind of object whose attributes `set` can assign. */
export class JinjaNamespace extends TemplateObject {
  readonly typeName = 'Namespace';

  constructor(readonly fields: Dict = new Dict()) {
    super();
  }

  override attribute(name: string): Value | undefined {
    return this.fields.get(name);
  }

  override attributeNames(): Iterable<string> {
    return Array.from(this.fields.keys(), str);
  }

  override repr(): string {
    return `<Namespace ${repr(this.fields)}>`;
  }
}
