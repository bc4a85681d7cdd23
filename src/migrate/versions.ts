import { isExplained } from '../core/errors.js';
import { SALT_VERSION, SALT_VERSION_INFO } from '../core/version.js';
import { COMPARISONS } from '../languages/jinja/python/operators.js';
import type { Body, Expression, Statement } from '../languages/jinja/syntax/ast.js';
import { sequenceOf, Tuple, truthy, type Value } from '../value/value.js';
import { assignedIn, grainNamed, withBodies } from './syntax.js';

const VERSION_GRAINS: ReadonlyMap<string, Value> = new Map<string, Value>([
  ['saltversion', SALT_VERSION],
  ['saltversioninfo', [...SALT_VERSION_INFO]],
]);

/** Leaves out the branches that only another release of Salt would take. */
export function forThisVersion(body: Body): Body {
  return new VersionBranches(assignedIn(body)).choose(body);
}

class VersionBranches {
  readonly #variables = new Map<string, Value>();
  #readsVersion = false;

  constructor(private readonly assigned: readonly string[]) {}

  choose(body: Body): Body {
    return body.flatMap((statement): Statement | Body => {
      if (statement.type === 'set' && statement.target.type === 'name') {
        this.#remember(statement.target.name, this.#fromVersion(statement.value));
      }
      const verdict = statement.type === 'if' ? this.#fromVersion(statement.test) : undefined;
      if (statement.type !== 'if' || verdict === undefined) return withBodies(statement, (inner) => this.choose(inner));
      return this.choose(truthy(verdict) ? statement.body : statement.otherwise);
    });
  }

  #remember(name: string, value: Value | undefined): void {
    const isSetOnce = this.assigned.indexOf(name) === this.assigned.lastIndexOf(name);
    if (value !== undefined && isSetOnce) this.#variables.set(name, value);
  }

  /** A constant alone decides nothing, as it is often a switch that its author turns on and off. */
  #fromVersion(expression: Expression): Value | undefined {
    this.#readsVersion = false;
    try {
      const value = this.#evaluate(expression);
      return this.#readsVersion ? value : undefined;
    } catch (error) {
      if (!isExplained(error)) throw error;
      return undefined;
    }
  }

  /** The result is undefined where it depends on anything but the version. */
  #evaluate(expression: Expression): Value | undefined {
    const version =
      expression.type === 'name' ? this.#variables.get(expression.name) : VERSION_GRAINS.get(grainNamed(expression));
    if (version !== undefined) {
      this.#readsVersion = true;
      return version;
    }
    switch (expression.type) {
      case 'constant':
        return expression.value;
      case 'list':
      case 'tuple': {
        const items = this.#all(expression.items);
        return items && expression.type === 'tuple' ? new Tuple(items) : items;
      }
      case 'item': {
        const [owner, index] = this.#all([expression.owner, expression.key]) ?? [];
        return typeof index === 'number' ? sequenceOf(owner)?.at(index) : undefined;
      }
      case 'compare': {
        const values = this.#all([expression.first, ...expression.links.map(({ operand }) => operand)]);
        return (
          values &&
          expression.links.every(({ operator }, at) =>
            COMPARISONS[operator](values[at] ?? null, values[at + 1] ?? null),
          )
        );
      }
      case 'not': {
        const operand = this.#evaluate(expression.operand);
        return operand === undefined ? undefined : !truthy(operand);
      }
      case 'and':
      case 'or': {
        const sides = [expression.left, expression.right].map((side) => this.#evaluate(side));
        // Only truth is known of such a value, so a side that is not a boolean leaves it open.
        const decisive = expression.type === 'or';
        if (sides.includes(decisive)) return decisive;
        return sides.every((side) => side === !decisive) ? !decisive : undefined;
      }
      case 'call': {
        const { callee, args } = expression;
        if (callee.type !== 'attribute' || callee.name !== 'startswith') return undefined;
        const [text, start] = this.#all([callee.owner, ...args.positional]) ?? [];
        return typeof text === 'string' && typeof start === 'string' ? text.startsWith(start) : undefined;
      }
      default:
        return undefined;
    }
  }

  #all(expressions: readonly Expression[]): Value[] | undefined {
    const values = expressions.map((expression) => this.#evaluate(expression));
    return values.every((value) => value !== undefined) ? values : undefined;
  }
}
