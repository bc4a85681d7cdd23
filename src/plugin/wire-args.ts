import { Dict, type Value } from '../value/value.js';
import type { Call } from './bind.js';

const MARK = '__kwarg__';

/** Separates a job's `arg` list, where keyword arguments travel as items marked `__kwarg__`. */
export function parseWireArgs(arg: readonly Value[]): Call {
  const args: Value[] = [];
  const kwargs = new Dict();
  for (const item of arg) {
    if (item instanceof Dict && item.get(MARK) === true) kwargs.update(item);
    else args.push(item);
  }
  kwargs.delete(MARK);
  return { args, kwargs };
}

export function toWireArgs({ args, kwargs }: Call): Value[] {
  return kwargs.size === 0 ? [...args] : [...args, new Dict([[MARK, true]]).update(kwargs)];
}

/** Splits `name=value` as Salt does: the name starts with a letter, and `a==b` or a second line makes it plain text. */
export function splitKeyword(text: string): readonly [name: string, value: string] | undefined {
  const equals = text.indexOf('=');
  if (equals < 1 || text[equals + 1] === '=') return undefined;
  const [name, value] = [text.slice(0, equals), text.slice(equals + 1).replace(/\n$/, '')];
  return /^[\p{L}_][\p{L}\p{N}_.-]*$/u.test(name) && !value.includes('\n') ? [name, value] : undefined;
}
