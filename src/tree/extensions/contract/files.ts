import { type Dirent, existsSync, readdirSync, readFileSync } from 'node:fs';
import { extname, join, parse, resolve } from 'node:path';
import type { Opts } from '../../../config/opts.js';
import type { OptionOf } from '../../../config/table.js';
import { errorCode, messageOf } from '../../../core/errors.js';
import type { Logger } from '../../../core/logger.js';

/** A kind of module that an option, a flag or a shebang names. */
export type PluginKind = 'pillar' | 'returners' | 'beacons' | 'renderers' | 'sdb' | 'tops' | 'output' | 'engines';

export const PLUGIN_NOUNS: Readonly<Record<PluginKind, string>> = {
  pillar: 'external pillar',
  returners: 'returner',
  beacons: 'beacon',
  renderers: 'renderer',
  sdb: 'sdb driver',
  tops: 'master top',
  output: 'outputter',
  engines: 'engine',
};

/** A kind of module, named as its folder in a tree is, without the underscore. */
export type ModuleKind = 'modules' | 'states' | 'grains' | 'runners' | PluginKind;

export interface ModuleFile {
  readonly kind: ModuleKind;
  readonly language: 'javascript' | 'python';
  readonly path: string;
  /** What errors call it, such as `_modules/site.py`. */
  readonly label: string;
  /** The file's name without its suffix, or the name of a Python package. */
  readonly stem: string;
}

export const JAVASCRIPT_SUFFIXES: readonly string[] = ['.js', '.mjs', '.cjs'];

const EXTRA_FOLDERS: Readonly<Record<ModuleKind | 'utils', OptionOf<string[]>>> = {
  modules: 'module_dirs',
  states: 'states_dirs',
  grains: 'grains_dirs',
  runners: 'runner_dirs',
  utils: 'utils_dirs',
  pillar: 'pillar_dirs',
  returners: 'returner_dirs',
  beacons: 'beacons_dirs',
  renderers: 'render_dirs',
  sdb: 'sdb_dirs',
  tops: 'top_dirs',
  output: 'outputter_dirs',
  engines: 'engines_dirs',
};

/** The folders of a tree whose modules run here. */
export const SYNCED_KINDS: readonly string[] = Object.keys(EXTRA_FOLDERS);

/** The existing folders that hold this kind. An earlier one takes precedence. */
export function foldersOf(opts: Opts, kind: ModuleKind | 'utils'): string[] {
  const nested = opts.get('module_dirs').flatMap((folder) => [join(folder, kind), join(folder, `_${kind}`)]);
  return [...nested, ...opts.get(EXTRA_FOLDERS[kind]), join(opts.get('extension_modules'), kind)]
    .map((folder) => resolve(folder))
    .filter((folder) => existsSync(folder));
}

/** The modules of one kind on this machine, in order of precedence. Nothing in them is run. */
export function moduleFiles(opts: Opts, kind: ModuleKind, log: Logger): ModuleFile[] {
  const disabled = kind === 'modules' ? opts.get('disable_modules') : [];
  return modulesIn(foldersOf(opts, kind), kind, log).filter(({ stem }) => !disabled.includes(stem));
}

/** The files that might provide the module of this name. */
export function filesNamed(kind: ModuleKind, name: string, { opts, log }: { opts: Opts; log: Logger }): ModuleFile[] {
  return moduleFiles(opts, kind, log).filter((file) => possibleNames(file).includes(name));
}

export function modulesIn(folders: readonly string[], kind: ModuleKind, log: Logger): ModuleFile[] {
  return folders.flatMap((folder) => {
    try {
      return readdirSync(folder, { withFileTypes: true })
        .sort((a, b) => (a.name < b.name ? -1 : 1))
        .flatMap((entry) => moduleAt(folder, entry, kind) ?? []);
    } catch (error) {
      if (errorCode(error) !== 'ENOENT') log.error(`Cannot list the modules in ${folder}: ${messageOf(error)}`);
      return [];
    }
  });
}

function moduleAt(folder: string, entry: Dirent, kind: ModuleKind): ModuleFile | undefined {
  const { name: stem, ext } = parse(entry.name);
  if (/^_|\./.test(stem)) return undefined;
  const found = { kind, stem, path: join(folder, entry.name), label: `_${kind}/${entry.name}` };
  if (JAVASCRIPT_SUFFIXES.includes(ext)) return { ...found, language: 'javascript' };
  const path = ext === '' ? join(found.path, '__init__.py') : found.path;
  return extname(path) === '.py' && existsSync(path) ? { ...found, path, language: 'python' } : undefined;
}

/**
 * The module names that a file might answer to. A Python module chooses its name only when it runs, so the choices
 * are read from its text: that way Python starts only for a name that it may provide.
 */
export function possibleNames({ language, path, stem }: ModuleFile): string[] {
  if (language === 'javascript') return [stem];
  let source: string;
  try {
    source = readFileSync(path, 'latin1').replaceAll('\r\n', '\n');
  } catch {
    // Loading it will say why it cannot be read.
    return [stem];
  }
  return [...new Set([stem, ...virtualNames(source)])];
}

/** The names that a Python module's text offers as its own. */
export function virtualNames(source: string): string[] {
  const assigned = source.match(/^[ \t]*__virtual(?:name|_aliases)__\b[^=\n]*=.*/gm) ?? [];
  const virtual = /^def __virtual__\b.*(?:\n(?:[ \t#].*)?)*/m.exec(source)?.[0] ?? '';
  const returned = virtual.match(/\breturn\b.*/g) ?? [];
  const quoted = [...assigned, ...returned].join('\n').matchAll(/['"]([\w-]+)['"]/g);
  return Array.from(quoted, ([, name = '']) => name);
}
