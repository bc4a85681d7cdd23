import type { Opts } from '../../config/opts.js';
import type { Awaitable } from '../../core/awaitable.js';
import { textOrBytes } from '../../core/text.js';
import { dumpJson } from '../../value/json.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';
import { nestedLines } from './nested.js';
import type { Renders } from './profile.js';
import { linesOf, type Style } from './style.js';

interface OutputRequest {
  readonly opts: Opts;
  readonly style: Style;
  readonly failed: boolean;
  readonly renders?: Renders;
}

/** An outputter returns the text to print, without a final newline, and with no control character from the data. */
export type Outputter = (data: Value, request: OutputRequest) => Awaitable<string>;

export const OUTPUTTERS: ReadonlyMap<string, Outputter> = new Map<string, Outputter>([
  ['nested', (data, { style, failed }) => nestedLines(data, style, { failed }).join('\n')],
  [
    'highstate',
    async (data, { opts, style }) => new (await import('./highstate.js')).Highstate(opts, style).lines(data).join('\n'),
  ],
  [
    'migration',
    async (data, { style, failed }) =>
      (await import('./migration.js')).migrationReport(data, style) ?? nestedLines(data, style, { failed }).join('\n'),
  ],
  [
    'pillar_sources',
    async (data, { style, failed }) =>
      (await import('./pillar-sources.js')).pillarSources(data, style) ??
      nestedLines(data, style, { failed }).join('\n'),
  ],
  [
    'profile',
    async (data, { style, failed, renders = new Map() }) =>
      (await import('./profile.js')).profileLines(data, renders, style, failed).join('\n'),
  ],
  [
    'comparison',
    async (data, { style, failed }) =>
      (await import('./comparison.js')).comparisonReport(data, style) ??
      nestedLines(data, style, { failed }).join('\n'),
  ],
  ['table', async (data, { opts, style }) => (await import('./table.js')).tableLines(data, opts, style).join('\n')],
  ['json', json],
  ['yaml', yaml],
  ['txt', txt],
  ['text', txt],
  ['pprint', async (data, { style }) => style.plain((await import('../../value/pprint.js')).prettyPrint(data))],
  ['raw', (data, { style }) => style.plain(str(data))],
  ['newline_values_only', valuesOnly],
  ['quiet', () => ''],
]);

function json(data: Value, { opts }: OutputRequest): string {
  const indent = opts.value('output_indent') ?? 4;
  const layout =
    typeof indent === 'number' ? { indent: indent < 0 ? undefined : indent } : { indent: 4, sortKeys: true };
  const text = dumpJson(data, { ...layout, ensureAscii: false, bytesAs: (bytes) => str(textOrBytes(bytes)) });
  // JSON leaves these control characters as they are, and some terminals obey them.
  return text.replace(/[\u007f-\u009f]/g, (control) => `\\u00${control.charCodeAt(0).toString(16)}`);
}

async function yaml(data: Value, { opts }: OutputRequest): Promise<string> {
  const { dumpYaml } = await import('../../languages/yaml/dump.js');
  const indent = opts.value('output_indent');
  const layout = typeof indent === 'number' && indent >= 0 ? { indent } : {};
  return dumpYaml(data, {
    ...layout,
    flowStyle: typeof indent === 'number' && indent < 0,
    allowUnicode: true,
    sortKeys: true,
  }).trimEnd();
}

function txt(data: Value, { style }: OutputRequest): string {
  if (!(data instanceof Dict)) return style.plain(str(data));
  const lines = [...data].flatMap(([key, value]) => linesOf(str(value)).map((line) => `${str(key)}: ${line}`));
  return style.plain(lines.join('\n'));
}

function valuesOnly(data: Value, { style }: OutputRequest): string {
  const values = data instanceof Dict ? [...data.values()] : [data];
  return style.plain(
    values
      .flatMap((value) => sequenceOf(value) ?? [value])
      .map(str)
      .join('\n'),
  );
}
