import type { Value } from './value.js';

export function isSdbReference(value: Value | undefined): value is `sdb://${string}` {
  return typeof value === 'string' && value.startsWith('sdb://');
}
