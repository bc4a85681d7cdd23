import { isJid } from '../../core/jid.js';
import { PROGRESS_COMMAND, PULL_COMMAND, readPull, writePullReply } from '../../protocol/extensions.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';
import type { MinionRoutes } from '../routes/route.js';
import type { ReturnParts, Returns } from './returns.js';

/** The sealed commands by which minions get jobs and report on them. */
export function jobRoutes(parts: ReturnParts, returns: Returns): MinionRoutes {
  return {
    _return: ({ id }, load) => returns.receive(id, load),
    [PULL_COMMAND]: ({ id }, load) => pull(parts, id, load),
    [PROGRESS_COMMAND]: ({ id }, load) => progress(parts, id, load),
  };
}

async function pull({ presence, deliveries, kept, store, log }: ReturnParts, id: string, load: Dict): Promise<Value> {
  const request = readPull(load);
  const wasStock = !presence.isExtended(id);
  if (!presence.claim(id, request.topic)) return writePullReply({ heard: false, jobs: [] });
  if (wasStock) {
    await kept.dropDelivered(id);
    // Saved at once, as it decides whether jobs can be kept for this minion after a crash.
    const sighting = { id, lastSeen: Date.now(), extended: true };
    store.minions.saveSightings([sighting]).catch((error) => log.error(`Cannot record minion '${id}'.`, error));
  }
  const next = await kept.pull(id, request);
  return writePullReply({ heard: true, jobs: [...(next ? [next] : []), ...deliveries.pull(id)] });
}

function progress({ trackers, relay }: ReturnParts, id: string, load: Dict): Value {
  const [jid, steps] = [str(load.get('jid') ?? null), sequenceOf(load.get('progress')) ?? []];
  const tracker = trackers.get(jid);
  if (tracker) tracker.progressed(id, steps);
  else if (isJid(jid)) relay?.progressed(jid, id, steps);
  return new Dict();
}
