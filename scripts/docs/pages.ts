import { missingOptions, namesOf } from '../../src/config/check.js';
import { fromLiteral, type MissingOptions, type Option, type OptionTable } from '../../src/config/options/option.js';
import { REFUSED_OPTIONS } from '../../src/config/options/refused.js';
import { OPTION_AREAS } from '../../src/config/table.js';
import { SUBJECTS } from '../../src/migrate/subjects.js';
import { type LazyModules, modulesOf } from '../../src/plugin/catalog.js';
import type { Declaration, Place } from '../../src/plugin/function.js';
import type { Param } from '../../src/plugin/params.js';
import { repr } from '../../src/value/repr.js';

const START = '<!-- Written by `npm run docs` from src/config/options. -->';
const END = '<!-- End of the written part. -->';

/** The configuration page with its tables brought up to date. */
export function withOptionTables(page: string): string {
  const [start, end] = [page.indexOf(START), page.indexOf(END)];
  if (start === -1 || end === -1) throw new Error('The configuration page has lost the marks around its tables.');
  const areas = Object.entries<OptionTable>(OPTION_AREAS).flatMap(([title, options]) => [
    `### ${title}`,
    table(['Option', 'For', 'Default', 'Meaning'], Object.entries(options).map(optionRow)),
  ]);
  const warned = missingOptions().filter((group) => !REFUSED_OPTIONS.includes(group) && !group.implied);
  const sections = [
    ...areas,
    "## Salt's options that stop a command",
    missingTable(REFUSED_OPTIONS),
    "## Salt's options that get a warning",
    missingTable(warned),
  ];
  return [page.slice(0, start) + START, ...sections, page.slice(end)].join('\n\n');
}

function optionRow([name, { defaults, summary, unlisted, reloads }]: [string, Option]): string[] {
  const roles = Object.keys(defaults);
  const shown = new Set(Object.values(defaults).map((literal) => code(repr(fromLiteral(literal)))));
  const label = `${code(name)}${unlisted === 'own' ? ' †' : ''}${reloads ? ' ↻' : ''}`;
  return [label, roles.length > 1 ? 'both' : roles.join(), [...shown].join(', '), summary];
}

function missingTable(groups: readonly MissingOptions[]): string {
  const rows = groups.map((group) => [group.reason, namesOf(group).sort().map(code).join(' ')]);
  return table(['Why', 'Options'], rows);
}

/** The text of each page under docs/reference, by name. */
export async function referencePages(): Promise<Map<string, string>> {
  return new Map([
    ['functions', await referencePage('Execution functions', 'sys.doc', modulesOf(SUBJECTS, 'functions'))],
    ['states', await referencePage('States', 'sys.state_doc', modulesOf(SUBJECTS, 'states'))],
    ['runners', await referencePage('Runners', 'sys.runner_doc', modulesOf(SUBJECTS, 'runners'))],
  ]);
}

async function referencePage(title: string, lookup: string, subjects: LazyModules<Declaration>): Promise<string> {
  const modules = [...subjects.keys()].sort();
  const sections = [
    `# ${title}`,
    '<!-- Written by `npm run docs` from the declarations in src/builtin. -->',
    `\`salt-call --local ${lookup} NAME\` prints the same for one name. Parameters are in positional order.`,
    modules.map((module) => `[${module}](#${module})`).join(' · '),
  ];
  for (const module of modules) {
    const members = (await subjects.get(module)?.load()) ?? {};
    const sorted = Object.entries(members).sort(([a], [b]) => (a < b ? -1 : 1));
    sections.push(`## ${module}`, ...sorted.flatMap(([name, member]) => entry(`${module}.${name}`, member)));
  }
  return `${sections.join('\n\n')}\n`;
}

function entry(name: string, { summary, params, examples = [] }: Declaration): string[] {
  const all = Object.entries(params);
  const namesOfKind = (kind: string): string =>
    all.flatMap(([key, param]) => (param.kind === kind ? [code(key)] : [])).join(', ');
  const [unsupported, ignored] = [namesOfKind('unsupported'), namesOfKind('ignored')];
  const rows = all.filter(([, { kind }]) => kind !== 'unsupported' && kind !== 'ignored').map(paramRow);
  return [
    `### ${name}`,
    prose(summary),
    rows.length > 0 ? table(['Parameter', 'Type', 'Default', 'Meaning'], rows) : '',
    unsupported && `Not supported: ${unsupported}.`,
    ignored && `Accepted, with no effect: ${ignored}.`,
    examples.length > 0 ? `\`\`\`\n${examples.join('\n')}\n\`\`\`` : '',
  ].filter(Boolean);
}

function paramRow([name, { kind, type, fallback, doc }]: [string, Param<unknown>]): string[] {
  if (kind !== 'named') return [code(`${kind === 'rest' ? '*' : '**'}${name}`), type, '', prose(doc)];
  return [code(name), type, fallback === undefined ? 'required' : code(repr(fallback)), prose(doc)];
}

function table(headings: readonly string[], rows: readonly (readonly string[])[]): string {
  const line = (cells: readonly string[]): string =>
    `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [headings, headings.map(() => '---'), ...rows].map(line).join('\n');
}

/** Keeps the characters of a declaration's text from being read as markup, outside its own code spans. */
function prose(text: string): string {
  return text.replace(/`[^`]*`|[*<]/g, (part) => (part.length > 1 ? part : `\\${part}`));
}

function code(text: string): string {
  return `\`${text}\``;
}

/** The daemon reads these arguments of a job to decide where it runs, and when. */
const DECIDING_PARAMS: Partial<Record<Place, string[]>> = {
  'shared process': ['template'],
  'state run': ['queue', 'concurrent'],
};

/** Returns the source of the index that tells the daemon where functions run, so that it need not load them. */
export async function placementIndex(): Promise<string> {
  const lines: string[] = [];
  for (const [module, subject] of modulesOf(SUBJECTS, 'functions')) {
    const members = Object.entries(await subject.load());
    const entries = members.flatMap(([name, { runsIn = 'job process', controlsJobs, params }]) => {
      if (runsIn === 'job process') return [];
      const firstVariadic = Object.values(params).findIndex(({ kind }) => kind === 'rest' || kind === 'extra');
      const positional = Object.keys(params).slice(0, firstVariadic === -1 ? undefined : firstVariadic);
      const positions = (DECIDING_PARAMS[runsIn] ?? [])
        .filter((param) => positional.includes(param))
        .map((param) => `${param}: ${positional.indexOf(param)}`);
      const fields = [`runsIn: '${runsIn}'`];
      if (controlsJobs) fields.push('controlsJobs: true');
      if (positions.length > 0) fields.push(`positions: { ${positions.join(', ')} }`);
      return [`${name}: ${runsIn === 'daemon' && !controlsJobs ? 'daemon' : `{ ${fields.join(', ')} }`}`];
    });
    if (entries.length > 0) lines.push(`  ${module}: { ${entries.join(', ')} },`);
  }
  return `// \`npm run docs\` writes this file from the functions' declarations.
import type { Placement } from '../plugin/function.js';

export interface IndexEntry extends Placement {
  /** The positions at which the function takes the arguments that decide where and when it runs. */
  readonly positions?: Readonly<Record<string, number>>;
}

const daemon: IndexEntry = { runsIn: 'daemon' };

// biome-ignore format: each module keeps to one line.
export const PLACEMENT_INDEX: Readonly<Record<string, Readonly<Record<string, IndexEntry>>>> = {
${lines.join('\n')}
};
`;
}
