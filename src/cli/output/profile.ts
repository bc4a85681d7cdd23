import type { RenderTime, RenderTimes } from '../../plugin/render-times.js';
import { compareText } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { characters, pad } from '../../value/strings.js';
import { Dict, type Value } from '../../value/value.js';
import { nestedLines } from './nested.js';
import { readStateRun, type StateResult } from './state-result.js';
import type { Style } from './style.js';

const LONGEST_NAME = 60;

interface Row {
  readonly name: string;
  readonly kind: string;
  readonly ms: number;
  readonly failed?: boolean;
}

/** The render times of each minion in the data. */
export type Renders = ReadonlyMap<string, RenderTimes>;

/** A table for each minion, of its states and renders with the slowest first. Other results are drawn as `nested` does. */
export function profileLines(data: Value, renders: Renders, style: Style, failed: boolean): string[] {
  const byMinion = data instanceof Dict && data.get('outputter') === 'highstate' ? (data.get('data') ?? data) : data;
  if (!(byMinion instanceof Dict)) return nestedLines(data, style, { failed });
  return [...byMinion].flatMap(([key, result]) => {
    const times = renders.get(str(key));
    const other = statesIn(result).length > 0 ? [] : nestedLines(new Dict([[key, result]]), style, { failed });
    const directed = times?.directed ?? [];
    const theirs = [...new Set(directed.map(({ id }) => id))].sort(compareText).flatMap((id) => {
      const results = directed.filter((each) => each.id === id);
      return tableOf(
        id,
        results.flatMap((each) => rowsOf(each.value, each.renders)),
        style,
      );
    });
    return [...other, ...tableOf(str(key), rowsOf(result, times?.slowest()), style), ...theirs];
  });
}

function statesIn(result: Value): StateResult[] {
  return (result instanceof Dict && readStateRun(result)) || [];
}

function rowsOf(result: Value, renders: readonly RenderTime[] = []): Row[] {
  return [...statesIn(result).map(stateRow), ...renders.map(renderRow)];
}

function stateRow({ name, module, fun, duration, result }: StateResult): Row {
  const letters = [...name];
  const short = letters.length > LONGEST_NAME ? `${letters.slice(0, LONGEST_NAME - 3).join('')}...` : name;
  // Older minions write "12.3 ms".
  return { name: short, kind: `${module}.${fun}`, ms: Number.parseFloat(duration) || 0, failed: result === false };
}

function renderRow({ file, kind, count, ms }: RenderTime): Row {
  return { name: count > 1 ? `${file} (${count} times)` : file, kind: `render ${kind}`, ms };
}

function tableOf(id: string, rows: readonly Row[], style: Style): string[] {
  if (rows.length === 0) return [];
  const ranked = rows.toSorted((a, b) => b.ms - a.ms);
  // Control characters are escaped first, so that their escapes are measured.
  const cells = [
    ['name', 'mod.fun', 'duration (ms)'],
    ...ranked.map(({ name, kind, ms }) => [name, kind, ms.toFixed(4)]),
  ].map((row) => row.map((cell) => style.plain(cell.replace(/\s+/g, ' '))));
  const widths = [0, 1, 2].map((at) =>
    cells.reduce((most, row) => Math.max(most, characters(row[at] ?? '').length), 0),
  );
  const [header = '', ...lines] = cells.map((row) =>
    row.map((cell, at) => pad(cell, widths[at] ?? 0, at === 2 ? '>' : '<')).join('  '),
  );
  const body = lines.map((line, at) => (ranked[at]?.failed ? style.paint('red', `${line}  failed`) : line));
  return [`${style.paint('cyan', id)}:`, ...[header, '-'.repeat(header.length), ...body].map((line) => `    ${line}`)];
}
