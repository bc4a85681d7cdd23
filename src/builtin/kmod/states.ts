import type { Awaitable } from '../../core/awaitable.js';
import { p } from '../../plugin/params.js';
import { defineState, pending, type Report, type StateTable, settled } from '../../plugin/state.js';
import { safe } from '../../system/command/tool.js';
import { str } from '../../value/repr.js';
import { dict, sequenceOf, type Value } from '../../value/value.js';
import { availableModules, builtInModules, isAmong, loadedModules, persistentModules } from './modules.js';

const params = {
  name: p.str('The module'),
  persist: p.bool('Do the same at each boot').default(false),
};
const mods = safe.list(safe.word('Several modules, in place of `name`')).optional();

function modulesOf(a: { readonly name: string; readonly mods: string[] | null }): string[] {
  return [...new Set(a.mods ?? [a.name])];
}

function named(modules: readonly string[]): string {
  return `${modules.length === 1 ? 'module' : 'modules'} ${modules.join(', ')}`;
}

/** A line of the comment, or none if it would be about no module. */
function are(modules: readonly string[], what: string): string[] {
  return modules.length === 0 ? [] : [`Kernel ${named(modules)} ${modules.length === 1 ? 'is' : 'are'} ${what}`];
}

/** `change` gives the modules that it changed, or the text of an error. One failure does not stop the rest. */
async function changeEach(
  modules: readonly string[],
  [verb, done]: readonly [verb: string, done: string],
  change: (module: string) => Awaitable<Value>,
): Promise<{ readonly lines: string[] } & Omit<Report, 'comment'>> {
  const [changes, changed, failures] = [dict(), [] as string[], [] as string[]];
  for (const module of modules) {
    const answer = await change(module);
    const names = sequenceOf(answer);
    for (const name of names ?? []) changes.set(name, done.toLowerCase());
    if (names) changed.push(module);
    else failures.push(`Failed to ${verb} kernel module ${module}: ${str(answer)}`);
  }
  const lines = [...(changed.length > 0 ? [`${done} kernel ${named(changed)}`] : []), ...failures];
  return { result: failures.length === 0, changes, lines };
}

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that kernel modules are loaded. One that is built into the kernel counts as loaded.',
    params: { ...params, mods },
    plan: (a, ctx) => {
      const [loaded, builtIn, saved] = [loadedModules(), builtInModules(), a.persist ? persistentModules(ctx) : null];
      const isPresent = (module: string): boolean =>
        (isAmong(loaded, module) || isAmong(builtIn, module)) && (!saved || isAmong(saved, module));
      const already = are(modulesOf(a).filter(isPresent), 'already present');
      const wanted = modulesOf(a).filter((module) => !isPresent(module));
      if (wanted.length === 0) return settled(already.join('\n'));
      return pending([...already, ...are(wanted, 'set to be loaded')].join('\n'), dict(), async () => {
        const available = [...loaded, ...availableModules()];
        const lacking = wanted.filter((module) => !isAmong(available, module));
        const { result, changes, lines } = await changeEach(
          wanted.filter((module) => !lacking.includes(module)),
          ['load', 'Loaded'],
          (module) => ctx.call('kmod.load', [module, a.persist]),
        );
        const comment = [...already, ...are(lacking, 'unavailable'), ...lines].join('\n');
        return { result: result && lacking.length === 0, changes, comment };
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that kernel modules are not loaded.',
    params: { ...params, comment: p.bool('Comment out a saved line instead of deleting it').default(true), mods },
    plan: (a, ctx) => {
      const present = [...loadedModules(), ...(a.persist ? persistentModules(ctx) : [])];
      // The kernel lists a module before those that it uses, and it can unload them only in that order.
      const place = (module: string): number => present.findIndex((other) => isAmong([other], module));
      const unwanted = modulesOf(a).filter((module) => place(module) >= 0);
      if (unwanted.length === 0) return settled(are(modulesOf(a), 'already removed').join('\n'));
      return pending(are(unwanted, 'set to be removed').join('\n'), dict(), async () => {
        const { lines, ...report } = await changeEach(
          unwanted.sort((one, other) => place(one) - place(other)),
          ['remove', 'Removed'],
          (module) => ctx.call('kmod.remove', [module, a.persist, a.comment]),
        );
        return { ...report, comment: lines.join('\n') };
      });
    },
  }),
};
