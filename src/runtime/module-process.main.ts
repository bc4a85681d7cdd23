import { Opts } from '../config/opts.js';
import { messageOf, UnavailableError } from '../core/errors.js';
import { serveTasks } from '../core/serve-tasks.js';
import { type Context, Memo } from '../plugin/context.js';
import { Outcome } from '../plugin/function.js';
import { moduleFiles } from '../tree/extensions/contract/files.js';
import { loadFunctions } from '../tree/extensions/loaded.js';
import type { ModuleTask } from '../tree/extensions/module-process.js';
import { withCustomModules } from '../tree/extensions/overlay.js';
import { findPlugin } from '../tree/extensions/plugin-call.js';
import { howToGet } from '../tree/extensions/plugins.js';
import { fromWire, toWire, type Wire } from '../tree/extensions/python/wire.js';
import { sdbDriver } from '../tree/sdb/drivers.js';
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

/** The context of a plugin that runs outside any job. It has no master. */
function pluginContext(host: Host, memo: Memo, grains: Dict, pillar: Dict): Context {
  return withCustomModules(grainsContext(host, grains).derive({ memo, pillar }));
}

async function sdbValueOf(input: Dict, host: Host, memo: Memo): Promise<Value> {
  const ctx = pluginContext(host, memo, input.get('grains') as Dict, input.get('pillar') as Dict);
  const driver = await sdbDriver(input.get('name') as string, ctx);
  return driver.get(ctx, { key: input.get('key') as string, profile: input.get('profile') as Dict });
}

/** Without `data`, this only loads the outputter, and gives None or else how to get it. False leaves it to the built-in one. */
async function outputOf(input: Dict, host: Host, memo: Memo): Promise<Value> {
  const [name, data] = [input.get('name') as string, input.get('data')];
  const isBuiltIn = input.get('isBuiltIn') === true;
  const plugin = await findPlugin('output', name, pluginContext(host, memo, new Dict(), new Dict()), isBuiltIn);
  if (!plugin && isBuiltIn) return false;
  if (!plugin && data === undefined) return howToGet('output', name, host);
  if (!plugin?.parameters('output')) throw new UnavailableError("It has no function 'output'.");
  return data === undefined ? null : plugin.call('output', { args: [data], kwargs: new Dict() });
}

const TASKS = { grains: grainsOf, pillar: pillarOf, sdb: sdbValueOf, output: outputOf };

serveTasks((wireOpts: Wire, { log, signal }) => {
  const [host, memo] = [{ opts: Opts.fromValue(fromWire(wireOpts)), log, signal }, new Memo()];
  return async (task: ModuleTask) => {
    const input = fromWire(task.input) as Dict;
    return toWire(await TASKS[task.name](input, host, memo));
  };
});
