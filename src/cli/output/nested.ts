import { textOrBytes } from '../../core/text.js';
import { compare, compareText } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { Dict, numberOf, sequenceOf, type Value } from '../../value/value.js';
import { linesOf, type Style } from './style.js';

export interface NestedLayout {
  readonly indent?: number;
  /** Whether the structure is drawn in red. */
  readonly failed?: boolean;
}

/** Draws Salt's default output, an indented tree with sorted keys. */
export function nestedLines(data: Value, style: Style, { indent = 0, failed = false }: NestedLayout = {}): string[] {
  const lines: string[] = [];
  const draw = (value: Value, depth: number, bullet: string): void => {
    const margin = ' '.repeat(depth);
    const items = sequenceOf(value);
    if (value instanceof Dict) {
      const colour = failed ? 'red' : 'cyan';
      if (depth > 0) lines.push(margin + style.paint(colour, '----------'));
      for (const [key, item] of sortedEntries(value)) {
        lines.push(`${margin}${style.paint(colour, str(key))}:`);
        draw(item, depth + 4, '');
      }
    } else if (items) {
      for (const item of items) {
        const isBranch = item instanceof Dict || sequenceOf(item) !== undefined;
        if (isBranch) lines.push(margin + style.paint(failed ? 'red' : 'green', '|_'));
        draw(item, isBranch ? depth + 2 : depth, '- ');
      }
    } else {
      const colour = value === null || numberOf(value) !== undefined ? 'lightYellow' : 'green';
      for (const [at, line] of linesOf(str(value instanceof Uint8Array ? textOrBytes(value) : value)).entries()) {
        lines.push(margin + style.paint(colour, (at === 0 ? bullet : ' '.repeat(bullet.length)) + line));
      }
    }
  };
  draw(data, indent, '');
  return lines;
}

export function sortedEntries(mapping: Dict): [Value, Value][] {
  const entries = [...mapping];
  const numeric = entries.every(([key]) => numberOf(key) !== undefined);
  return entries.sort(([a], [b]) => (numeric ? compare(a, b) : compareText(str(a), str(b))));
}
