import { type Awaitable, andThen } from '../../../core/awaitable.js';
import { ArgumentError, ValueError } from '../../../core/errors.js';
import { equal } from '../../../value/compare.js';
import { truthy, type Value } from '../../../value/value.js';
import { iterate } from '../python/sequences.js';
import { LookupObject, Markup, NativeFunction } from '../runtime/objects.js';
import type { TemplateRun } from '../runtime/run.js';
import type { Execute, LoopExit, Scope } from '../runtime/scope.js';
import { until } from '../runtime/waiting.js';
import type { ForStatement } from '../syntax/ast.js';
import { assign } from './assignment.js';
import { withValue } from './expressions.js';

const END = Symbol('end');
type Next = Value | typeof END;

const MEMBERS = 'index index0 revindex revindex0 first last length depth depth0 previtem nextitem cycle changed';

/** The `loop` variable. It reads ahead only when asked, as a loop's condition can depend on what its body does. */
class Loop extends LookupObject {
  readonly typeName = 'LoopContext';
  #index = -1;
  #current: Next = END;
  #previous: Next = END;
  #lastSeen: Value | undefined;
  /** Items that were read ahead, of which the first `#taken` have had their turn. */
  readonly #ahead: Next[] = [];
  #taken = 0;

  constructor(
    private readonly pull: () => Awaitable<Next>,
    private readonly depth: number,
    private readonly recurse: ((items: Value) => Awaitable<Value>) | undefined,
  ) {
    super();
  }

  next(): Awaitable<Next> {
    return this.#taken < this.#ahead.length ? (this.#ahead[this.#taken++] as Next) : this.pull();
  }

  begin(item: Value): void {
    this.#index++;
    this.#previous = this.#current;
    this.#current = item;
  }

  lookup(name: string, run: TemplateRun): Awaitable<Value | undefined> {
    switch (name) {
      case 'last':
        return andThen(this.#peek(), (next) => next === END);
      case 'nextitem':
        return andThen(this.#peek(), (next) => (next === END ? run.undefined(() => 'there is no next item') : next));
      case 'previtem':
        return this.#previous === END ? run.undefined(() => 'there is no previous item') : this.#previous;
      case 'length':
        return andThen(this.#remaining(), (count) => this.#index + 1 + count);
      case 'revindex':
        return andThen(this.#remaining(), (count) => count + 1);
      case 'revindex0':
        return this.#remaining();
      default:
        return this.attribute(name);
    }
  }

  override attribute(name: string): Value | undefined {
    if (name === 'index') return this.#index + 1;
    if (name === 'index0') return this.#index;
    if (name === 'first') return this.#index === 0;
    if (name === 'depth') return this.depth + 1;
    if (name === 'depth0') return this.depth;
    if (name === 'cycle') return new NativeFunction(name, (_, args) => this.#cycle(args));
    return name === 'changed' ? new NativeFunction(name, (_, args) => this.#changed([...args])) : undefined;
  }

  override attributeNames(): Iterable<string> {
    return MEMBERS.split(' ');
  }

  override call(_run: TemplateRun, [items, ...surplus]: readonly Value[]): Awaitable<Value> {
    if (!this.recurse) throw new ValueError("The loop must have the 'recursive' marker to be called recursively.");
    if (items === undefined || surplus.length > 0) throw new ArgumentError('takes exactly one argument');
    return this.recurse(items);
  }

  #cycle(choices: readonly Value[]): Value {
    if (choices.length === 0) throw new ValueError('no items for cycling given');
    return choices[this.#index % choices.length] ?? null;
  }

  #changed(values: Value[]): boolean {
    const changed = this.#lastSeen === undefined || !equal(this.#lastSeen, values);
    this.#lastSeen = values;
    return changed;
  }

  #readAhead(): Awaitable<Next> {
    return andThen(this.pull(), (next) => {
      this.#ahead.push(next);
      return next;
    });
  }

  #peek(): Awaitable<Next> {
    return this.#taken < this.#ahead.length ? (this.#ahead[this.#taken] as Next) : this.#readAhead();
  }

  #remaining(): Awaitable<number> {
    return until(() => {
      if (this.#ahead.at(-1) !== END) return andThen(this.#readAhead(), () => undefined);
      return Math.max(0, this.#ahead.length - this.#taken - 1);
    });
  }
}

export function compileFor(node: ForStatement, body: Execute, otherwise: Execute): Execute {
  const { target, condition, site } = node;
  const accepts = condition && withValue(condition, condition.site, (value) => truthy(value));

  const bound = (item: Value, scope: Scope): Scope => {
    const inner = scope.inner();
    scope.run.at = site;
    assign(target, item, inner);
    return inner;
  };

  const source = (items: Value, scope: Scope): (() => Awaitable<Next>) => {
    const iterator = iterate(items)[Symbol.iterator]();
    const take = (): Next => {
      const { done, value } = iterator.next();
      return done ? END : value;
    };
    const pull = (): Awaitable<Next> => {
      scope.run.at = node.items.site;
      return scope.run.step()?.then(take) ?? take();
    };
    if (!accepts) return pull;
    const keepIfTrue = (item: Next): Awaitable<Next | undefined> =>
      item === END ? END : andThen(accepts(bound(item, scope)), (accepted) => (accepted ? item : undefined));
    return () => until<Next>(() => andThen(pull(), keepIfTrue));
  };

  const runLoop = (items: Value, scope: Scope, depth: number): Awaitable<LoopExit> => {
    const { run } = scope;
    const recurse = (inner: Value): Awaitable<Value> =>
      andThen(
        run.enter(() => run.capture(() => runLoop(inner, scope, depth + 1))),
        ({ text }) => (scope.autoescape ? new Markup(text) : text),
      );
    const loop = new Loop(source(items, scope), depth, node.recursive ? recurse : undefined);
    // Jinja runs `else` unless some turn reached the end of the body, so `break` and `continue` can lead to it.
    let completedTurn = false;
    const endsLoop = (flow: LoopExit): true | undefined => {
      completedTurn ||= flow === undefined;
      return flow === 'break' || undefined;
    };
    const turn = (item: Next): Awaitable<true | undefined> => {
      if (item === END) return true;
      loop.begin(item);
      const inner = bound(item, scope);
      inner.set('loop', loop);
      return andThen(body(inner), endsLoop);
    };
    return andThen(
      until(() => andThen(loop.next(), turn)),
      () => (completedTurn ? undefined : otherwise(scope.inner())),
    );
  };

  return withValue(node.items, node.items.site, (items, scope) => runLoop(items, scope, 0));
}
