import { readFileSync } from 'node:fs';
import { type Native, waiting } from '../../../languages/jinja/runtime/native.js';
import type { Context } from '../../../plugin/context.js';
import { foldersOf, type ModuleFile, moduleFiles, modulesIn } from '../../extensions/contract/files.js';
import { JINJA_FOLDERS, type JinjaKind, jinjaNames, type Registered } from '../../extensions/contract/jinja.js';
import { Interpreters } from '../../extensions/python/interpreters.js';

function createIndex(): { generation?: number; all: Registered[] } {
  return { all: [] };
}

/** The Jinja filters, tests or globals of the tree's Python. Python starts only when a template calls one. */
export function treeJinja(kind: JinjaKind, ctx: Context): Record<string, Native<unknown>> {
  const [index, { generation }] = [ctx.memo.of(createIndex), ctx.memo.of(Interpreters.create)];
  if (index.generation !== generation) Object.assign(index, { generation, all: registeredIn(ctx) });
  // The first file that has a name keeps it.
  const found = index.all.filter((one) => one.kind === kind).reverse();
  return Object.fromEntries(
    found.map((one): [string, Native<unknown>] => [
      one.name,
      waiting(async (_, args, kwargs) =>
        (await import('../../extensions/plugin-call.js')).callRegistered(one, args, kwargs, ctx),
      ),
    ]),
  );
}

function registeredIn({ opts, log }: Context): Registered[] {
  return JINJA_FOLDERS.flatMap((folder) => {
    const files =
      folder === 'utils' ? modulesIn(foldersOf(opts, folder), 'modules', log) : moduleFiles(opts, folder, log);
    return files.flatMap((file) => jinjaNames(textOf(file)).map(([kind, name]) => ({ kind, name, folder, file })));
  });
}

function textOf({ language, path }: ModuleFile): string {
  try {
    return language === 'python' ? readFileSync(path, 'latin1') : '';
  } catch {
    // A sync has just removed it, or whoever loads it will say why it cannot be read.
    return '';
  }
}
