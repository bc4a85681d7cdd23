import { equal } from '../../../value/compare.js';
import { str } from '../../../value/repr.js';
import { Dict, Float, numberOf, sequenceOf, type Value } from '../../../value/value.js';
import { COMPARISONS, type Comparison, modulo } from '../python/operators.js';
import { iterableOf, Range } from '../python/sequences.js';
import { isLower, isUpper } from '../python/text-methods.js';
import { type Native, type NativeTable, native, pure } from '../runtime/native.js';
import { Markup, TemplateObject, textOf, Undefined } from '../runtime/objects.js';
import type { TemplateRun } from '../runtime/run.js';

const unary = (holds: (value: Value) => boolean): Native<unknown> => pure('value', holds);
const comparing = (operator: Comparison): Native<unknown> => pure('value other', COMPARISONS[operator]);

export const JINJA_TESTS: NativeTable<TemplateRun> = {
  boolean: unary((value) => typeof value === 'boolean'),
  callable: unary((value) => value instanceof TemplateObject && value.call !== undefined),
  defined: unary((value) => !(value instanceof Undefined)),
  divisibleby: pure('value num', (value, divisor) => equal(modulo(value, divisor), 0)),
  escaped: unary((value) => value instanceof Markup),
  even: unary((value) => equal(modulo(value, 2), 0)),
  false: unary((value) => value === false),
  filter: native('value', (run, name) => run.environment.filter.has(str(name))),
  float: unary((value) => value instanceof Float),
  in: pure('value seq', COMPARISONS.in),
  integer: unary((value) => typeof value === 'number' || typeof value === 'bigint'),
  iterable: unary((value) => iterableOf(value) !== undefined),
  lower: unary((value) => isLower(str(value))),
  mapping: unary((value) => value instanceof Dict),
  none: unary((value) => value === null),
  number: unary((value) => numberOf(value) !== undefined),
  odd: unary((value) => equal(modulo(value, 2), 1)),
  sameas: pure('value other', (value, other) => value === other),
  sequence: unary(isSequence),
  string: unary((value) => textOf(value) !== undefined),
  test: native('value', (run, name) => run.environment.test.has(str(name))),
  true: unary((value) => value === true),
  undefined: unary((value) => value instanceof Undefined),
  upper: unary((value) => isUpper(str(value))),
  '==': comparing('=='),
  eq: comparing('=='),
  equalto: comparing('=='),
  '!=': comparing('!='),
  ne: comparing('!='),
  '>': comparing('>'),
  gt: comparing('>'),
  greaterthan: comparing('>'),
  '>=': comparing('>='),
  ge: comparing('>='),
  '<': comparing('<'),
  lt: comparing('<'),
  lessthan: comparing('<'),
  '<=': comparing('<='),
  le: comparing('<='),
};

/** To Jinja, anything with a length and items is a sequence: a dict too. */
function isSequence(value: Value): boolean {
  if (value instanceof Undefined) return !value.strict;
  if (value instanceof Dict || value instanceof Range || value instanceof Uint8Array) return true;
  return (sequenceOf(value) ?? textOf(value)) !== undefined;
}
