import { Opts } from '../config/opts.js';
import { messageOf } from '../core/errors.js';
import { loggerTo } from '../core/logger.js';
import { Memo } from '../plugin/context.js';
import { Outcome } from '../plugin/function.js';
import type { FromApart, Task } from '../tree/extensions/apart.js';
import { moduleFiles } from '../tree/extensions/contract/files.js';
import { loadFunctions } from '../tree/extensions/loaded.js';
import { fromWire, toWire } from '../tree/extensions/python/wire.js';
import { Dict, type Value } from '../value/value.js';
import { compilePillarFor, grainsContext, type Host } from './local.js';

function tell(message: FromApart): void {
  process.send?.(message);
}

/** What each of a module's functions returns. One that takes `grains` is given those that are known so far. */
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
      // For the module's next function.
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

function serve(): void {
  const log = loggerTo(tell);
  const memo = new Memo();
  process.on('disconnect', () => process.exit());
  process.on('message', async (task: Task) => {
    const host = { opts: Opts.fromValue(fromWire(task.opts)), log, signal: new AbortController().signal };
    const input = fromWire(task.input) as Dict;
    try {
      tell({ result: toWire(await (task.name === 'grains' ? grainsOf(input, host, memo) : pillarOf(input, host))) });
    } catch (error) {
      tell({ failure: messageOf(error) });
    }
  });
}

serve();
