import { virtualNames } from '../tree/extensions/contract/files.js';
import { blocker, type MigrationFinding, type Note, softened, warning } from './findings.js';
import type { Support } from './support.js';

/** Libraries that Salt's packages carry in a Python of their own, so that nobody had to install them. */
const BUNDLED: readonly string[] =
  'aiohttp cryptography dateutil distro jinja2 jmespath msgpack OpenSSL packaging psutil requests tornado yaml zmq'.split(
    ' ',
  );

/** Saltpan supplies these, whether or not Salt is installed. */
const PROVIDED = /^salt(?:\.(?:client|exceptions|runner|wheel))?$/;
/** These run inside Salt's own master, so that having Salt installed is not enough. */
const NEEDS_SALTS_MASTER = /^salt\.(?:netapi|client\.(?:netapi|ssh))(?:\.|$)/;
/** Only code that the master runs gets Saltpan's forms of these. */
const MASTER_CLIENT = /\b(?:LocalClient|get_local_client|RunnerClient|WheelClient|CkMinions|MasterPillarUtil)(?=\()/;

/** Where a Python file runs, as far as its place in the tree tells. */
export interface PythonSetting {
  readonly saltInstalled: boolean;
  readonly runsOn: 'master' | 'minion' | 'either';
}

const TEXT_AND_COMMENTS = /("""|''')[\s\S]*?\1|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|#.*/g;

/** The source with its comments and docstrings blanked, and every line where it was. */
function codeOf(source: string): string {
  return source.replace(TEXT_AND_COMMENTS, (found, triple) =>
    triple || found.startsWith('#') ? found.replace(/[^\n]/g, '') : found,
  );
}

function captures(code: string, pattern: RegExp): string[] {
  return Array.from(code.matchAll(pattern), ([, name = '']) => name);
}

/** The names that a module may be loaded under besides its file's, and its functions if they can be read off. */
export function pythonExports(source: string): { aliases: string[]; members: string[] | undefined } {
  const code = codeOf(source);
  const renamed = /^__func_alias__\s*=\s*\{[^}]*/m.exec(code)?.[0] ?? '';
  const members = [
    ...captures(code, /^\s*def +([a-z]\w*)/gim),
    ...captures(code, /^([a-z]\w*) *=/gim),
    ...captures(renamed, /: *["'](\w+)/g),
  ];
  return {
    aliases: virtualNames(code),
    members: /import +\*|globals\(\)/.test(code) ? undefined : members,
  };
}

/** Checks what a Python file imports, and what it calls through `__salt__` and its kin. */
export function checkPython(source: string, support: Support, setting: PythonSetting, note: Note): void {
  const { saltInstalled } = setting;
  const lines = codeOf(source).split('\n');
  let tryColumn: number | undefined;
  for (const [at, line] of lines.entries()) {
    const column = line.search(/\S/);
    if (column !== -1 && tryColumn !== undefined && column <= tryColumn) tryColumn = undefined;
    if (/^\s*try:/.test(line)) tryColumn ??= column;
    for (const module of importsOn(line)) {
      const finding = judgeImport(module, saltInstalled);
      note(tryColumn === undefined ? finding : softened(finding, 'The import is under a `try`.'), at + 1);
    }
    note(judgeClient(line, setting), at + 1);
    for (const [, table, name = ''] of line.matchAll(/__(salt|states|utils)__\[["'](\w+\.\w+)["']\]/g)) {
      if (table === 'utils' && saltInstalled) continue;
      note((table === 'states' || table === 'utils' ? support[table] : support.functions).judge(name), at + 1);
    }
    for (const name of captures(line, /\b(__(?:proxy|runner|serializers|ret|thorium)__)/g)) {
      note(blocker('python', `Python modules are not given ${name}.`), at + 1);
    }
  }
}

function importsOn(line: string): string[] {
  const [, from, listed] = /^\s*(?:from +([\w.]+) +)?import +(.+)/.exec(line) ?? [];
  const names = listed?.split(',').flatMap((item) => /[\w.]+/.exec(item)?.[0] ?? []) ?? [];
  if (from === undefined) return names;
  return /^salt(?:\.utils)?$/.test(from) && names.length > 0 ? names.map((name) => `${from}.${name}`) : [from];
}

function judgeClient(line: string, { saltInstalled, runsOn }: PythonSetting): MigrationFinding | undefined {
  if (runsOn === 'master' && !saltInstalled && /\bCaller\(/.test(line))
    return blocker('python', "On the master, 'Caller' works only where Salt's Python package is installed.");
  const name = runsOn === 'minion' ? MASTER_CLIENT.exec(line)?.[0] : undefined;
  if (name === undefined) return undefined;
  const lead = `In code that a minion runs, '${name}'`;
  if (name === 'CkMinions' || name === 'MasterPillarUtil')
    return blocker('python', `${lead} cannot read the master's data.`);
  return saltInstalled
    ? warning(
        'python',
        `${lead} needs 'python_client' on the master, and SALT_MASTER_CONFIG in the minion's environment.`,
      )
    : blocker('python', `${lead} works only where Salt's Python package is installed.`);
}

function judgeImport(module: string, saltInstalled: boolean): MigrationFinding | undefined {
  const [top = ''] = module.split('.');
  if (NEEDS_SALTS_MASTER.test(module))
    return blocker('python', `The import '${module}' is for Salt's own master, and does not work with Saltpan's.`);
  if (saltInstalled || PROVIDED.test(module)) return undefined;
  if (top === 'salt')
    return blocker('python', `The import '${module}' works only where Salt's Python package is installed.`);
  return BUNDLED.includes(top)
    ? warning('python', `Salt's packages carry '${top}'. Make sure that the minions' python3 has it too.`)
    : undefined;
}
