import { str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';
import type { Style } from './style.js';

const PRODUCTS = [
  ['salt', 'Salt'],
  ['saltpan', 'Saltpan'],
] as const;

/** Draws the report of `migrate.compare`, with minions that have the same findings together. Other data gives undefined. */
export function comparisonReport(data: Value, style: Style): string | undefined {
  const minions = data instanceof Dict ? data.get('minions') : undefined;
  if (!(minions instanceof Dict)) return undefined;
  const groups = new Map<string, { isReady: boolean; ids: string[] }>();
  for (const [id, report] of minions) {
    if (!(report instanceof Dict)) return undefined;
    const text = linesOf(report).join('');
    const group = groups.get(text) ?? { isReady: report.get('ready') === true, ids: [] };
    groups.set(text, group);
    group.ids.push(str(id));
  }
  const sorted = [...groups].sort(([, a], [, b]) => Number(b.isReady) - Number(a.isReady));
  const ready = sorted.flatMap(([, { isReady, ids }]) => (isReady ? ids : [])).length;
  const blocks = sorted.map(([text, { isReady, ids }]) => {
    const title = `${isReady ? 'Identical, and ready' : 'Not ready'}: ${ids.join(', ')}`;
    return style.paint(isReady ? 'green' : 'red', title) + style.plain(text);
  });
  return [...blocks, `Ready: ${ready} of ${minions.size}.`].join('\n\n');
}

function linesOf(report: Dict): string[] {
  const needed = (sequenceOf(report.get('needs_salt')) ?? []).map(str);
  const findings = (sequenceOf(report.get('findings')) ?? []).filter((finding) => finding instanceof Dict);
  return [
    ...(report.get('ready') === true && report.get('states') === 0 ? ['  The top file assigns no states.'] : []),
    ...findings.flatMap(findingLines),
    ...(needed.length > 0 ? [`  Keep Salt installed for: ${needed.join(', ')}`] : []),
  ].map((line) => `\n${line}`);
}

function findingLines(finding: Dict): string[] {
  const text = (key: string): string => str(finding.get(key) ?? '');
  const failed = PRODUCTS.find(([key]) => text('kind') === `${key}_error`);
  const message = `${failed ? `Under ${failed[1]}: ` : ''}${text('message')}`;
  const argument = text('argument') && `, argument ${text('argument')}`;
  const values = PRODUCTS.filter(([key]) => text(key)).map(
    ([key, name]) => `      ${`${name}:`.padEnd(9)}${text(key)}`,
  );
  if (!text('state')) return [`  ${message}`];
  return [`  ${text('id')} (${text('state')} in ${text('sls')})${argument}`, `      ${message}`, ...values];
}
