import type { Opts } from '../../config/opts.js';
import { escapeControls, textOrBytes } from '../../core/text.js';
import { compareText } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { center, characters, pad, titleCase } from '../../value/strings.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';
import { nestedLines, sortedEntries } from './nested.js';
import type { Style } from './style.js';

/** Draws each list in the data as a table, under the keys that lead to it. What is no list is drawn as `nested` does. */
export function tableLines(data: Value, opts: Opts, style: Style): string[] {
  const [rowsKey, labelsKey] = [opts.get('out.table.rows_key'), opts.get('out.table.labels_key')];
  const title = rowsKey && opts.get('out.table.title');

  function draw(value: Value, indent: number, labels?: Value): string[] {
    const rows = sequenceOf(value);
    if (rows) return tableOf(rows, labels, opts, style).map((line) => ' '.repeat(indent + 4) + line);
    if (!(value instanceof Dict)) return nestedLines(value, style, { indent });
    const margin = ' '.repeat(indent);
    return sortedEntries(value).flatMap(([key, item]) => [
      `${margin}${style.paint('darkGray', str(key))}:`,
      margin + style.paint('darkGray', '----------'),
      ...draw(item, sequenceOf(item) ? indent : indent + 4, labelsKey && value.get(labelsKey)),
    ]);
  }

  function drawUnder(key: string, value: Value, indent: number): string[] {
    if (!(value instanceof Dict)) return [];
    const rows = value.get(key);
    if (sequenceOf(rows)) return draw(rows ?? null, indent, labelsKey && value.get(labelsKey));
    if (rows !== undefined) return drawUnder(key, rows, indent + 4);
    return sortedEntries(value).flatMap(([, item]) => drawUnder(key, item, indent));
  }

  const indent = opts.get('out.table.nested_indent');
  if (!rowsKey) return draw(data, indent);
  return [...(title ? [' '.repeat(indent) + style.plain(title), ''] : []), ...drawUnder(rowsKey, data, indent)];
}

function tableOf(rows: readonly Value[], given: Value | undefined, opts: Opts, style: Style): string[] {
  if (rows.length === 0) return [];
  const records = rows.every((row) => row instanceof Dict) ? (rows as readonly Dict[]) : undefined;
  const keys = [...new Set(records?.flatMap((row) => [...row.keys()]))].sort((a, b) => compareText(str(a), str(b)));
  const named = given instanceof Dict ? sortedEntries(given).map(([, label]) => label) : sequenceOf(given);
  const labels = named?.length ? named : keys.map((key) => titleCase(str(key).replaceAll('_', ' ')));
  const body =
    records?.map((row) => keys.map((key) => (row.has(key) ? (row.get(key) ?? null) : ''))) ??
    rows.map((row) => sequenceOf(row) ?? [row]);
  const most = opts.get('out.table.width');
  const cells = (labels.length > 0 ? [labels, ...body] : body).map((row) => row.map((cell) => wrapped(cell, most)));
  const widths: number[] = [];
  for (const row of cells) {
    for (const [at, lines] of row.entries())
      for (const line of lines) widths[at] = Math.max(widths[at] ?? 0, lengthOf(line));
  }
  const justify = opts.get('out.table.justify');
  const lineOf = (texts: (column: number) => string): string => {
    const justified = widths.map((width, at) =>
      justify === 'center' ? center(texts(at), width) : pad(texts(at), width, justify === 'left' ? '<' : '>'),
    );
    return opts.get('out.table.prefix') + justified.join(opts.get('out.table.delim')) + opts.get('out.table.suffix');
  };
  const rule = style.paint('lightGray', opts.get('out.table.row_delimiter').repeat(lengthOf(lineOf(() => ''))));
  const [separate, hasHeader] = [
    opts.get('out.table.separate_rows'),
    opts.get('out.table.has_header') && labels.length > 0,
  ];
  const drawn = cells.flatMap((row, number) => {
    const height = row.reduce((tallest, lines) => Math.max(tallest, lines.length), 1);
    const lines = Array.from({ length: height }, (_, depth) =>
      style.paint(
        'white',
        lineOf((at) => row[at]?.[depth] ?? ''),
      ),
    );
    return separate || (hasHeader && number === 0) ? [...lines, rule] : lines;
  });
  return separate ? [rule, ...drawn] : drawn;
}

function lengthOf(text: string): number {
  return characters(text).length;
}

/** Breaks a cell's text at spaces. Control characters are escaped first, so that their escapes are measured. */
function wrapped(cell: Value, width: number): string[] {
  const text = escapeControls(str(cell instanceof Uint8Array ? textOrBytes(cell) : cell));
  return text.split('\n').flatMap((paragraph) => {
    const lines: string[] = [];
    for (const word of paragraph.split(' ')) {
      const last = lines.at(-1);
      if (last === undefined || last.length + word.length >= width) lines.push(word);
      else lines[lines.length - 1] = `${last} ${word}`;
    }
    return lines;
  });
}
