import type { AssignmentTarget, Body, CallArguments, Expression, Statement } from '../languages/jinja/syntax/ast.js';
import { spelling } from './sketch.js';

/** The name in `salt['cmd.run']` or `salt.cmd.run`. */
export function functionNamed(expression: Expression): string | undefined {
  if (expression.type === 'item' && isSalt(expression.owner)) return spelling(expression.key);
  if (expression.type !== 'attribute' || expression.owner.type !== 'attribute') return undefined;
  return isSalt(expression.owner.owner) ? `${expression.owner.name}.${expression.name}` : undefined;
}

export function isSalt(expression: Expression): boolean {
  return expression.type === 'name' && expression.name === 'salt';
}

/** The grain that is read in `grains.os`, `grains['os']`, `grains.get('os')` or `salt['grains.get']('os')`, or ''. */
export function grainNamed(expression: Expression): string {
  const isGrains = (owner: Expression): boolean => owner.type === 'name' && owner.name === 'grains';
  if (expression.type === 'attribute') return isGrains(expression.owner) ? expression.name : '';
  if (expression.type === 'item') return isGrains(expression.owner) ? spelling(expression.key) : '';
  if (expression.type !== 'call') return '';
  const [first] = expression.args.positional;
  const isGet = grainNamed(expression.callee) === 'get' || functionNamed(expression.callee) === 'grains.get';
  return first && isGet ? spelling(first) : '';
}

function present<T>(...items: readonly (T | undefined)[]): T[] {
  return items.filter((item) => item !== undefined);
}

function givenIn({ positional, named, spread, spreadNamed }: CallArguments): Expression[] {
  return [...positional, ...named.map(([, value]) => value), ...present(spread, spreadNamed)];
}

export function operandsOf(expression: Expression): readonly Expression[] {
  switch (expression.type) {
    case 'constant':
    case 'name':
      return [];
    case 'list':
    case 'tuple':
    case 'dict':
      return expression.items;
    case 'attribute':
      return [expression.owner];
    case 'item':
      return [expression.owner, expression.key];
    case 'slice':
      return [expression.owner, ...expression.bounds];
    case 'compare':
      return [expression.first, ...expression.links.map(({ operand }) => operand)];
    case 'choice':
      return present(expression.test, expression.yes, expression.no);
    case 'apply':
      return [expression.subject, ...givenIn(expression.application.args)];
    case 'call':
      return [expression.callee, ...givenIn(expression.args)];
    default:
      return 'operand' in expression ? [expression.operand] : [expression.left, expression.right];
  }
}

export function contentsOf(statement: Statement): [readonly Expression[], Body] {
  switch (statement.type) {
    case 'if':
      return [[statement.test], [...statement.body, ...statement.otherwise]];
    case 'for':
      return [present(statement.items, statement.condition), [...statement.body, ...statement.otherwise]];
    case 'capture':
      return [statement.filters.flatMap(({ args }) => givenIn(args)), statement.body];
    case 'with':
      return [statement.values, statement.body];
    case 'macro':
      return [present(...statement.macro.params.map(({ fallback }) => fallback)), statement.macro.body];
    case 'call':
      return [[statement.call], statement.caller.body];
    case 'import':
    case 'include':
      return [[statement.template], []];
    default:
      return ['value' in statement ? [statement.value] : [], 'body' in statement ? statement.body : []];
  }
}

export function withBodies(statement: Statement, change: (body: Body) => Body): Statement {
  if (statement.type === 'macro')
    return { ...statement, macro: { ...statement.macro, body: change(statement.macro.body) } };
  if (statement.type === 'call')
    return { ...statement, caller: { ...statement.caller, body: change(statement.caller.body) } };
  if ('otherwise' in statement)
    return { ...statement, body: change(statement.body), otherwise: change(statement.otherwise) };
  return 'body' in statement ? { ...statement, body: change(statement.body) } : statement;
}

function namesIn(target: AssignmentTarget | undefined): string[] {
  return target?.type === 'name' ? [target.name] : target?.type === 'unpack' ? target.targets.flatMap(namesIn) : [];
}

/** The variables that a statement sets, for its own body or for what follows it. */
export function assignedBy(statement: Statement): string[] {
  switch (statement.type) {
    case 'with':
      return statement.targets.flatMap(namesIn);
    case 'macro':
      return statement.macro.params.map(({ name }) => name);
    case 'call':
      return statement.caller.params.map(({ name }) => name);
    case 'import':
      return statement.bindings.map(({ alias }) => alias);
    default:
      return 'target' in statement ? namesIn(statement.target) : [];
  }
}

/** A variable is listed once for each time that it is set, at any depth. */
export function assignedIn(body: Body): string[] {
  return body.flatMap((statement) => [...assignedBy(statement), ...assignedIn(contentsOf(statement)[1])]);
}
