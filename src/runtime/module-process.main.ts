import { Opts } from '../config/opts.js';
import { messageOf } from '../core/errors.js';
import { serveTasks } from '../core/serve-tasks.js';
import { Memo } from '../plugin/context.js';
import { Outcome } from '../plugin/function.js';
import { moduleFiles } from '../tree/extensions/contract/files.js';
import { loadFunctions } from '../tree/extensions/loaded.js';
import type { ModuleTask } from '../tree/extensions/module-process.js';
import { fromWire, toWire, type Wire } from '../tree/extensions/python/wire.js';
import { Dict, type Value } from '../value/value.js';
import { compilePillarFor, grainsContext, type Host } from './local.js';

/** Returns each of a module's functions' results. A function that takes `grains` is given those known so far. */
async function grainsOf(input: Dict, host: Host, memo: Memo): Promise<Value[]> {
  const grains = input.get('grains') as Dict;
  const ctx = grainsContext(host, grains).derive({ memo });
  const file = moduleFiles(host.opts, 'grains', host.log).find(({ path }) => path === input.get('path'));
  const loaded = file && (await loadFunctions(file, ctx));
  if (!loaded || 'unavailable' in loaded) return [];
  const parts: Value[] = [];
  for (const [name, spec] of loaded.members) {
    const kwargs = new Dict(Object.hasOwn(spec.params, 'grains') ? [['grains', grains]] : []);
    try {
      const result = await spec.run({ args: [], kwargs }, ctx);
      const part = result instanceof Outcome ? result.value : result;
      parts.push(part);
      // The module's next function sees these grains.
      if (part instanceof Dict) grains.update(part);
    } catch (error) {
      host.log.error(`The function '${name}' in ${file.label} gave no grains: ${messageOf(error)}`);
    }
  }
  return parts;
}

function pillarOf(input: Dict, host: Host): Promise<Dict> {
  return compilePillarFor(host, host.opts.get('id'), {
    grains: input.get('grains') as Dict,
    saltenv: input.get('saltenv') as string | null,
    pillarenv: input.get('pillarenv') as string | null,
    override: input.get('override') as Dict | undefined,
  });
}

serveTasks((wireOpts: Wire, { log, signal }) => {
  const [host, memo] = [{ opts: Opts.fromValue(fromWire(wireOpts)), log, signal }, new Memo()];
  return async (task: ModuleTask) => {
    const input = fromWire(task.input) as Dict;
    return toWire(await (task.name === 'grains' ? grainsOf(input, host, memo) : pillarOf(input, host)));
  };
});
