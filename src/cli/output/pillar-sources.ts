import { repr, str } from '../../value/repr.js';
import { textField } from '../../value/shape.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';
import type { Style } from './style.js';

/** Draws the result of `pillar.explain`, or gives undefined for other data. */
export function pillarSources(data: Value, style: Style): string | undefined {
  if (!(data instanceof Dict && data.has('sources'))) return undefined;
  const listOf = (from: Dict, field: string): readonly Value[] => sequenceOf(from.get(field)) ?? [];
  const line = (text: string): string => style.plain(text).replaceAll('\n', '\n    ');
  const [key, value] = [textField(data, 'key'), data.get('value')];
  const sources = listOf(data, 'sources').filter((source) => source instanceof Dict);
  const blocks = sources.flatMap((row) => {
    const [outcome = '', by, note, saltenv] = ['outcome', 'by', 'note', 'saltenv'].map((field) =>
      textField(row, field),
    );
    const via = listOf(row, 'via').map(str);
    const details = [
      `${textField(row, 'key')} = ${row.has('value') ? repr(row.get('value') ?? null) : 'nothing'}`,
      by && `by ${by}`,
      via.length > 0 && `reached from ${via.join(', ')}`,
      saltenv !== undefined && saltenv !== 'base' && `in the environment '${saltenv}'`,
      note,
    ];
    return [
      `${style.paint(outcome === 'overridden' ? 'lightYellow' : 'green', outcome.padEnd(10))}  ${line(str(row.get('source') ?? ''))}`,
      ...details.flatMap((detail) => (detail ? [`              ${line(detail)}`] : [])),
    ];
  });
  const title = `${key} on ${textField(data, 'minion')} ${value === undefined ? 'is not set' : `= ${repr(value)}`}`;
  const notes = [...listOf(data, 'notes'), ...listOf(data, 'errors')].map((note) => line(str(note)));
  return [[line(title)], blocks, notes].flatMap((part) => (part.length > 0 ? [part.join('\n')] : [])).join('\n\n');
}
