import { bypassWarnings } from '../tree/extensions/bypassed.js';
import { PLUGIN_NOUNS, SYNCED_KINDS } from '../tree/extensions/contract/files.js';
import { JINJA_FOLDERS } from '../tree/extensions/contract/jinja.js';
import { blocker, warning } from './findings.js';
import { checkPython, type PythonSetting, pythonExports } from './python.js';
import type { Support } from './support.js';
import type { Inspection } from './tree.js';
import { readText, type TreeFile } from './tree-file.js';

const CALLABLE_FOLDERS: ReadonlyMap<string, Exclude<keyof Support, 'plugins'>> = new Map([
  ['_modules', 'functions'],
  ['_states', 'states'],
  ['_runners', 'runners'],
  ['_utils', 'utils'],
]);

/** Salt loads these too. They take effect only where an option or a shebang names them, which is checked there. */
const UNLOADED_FOLDERS =
  /^_(?:auth|cache|clouds|executors|fileserver|log_handlers|matchers|netapi|proxy|queues|roster|serializers|thorium|tokens|wheel)$/;

const RUNS_ON: ReadonlyMap<string, PythonSetting['runsOn']> = new Map([
  ...['_runners', '_pillar', '_tops'].map((folder) => [folder, 'master'] as const),
  ...['_modules', '_states', '_grains', '_beacons'].map((folder) => [folder, 'minion'] as const),
]);

const MODULE_FILE = /^(_\w+)\/([\w-]+)(\/.+)?\.(py|[cm]?js|pyx|so|zip)$/;

const DEFINITION = /(?:^def |\bexport const |\bexports\.)(\w+)/gm;

/** Makes the functions, states, runners and plugins that a tree brings count as supported. */
export function declareOwnModules(files: readonly TreeFile[], { support, findings }: Inspection): void {
  for (const file of files) {
    const [, folder = '', module = '', inner, extension = ''] = MODULE_FILE.exec(file.name) ?? [];
    const table = CALLABLE_FOLDERS.get(folder);
    if (!table && !Object.hasOwn(PLUGIN_NOUNS, folder.slice(1))) continue;
    const note = findings.about(file.shown);
    const source = /^(py|[cm]?js)$/.test(extension) ? (readText(file, note) ?? '') : '';
    const { aliases, members } = extension === 'py' ? pythonExports(source) : { aliases: [], members: undefined };
    const names = [module, ...aliases];
    for (const name of names) {
      if (table) support[table].addOwn(name, inner ? undefined : members);
      else
        for (const plugins of Object.values(support.plugins)) plugins.addOwn(folder, name, inner ? undefined : members);
    }
    const isModule = extension === 'py' && (inner ?? '/__init__') === '/__init__';
    if (isModule && JINJA_FOLDERS.some((one) => folder === `_${one}`))
      for (const plugins of Object.values(support.plugins)) plugins.addJinja(source);
    if (table !== 'functions') continue;
    const defined = members ?? Array.from(source.matchAll(DEFINITION), ([, name]) => name);
    const functions = (aliases.length > 0 ? aliases : names).flatMap((name) =>
      defined.map((member) => `${name}.${member}`),
    );
    for (const message of bypassWarnings(functions)) note(warning('function', message));
  }
}

export function checkOwnModules(files: readonly TreeFile[], { support, findings, saltInstalled }: Inspection): void {
  for (const file of files) {
    const [, folder = '', , , extension = ''] = MODULE_FILE.exec(file.name) ?? [];
    const note = findings.about(file.shown);
    if (UNLOADED_FOLDERS.test(folder)) note(warning('python', `Modules in ${folder} are not loaded.`));
    if (!SYNCED_KINDS.includes(folder.slice(1))) continue;
    if (['pyx', 'so', 'zip'].includes(extension)) note(blocker('python', `A .${extension} module is not loaded.`));
    const source = extension === 'py' ? readText(file, note) : undefined;
    // In a runner, `__salt__` holds runners.
    const reachable = folder === '_runners' ? { ...support, functions: support.runners } : support;
    if (source !== undefined)
      checkPython(source, reachable, { saltInstalled, runsOn: RUNS_ON.get(folder) ?? 'either' }, note);
  }
}
