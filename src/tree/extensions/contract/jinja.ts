import type { ModuleFile } from './files.js';

export type JinjaKind = 'filter' | 'test' | 'global';

/** The folders whose modules may add to Jinja. Under Salt that is a side effect of loading them. */
export const JINJA_FOLDERS = ['utils', 'modules', 'states'] as const;

export interface Registered {
  readonly kind: JinjaKind;
  readonly name: string;
  readonly folder: (typeof JINJA_FOLDERS)[number];
  readonly file: ModuleFile;
}

const DECORATOR =
  /^[ \t]*@(?:[\w.]+\.)?(?:jinja_|Jinja)(filter|test|global)\(\s*(?:name\s*=\s*)?(?:['"]([^'"]+)['"])?/gim;

/** What a Python module's text registers with `salt.utils.decorators.jinja`. Nothing in it is run. */
export function jinjaNames(source: string): [JinjaKind, string][] {
  return Array.from(source.matchAll(DECORATOR), ({ 1: kind = '', 2: given, index }) => [
    kind.toLowerCase() as JinjaKind,
    given ?? /^[ \t]*def +(\w+)/m.exec(source.slice(index))?.[1] ?? '',
  ]);
}
