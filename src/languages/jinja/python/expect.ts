import { ValueError } from '../../../core/errors.js';
import { Dict, Float, numberOf, typeName, type Value } from '../../../value/value.js';
import { textOf, Undefined } from '../runtime/objects.js';

/** Throws `message`, unless one of the values is undefined, which is then the real fault. */
export function reject(message: string, ...values: readonly Value[]): never {
  for (const value of values) if (value instanceof Undefined) value.fail();
  throw new ValueError(message);
}

export function expectText(value: Value): string {
  return textOf(value) ?? reject(`expected a string, not '${typeName(value)}'`, value);
}

/** None stands for no text. */
export function optionalText(value: Value): string | undefined {
  return value === null ? undefined : expectText(value);
}

/** The whole number that an int or bool stands for. */
export function wholeOf(value: Value): number | bigint | undefined {
  return value instanceof Float ? undefined : numberOf(value);
}

/** Reads an argument that is an index, count or width. */
export function expectInteger(value: Value): number {
  return Number(wholeOf(value) ?? reject(`'${typeName(value)}' object cannot be interpreted as an integer`, value));
}

export function expectReal(value: Value): number {
  const n = numberOf(value) ?? reject(`must be real number, not ${typeName(value)}`, value);
  if (typeof n === 'bigint' && !Number.isFinite(Number(n))) reject('int too large to convert to float');
  return Number(n);
}

export function expectDict(value: Value): Dict {
  return value instanceof Dict ? value : reject(`expected a mapping, not '${typeName(value)}'`, value);
}

/** Reads an argument as bytes, encoding text as UTF-8. */
export function expectBytes(value: Value): Uint8Array {
  if (value instanceof Uint8Array) return value;
  return Buffer.from(textOf(value) ?? reject(`expected str or bytes, not '${typeName(value)}'`, value));
}
