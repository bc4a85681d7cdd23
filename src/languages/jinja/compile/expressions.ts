import { type Awaitable, andThen } from '../../../core/awaitable.js';
import { ArgumentError, ValueError } from '../../../core/errors.js';
import { didYouMean } from '../../../core/suggest.js';
import { str } from '../../../value/repr.js';
import { Dict, Tuple, truthy, typeName, type Value } from '../../../value/value.js';
import { attributeOf, call, itemOf, missingMember } from '../python/access.js';
import { BINARY_OPERATORS, COMPARISONS, negate, unaryPlus } from '../python/operators.js';
import { listOf, sliceOf } from '../python/sequences.js';
import { adviceOnVariable, advised } from '../runtime/advice.js';
import { escapeHtml, LookupObject, Markup, textOf, Undefined } from '../runtime/objects.js';
import type { TemplateRun } from '../runtime/run.js';
import type { Evaluate, Scope } from '../runtime/scope.js';
import type { Site } from '../runtime/site.js';
import { mapInTurn } from '../runtime/waiting.js';
import type { Application, CallArguments, CallExpression, ComparisonLink, Expression } from '../syntax/ast.js';

type ExpressionOf<Type extends Expression['type']> = Expression & { readonly type: Type };

/** The rest of an operation whose left side is known. */
type Continuation = (left: Value, scope: Scope) => Awaitable<Value>;

/** Turns an expression into a closure, which gives a promise only when something within it had to wait. */
export function compileExpression(node: Expression): Evaluate {
  const { site } = node;
  switch (node.type) {
    case 'constant':
      return () => node.value;
    case 'name':
      return compileName(node.name, site);
    case 'list':
      return compileAll(node.items);
    case 'tuple':
      return after(compileAll(node.items), site, (items) => new Tuple(items));
    case 'dict':
      return after(compileAll(node.items), site, pairUp);
    case 'attribute':
      return withValue(node.owner, site, (owner, { run }) => member(owner, node.name, attributeOf, run));
    case 'item':
      return withBoth(node.owner, node.key, site, (owner, key, { run }) => member(owner, key, itemOf, run));
    case 'slice':
      return after(compileAll([node.owner, ...node.bounds]), site, ([owner = null, ...bounds]) =>
        sliceOf(owner, bounds),
      );
    case 'not':
      return withValue(node.operand, site, (value) => !truthy(value));
    case 'negative':
      return withValue(node.operand, site, negate);
    case 'positive':
      return withValue(node.operand, site, unaryPlus);
    case 'and':
    case 'or': {
      const [right, decisive] = [compileExpression(node.right), node.type === 'or'];
      return withValue(node.left, site, (left, scope) => (truthy(left) === decisive ? left : right(scope)));
    }
    case 'binary':
      return withBoth(
        node.left,
        node.right,
        site,
        node.operator === '~' ? concatenate : BINARY_OPERATORS[node.operator],
      );
    case 'compare':
      return withValue(node.first, site, compileComparisons(node.links));
    case 'choice':
      return compileChoice(node);
    case 'apply':
      return withValue(node.subject, site, compileApplication(node.application));
    case 'call':
      return compileCall(node);
  }
}

/** Evaluates `first`, moves the render's position to `site`, and carries on with `next`. */
function after<T, U>(
  first: (scope: Scope) => Awaitable<T>,
  site: Site,
  next: (value: T, scope: Scope) => Awaitable<U>,
): (scope: Scope) => Awaitable<U> {
  const proceed = (value: T, scope: Scope): Awaitable<U> => {
    scope.run.at = site;
    return next(value, scope);
  };
  return (scope) => {
    const value = first(scope);
    return value instanceof Promise ? value.then((ready) => proceed(ready, scope)) : proceed(value, scope);
  };
}

export function withValue<U>(
  node: Expression,
  site: Site,
  next: (value: Value, scope: Scope) => Awaitable<U>,
): (scope: Scope) => Awaitable<U> {
  return after(compileExpression(node), site, next);
}

function withBoth(
  left: Expression,
  right: Expression,
  site: Site,
  combine: (left: Value, right: Value, scope: Scope) => Awaitable<Value>,
): Evaluate {
  return withValue(left, site, withOperand(compileExpression(right), site, combine));
}

function withOperand<Right>(
  evaluate: (scope: Scope) => Awaitable<Right>,
  site: Site,
  combine: (left: Value, right: Right, scope: Scope) => Awaitable<Value>,
): Continuation {
  const proceed = (a: Value, b: Right, scope: Scope): Awaitable<Value> => {
    scope.run.at = site;
    return combine(a, b, scope);
  };
  return (a, scope) => {
    const b = evaluate(scope);
    return b instanceof Promise ? b.then((ready) => proceed(a, ready, scope)) : proceed(a, b, scope);
  };
}

export function compileAll(nodes: readonly Expression[]): (scope: Scope) => Awaitable<Value[]> {
  const items = nodes.map(compileExpression);
  return (scope) => mapInTurn(items, (item) => item(scope));
}

function compileName(name: string, site: Site): Evaluate {
  return (scope) => {
    const value = scope.get(name);
    if (value !== undefined) return value;
    scope.run.at = site;
    return scope.run.undefined(() =>
      advised(`'${name}' is undefined`, adviceOnVariable(name) || didYouMean(name, scope.snapshot().keys())),
    );
  };
}

function pairUp(items: readonly Value[]): Dict {
  const result = new Dict();
  for (let at = 0; at < items.length; at += 2) result.set(items[at] ?? null, items[at + 1] ?? null);
  return result;
}

function member<Key extends Value>(
  owner: Value,
  key: Key,
  read: (owner: Value, key: Key) => Value | undefined,
  run: TemplateRun,
): Awaitable<Value> {
  if (owner instanceof LookupObject) {
    return andThen(owner.lookup(str(key), run), (found) =>
      found === undefined ? missingMember(owner, key, run) : found,
    );
  }
  const found = read(owner, key);
  return found === undefined ? missingMember(owner, key, run) : found;
}

function concatenate(left: Value, right: Value, scope: Scope): Value {
  if (scope.autoescape && (left instanceof Markup || right instanceof Markup)) {
    return new Markup(escapeHtml(left) + escapeHtml(right));
  }
  return BINARY_OPERATORS['~'](left, right);
}

/** `a < b < c` evaluates `b` once, and `c` only if it is needed. */
function compileComparisons([link, ...others]: readonly ComparisonLink[]): Continuation {
  if (!link) return () => true;
  const { operator, operand, site } = link;
  const [holds, rest] = [COMPARISONS[operator], compileComparisons(others)];
  return withOperand(compileExpression(operand), site, (left, right, scope) => {
    if (!(right instanceof LookupObject && operator.endsWith('in'))) return holds(left, right) && rest(right, scope);
    return andThen(right.lookup(str(left), scope.run), (found) => {
      const present = found !== undefined && !(found instanceof Undefined);
      return present === (operator === 'in') && rest(right, scope);
    });
  });
}

function compileChoice({ test, yes, no, site }: ExpressionOf<'choice'>): Evaluate {
  const explain = (): string => 'the inline if-expression evaluated to false and no else section was defined';
  const whenTrue = compileExpression(yes);
  const whenFalse: Evaluate = no ? compileExpression(no) : () => new Undefined(explain, site, false);
  return withValue(test, site, (value, scope) => (truthy(value) ? whenTrue(scope) : whenFalse(scope)));
}

type Invoke = (subject: Value, args: Value[], kwargs: Dict | undefined, scope: Scope) => Awaitable<Value>;

/** Evaluates a call's arguments, then hands them to `invoke`. */
function withArguments(
  { positional, named, spread, spreadNamed }: CallArguments,
  site: Site,
  invoke: Invoke,
): Continuation {
  const spreads = [spread, spreadNamed].filter((node) => node !== undefined);
  const evaluate = compileAll([...positional, ...named.map(([, node]) => node), ...spreads]);
  const isSimple = named.length + spreads.length === 0;
  return withOperand(evaluate, site, (subject, values, scope) => {
    if (isSimple) return invoke(subject, values, undefined, scope);
    const kwargs = new Dict(named.map(([name], at) => [name, values[positional.length + at] ?? null]));
    if (spreadNamed) addNamed(kwargs, values.pop() ?? null);
    const args = values.slice(0, positional.length).concat(spread ? listOf(values.pop() ?? null) : []);
    return invoke(subject, args, kwargs.size > 0 ? kwargs : undefined, scope);
  });
}

function addNamed(kwargs: Dict, more: Value): void {
  if (more instanceof Undefined) more.fail();
  if (!(more instanceof Dict)) throw new ValueError(`argument after ** must be a mapping, not ${typeName(more)}`);
  for (const [key, value] of more) {
    const name = textOf(key);
    if (name === undefined) throw new ValueError('keywords must be strings');
    if (kwargs.has(name)) throw new ArgumentError(`got multiple values for keyword argument '${name}'`);
    kwargs.set(name, value);
  }
}

export function compileApplication({ kind, name, args, site }: Application): Continuation {
  return withArguments(args, site, (subject, values, kwargs, { run, autoescape }) => {
    const found = run.find(kind, name);
    run.autoescape = autoescape;
    values.unshift(subject);
    return found instanceof Promise ? found.then((apply) => apply(run, values, kwargs)) : found(run, values, kwargs);
  });
}

/** `caller` makes the macro that a `{% call %}` block passes along. */
export function compileCall({ callee, args, site }: CallExpression, caller?: (scope: Scope) => Value): Evaluate {
  const finish = withArguments(args, site, (target, values, kwargs, scope) => {
    scope.run.callingScope = scope;
    return call(target, scope.run, values, caller ? (kwargs ?? new Dict()).set('caller', caller(scope)) : kwargs);
  });
  return withValue(callee, site, finish);
}
