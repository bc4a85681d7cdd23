import { str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';
import type { Style } from './style.js';

const SECTIONS = [
  ['blockers', 'Blockers'],
  ['warnings', 'Warnings'],
  ['unjudged', 'Not judged'],
] as const;

/** Draws the report of `migrate.check`, with each message once over its places. Other data gives undefined. */
export function migrationReport(data: Value, style: Style): string | undefined {
  if (!(data instanceof Dict) || data.size !== SECTIONS.length + 1) return undefined;
  const [lines, totals] = [[] as string[], [] as string[]];
  for (const [key, title] of SECTIONS) {
    const findings = sequenceOf(data.get(key));
    if (!findings?.every((finding) => finding instanceof Dict)) return undefined;
    totals.push(`${title}: ${findings.length}.`);
    if (findings.length > 0) lines.push(title, ...grouped(findings), '');
  }
  return style.plain([...lines, `Files: ${str(data.get('files') ?? 0)}. ${totals.join(' ')}`].join('\n'));
}

function grouped(findings: readonly Dict[]): string[] {
  const messages = new Map<string, Map<string, Value[]>>();
  for (const finding of findings) {
    const [message, file] = [str(finding.get('message') ?? ''), str(finding.get('file') ?? '')];
    const files = messages.get(message) ?? new Map<string, Value[]>();
    messages.set(message, files.set(file, [...(files.get(file) ?? []), finding.get('line') ?? null]));
  }
  return [...messages].flatMap(([message, files]) => [
    `  ${message.replaceAll('\n', '\n  ')}`,
    ...Array.from(files, ([file, lines]) => `      ${file}${lines[0] === null ? '' : `:${lines.map(str).join(', ')}`}`),
  ]);
}
