import { pack, unpack } from '../../protocol/codec.js';
import { compilePillarFor, type Host } from '../../runtime/local.js';
import { type Dict, dict } from '../../value/value.js';
import { serveRenders } from '../pools/thread-host.js';
import { type PillarTask, RENDER_FAILED } from './task.js';

async function render(host: Host, { id, grains, override, saltenv, pillarenv }: PillarTask): Promise<Uint8Array> {
  const log = host.log.child({ minion: id });
  try {
    const request = {
      grains: unpack(grains) as Dict,
      override: override && (unpack(override) as Dict),
      saltenv,
      pillarenv,
    };
    return pack(await compilePillarFor({ ...host, log }, id, request));
  } catch (error) {
    if (!host.signal.aborted) log.error(`The pillar of ${id} could not be rendered`, error);
    return pack(dict({ _errors: [RENDER_FAILED] }));
  }
}

serveRenders(render);
