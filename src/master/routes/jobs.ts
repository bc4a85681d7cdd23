import { isJid } from '../../core/jid.js';
import { NOT_HEARD, PROGRESS_COMMAND, PULL_COMMAND, readPull, writePullReply } from '../../protocol/extensions.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';
import type { MinionRoutes } from '../auth/route.js';
import type { ReturnParts, Returns } from '../jobs/returns.js';

/** The sealed commands by which minions get jobs and report on them. */
export function jobRoutes(parts: ReturnParts, returns: Returns): MinionRoutes {
  return {
    _return: (who, load) => returns.receive(who, load),
    [PULL_COMMAND]: ({ id }, load) => pull(parts, id, load),
    [PROGRESS_COMMAND]: ({ id }, load) => progress(parts, id, load),
  };
}

async function pull({ presence, deliveries, kept, store, log }: ReturnParts, id: string, load: Dict): Promise<Value> {
  const request = readPull(load);
  const wasStock = !presence.isExtended(id);
  if (!presence.claim(id, request.topic)) return writePullReply(NOT_HEARD);
  if (wasStock) {
    await kept.dropDelivered(id);
    // Saved at once, as it decides whether jobs can be kept for this minion after a crash.
    const sighting = { id, lastSeen: Date.now(), extended: true };
    store.minions.saveSightings([sighting]).catch((error) => log.error(`Cannot record minion '${id}'.`, error));
  }
  const next = request.starting ? undefined : await kept.pull(id, request);
  // A minion that is starting counts as reached by these, so they wait for it as for any slow one.
  const missed = deliveries.pull(id);
  const jobs = request.starting ? [] : [...(next ? [next] : []), ...missed];
  return writePullReply({ heard: true, jobs, clock: Math.ceil(performance.now()) });
}

function progress({ trackers, relay }: ReturnParts, id: string, load: Dict): Value {
  const [jid, steps] = [str(load.get('jid') ?? null), sequenceOf(load.get('progress')) ?? []];
  const tracker = trackers.get(jid);
  if (tracker) tracker.progressed(id, steps);
  else if (isJid(jid)) relay?.progressed(jid, id, steps);
  return new Dict();
}
