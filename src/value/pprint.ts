import { compare, compareText } from './compare.js';
import { repr } from './repr.js';
import { splitLines } from './strings.js';
import { checkExpansion } from './text-limit.js';
import { Dict, numberOf, sequenceOf, Tuple, typeName, type Value } from './value.js';

const WIDTH = 80;

/** Python's `pprint.pformat`: sorted keys, and one item on each line of whatever is too wide. */
export function prettyPrint(value: Value): string {
  checkExpansion(value);
  const sorted = withSortedKeys(value);
  return typeof sorted === 'string' ? longText(sorted, 0, 0, true) : layOut(sorted, 0, 0);
}

function withSortedKeys(value: Value): Value {
  if (Array.isArray(value)) return value.map(withSortedKeys);
  if (value instanceof Tuple) return new Tuple(value.items.map(withSortedKeys));
  if (!(value instanceof Dict)) return value;
  return new Dict([...value].sort(([a], [b]) => compareKeys(a, b)).map(([key, item]) => [key, withSortedKeys(item)]));
}

/** Keys with no order between them go by the names of their types. */
function compareKeys(a: Value, b: Value): number {
  const comparable = typeName(a) === typeName(b) || (numberOf(a) !== undefined && numberOf(b) !== undefined);
  return comparable ? compare(a, b) : compareText(typeName(a), typeName(b));
}

/** The value starts at `column`, and `trailing` characters follow it on its last line. */
function layOut(value: Value, column: number, trailing: number): string {
  if (typeof value === 'string') return longText(value, column, trailing, false);
  const flat = repr(value);
  if (column + flat.length + trailing <= WIDTH) return flat;
  const entries =
    value instanceof Dict
      ? Array.from(value, ([key, item]) => [`${repr(key)}: `, item] as const)
      : sequenceOf(value)?.map((item) => ['', item] as const);
  if (!entries) return flat;
  const closer = value instanceof Tuple && entries.length === 1 ? ',)' : flat.slice(-1);
  const lines = entries.map(
    ([label, item], at) =>
      label + layOut(item, column + 1 + label.length, at === entries.length - 1 ? trailing + closer.length : 1),
  );
  return flat.charAt(0) + lines.join(`,\n${' '.repeat(column + 1)}`) + closer;
}

/** Long text becomes neighbouring literals, in brackets when it stands alone. */
function longText(text: string, column: number, trailing: number, alone: boolean): string {
  if (text === '' || column + repr(text).length + trailing <= WIDTH) return repr(text);
  const start = column + Number(alone);
  const lines = splitLines(text, true);
  const literals: string[] = [];
  for (const [at, line] of lines.entries()) {
    const words = line.match(/\S+\s*|\s+/g) ?? [];
    let current = '';
    for (const [wordAt, word] of words.entries()) {
      const isLast = at === lines.length - 1 && wordAt === words.length - 1;
      if (current !== '' && start + repr(current + word).length + (isLast ? trailing + Number(alone) : 0) > WIDTH) {
        literals.push(repr(current));
        current = '';
      }
      current += word;
    }
    literals.push(repr(current));
  }
  const joined = literals.join(`\n${' '.repeat(start)}`);
  return alone && literals.length > 1 ? `(${joined})` : joined;
}
