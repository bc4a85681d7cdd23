import { connectToMaster } from '../../client/connect.js';
import type { Context } from '../../plugin/context.js';
import { pack, unpack } from '../../protocol/codec.js';
import { REACTOR_USER } from '../../protocol/extensions.js';
import { type Host, runnerContext } from '../../runtime/local.js';
import { type Dict, deepCopy } from '../../value/value.js';
import { serveRenders } from '../pools/thread-host.js';
import { renderReactions } from './render.js';
import type { ReactorTask } from './task.js';

/** Grains are too slow to load for each event. */
function createGrainsCache(): { grains?: Dict } {
  return {};
}

async function render(host: Host, { location, tag, data }: ReactorTask): Promise<Uint8Array> {
  let ctx: Context | undefined;
  try {
    const cache = host.caches?.of(createGrainsCache) ?? {};
    const fleet = await connectToMaster(host.opts, { onBehalfOf: REACTOR_USER });
    ctx = (await runnerContext(host, cache.grains && deepCopy(cache.grains))).derive({ fleet });
    cache.grains ??= deepCopy(ctx.grains);
    return pack(await renderReactions(ctx, location, tag, unpack(data) as Dict));
  } catch (error) {
    host.log.error(`The reactor file ${location} failed on the event '${tag}'`, error);
    return pack([]);
  } finally {
    await ctx?.memo.release();
  }
}

serveRenders(render);
