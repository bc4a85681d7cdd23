/** Prints the names that can complete a word: `<config folder> <kind> [<name> [keywords]]`. */

import { distributionGrains } from '../../builtin/grains/core/distribution.js';
import { systemGrains } from '../../builtin/grains/core/system.js';
import { loadConfig } from '../../config/load.js';
import { isExplained } from '../../core/errors.js';
import type { Namespace } from '../../plugin/catalog.js';
import type { FunctionSpec } from '../../plugin/function.js';
import { createCatalog } from '../../runtime/catalog.js';
import { ALL_STATES, matchKeys } from '../../store/key-match.js';
import type { KeyState } from '../../store/key-store.js';
import { openKeyStore } from '../../store/keys/open.js';
import { HostFiles } from '../../system/host-files.js';
import { isGlob } from '../../value/glob.js';

async function names([configDir, kind, name = '', keywords]: readonly string[]): Promise<string[]> {
  if (kind === 'minion' || kind === 'key')
    return ids(configDir || undefined, kind === 'key' ? ALL_STATES : ['accepted']);
  const host = new HostFiles();
  const catalog = createCatalog(systemGrains(host).update(distributionGrains(host)));
  const namespace = kind === 'runner' ? catalog.runners : catalog.functions;
  return keywords ? keywordsOf(await namespace.find(name)) : functionNames(namespace, name);
}

/** A minion chooses its own ID. One that would be read as a flag, or as a target of several, is not offered. */
async function ids(configDir: string | undefined, states: readonly KeyState[]): Promise<string[]> {
  const { opts } = await loadConfig('master', configDir, undefined, { program: 'client' });
  const store = await openKeyStore(opts);
  const found = await matchKeys(store, states, undefined).finally(() => store.close());
  return [...new Set([...found.values()].flat())].filter((id) => !isGlob(id) && !/^-|,/.test(id));
}

/** Returns modules until the text matches only one, and then that module's functions. */
async function functionNames(namespace: Namespace<FunctionSpec>, typed: string): Promise<string[]> {
  const modules = namespace.modules().filter((module) => `${module}.`.startsWith(typed.replace(/\..*/s, '.')));
  const [only] = modules;
  if (only === undefined || modules.length > 1) return modules.map((module) => `${module}.`);
  return [...(await namespace.members(only)).keys()];
}

function keywordsOf(spec: FunctionSpec | undefined): string[] {
  return Object.entries(spec?.params ?? {}).flatMap(([name, { kind }]) => (kind === 'named' ? [`${name}=`] : []));
}

names(process.argv.slice(2)).then(
  (found) => process.stdout.write(found.map((name) => `${name}\n`).join('')),
  (error: unknown) => {
    // A user who may not read the config or the keys just gets no candidates.
    if (!isExplained(error)) throw error;
  },
);
