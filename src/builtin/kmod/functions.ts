import { ArgumentError } from '../../core/errors.js';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { safe, tryTool } from '../../system/command/tool.js';
import { HostFiles } from '../../system/host-files.js';
import { dict } from '../../value/value.js';
import {
  addPersistent,
  availableModules,
  isAmong,
  kernelName,
  loadedModules,
  persistentModules,
  removePersistent,
} from './modules.js';

const mod = safe.word('The module');

/** The modules of one list that the other lacks, and `module` too if it is given. */
function changed(some: readonly string[], others: readonly string[], module?: string): string[] {
  const names = some.filter((name) => !others.includes(name));
  return [...new Set(module === undefined ? names : [...names, kernelName(module)])].sort();
}

export const functions: FunctionTable = {
  available: defineFunction({
    summary: 'List the modules that the running kernel has, including those built into it.',
    params: {},
    run: availableModules,
  }),
  check_available: defineFunction({
    summary: 'Say whether the running kernel has a module.',
    params: { mod },
    run: (a) => isAmong(availableModules(), a.mod),
  }),
  lsmod: defineFunction({
    summary: 'List the loaded modules, with their sizes and the modules that use them.',
    params: {},
    run: () =>
      new HostFiles()
        .rows('/proc/modules')
        .map(([module, size, depcount, users = '']) =>
          dict({ size, module, depcount, deps: users.split(',').filter((user) => /^\w/.test(user)) }),
        ),
  }),
  mod_list: defineFunction({
    summary: 'List the names of the loaded modules.',
    params: { only_persist: p.bool('List instead those that `persist` has saved').default(false) },
    run: (a, ctx) => [...new Set(a.only_persist ? persistentModules(ctx) : loadedModules())].sort(),
  }),
  is_loaded: defineFunction({
    summary: 'Say whether a module is loaded.',
    params: { mod },
    run: (a) => isAmong(loadedModules(), a.mod),
  }),
  load: defineFunction({
    summary: 'Load a module, and list the modules that this loaded or saved.',
    params: {
      mod: safe.operand('The module, and perhaps its parameters'),
      persist: p.bool('Load it at each boot too').default(false),
    },
    examples: ["salt '*' kmod.load br_netfilter persist=True"],
    run: async (a, ctx) => {
      const [module = '', ...parameters] = a.mod.trim().split(/\s+/);
      if (a.persist && parameters.length > 0)
        throw new ArgumentError("A module's parameters cannot be saved with it. Put them in /etc/modprobe.d.");
      const before = loadedModules();
      const { retcode, stderr } = await tryTool(ctx, ['modprobe', '--', module, ...parameters]);
      if (retcode !== 0) return new Outcome(`Error loading module ${a.mod}: ${stderr}`, 1);
      const saved = a.persist && (await addPersistent(ctx, module));
      return changed(loadedModules(), before, saved ? module : undefined);
    },
  }),
  remove: defineFunction({
    summary: 'Unload a module, and list the modules that this unloaded or stopped saving.',
    params: {
      mod,
      persist: p.bool('Stop loading it at boot too').default(false),
      comment: p.bool('Comment out its line instead of deleting it').default(true),
    },
    run: async (a, ctx) => {
      const before = loadedModules();
      const isOnlySaved = a.persist && !isAmong(before, a.mod) && isAmong(persistentModules(ctx), a.mod);
      if (!isOnlySaved) {
        const { retcode, stderr } = await tryTool(ctx, ['rmmod', a.mod]);
        if (retcode !== 0) return new Outcome(`Error removing module ${a.mod}: ${stderr}`, 1);
      }
      const unsaved = a.persist && (await removePersistent(ctx, a.mod, a.comment));
      return changed(before, loadedModules(), unsaved ? a.mod : undefined);
    },
  }),
};
