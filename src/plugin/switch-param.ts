import { truthy, type Value } from '../value/value.js';
import { Param } from './params.js';

/** Salt's reading of a switch: text is on only if it is `true` or a positive number. */
export function isOn(value: Value): boolean {
  return typeof value === 'string' ? value.toLowerCase() === 'true' || Number(value) > 0 : truthy(value);
}

/** A boolean that templates often pass as text, where `'False'` must not count as true. */
export function switchParam(doc: string): Param<boolean> {
  return new Param(doc, 'boolean', isOn);
}
