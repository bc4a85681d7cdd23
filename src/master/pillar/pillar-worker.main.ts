import { pack, unpack } from '../../protocol/codec.js';
import { compilePillarFor, type Host, onBehalfOf } from '../../runtime/local.js';
import { WarmPython } from '../../tree/extensions/python/warm.js';
import { assignedByMasterTops } from '../../tree/state/master-tops.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { serveRenders } from '../pools/thread-host.js';
import { type PillarTask, RENDER_FAILED, TOPS_FAILED, type TopsTask } from './task.js';

async function pillarOf(host: Host, task: PillarTask, python: WarmPython): Promise<Value> {
  const { id, grains, override, extra, saltenv, pillarenv } = task;
  try {
    const request = {
      grains: unpack(grains) as Dict,
      override: override && (unpack(override) as Dict),
      extra: extra && (unpack(extra) as Dict),
      saltenv,
      pillarenv,
    };
    return await compilePillarFor(host, id, request, python);
  } catch (error) {
    if (!host.signal.aborted) host.log.error(`The pillar of ${id} could not be rendered`, error);
    return dict({ _errors: [RENDER_FAILED] });
  }
}

/** The cause of a failure may quote the classifier's output, so it stays in the log. */
async function topsOf(host: Host, { id, minionOpts }: TopsTask, python: WarmPython): Promise<Value> {
  try {
    const claimed = unpack(minionOpts) as Dict;
    const grains = claimed.get('grains');
    const minion = { id, grains: grains instanceof Dict ? grains : new Dict(), python };
    return await onBehalfOf(host, minion, (ctx) => assignedByMasterTops(ctx, claimed));
  } catch (error) {
    if (!host.signal.aborted) host.log.error(`The states of ${id} are not known`, error);
    return TOPS_FAILED;
  }
}

const python = new WarmPython();

serveRenders(
  async (shared, task: PillarTask | TopsTask) => {
    const host = { ...shared, log: shared.log.child({ minion: task.id }) };
    return pack(await ('minionOpts' in task ? topsOf(host, task, python) : pillarOf(host, task, python)));
  },
  () => python.close(),
);
