/** Both ends of the relay: what this master says of jobs, and what it does on hearing the others. */
import type { BusEvent } from '../../protocol/events/bus.js';
import type { PostgresStore } from '../../store/postgres/open.js';
import { Dict, sequenceOf } from '../../value/value.js';
import { SHORTEST_WINDOW_MS } from '../jobs/deliveries.js';
import { handOut } from '../jobs/hand-out.js';
import type { Offer, Relay } from '../jobs/relay.js';
import type { ReturnParts } from '../jobs/returns.js';
import { narrowed } from '../jobs/targets.js';
import type { Received } from './message.js';
import type { Outbox } from './outbox.js';

/** `relayed` collects the events that the others get without the bus's help. */
export function relayThrough(outbox: Outbox, { jobs }: PostgresStore, relayed: WeakSet<BusEvent>): Relay {
  return {
    offer: ({ load, ...offer }) => outbox.send({ kind: 'offer', ...offer }, load),
    withdraw: (jid) => void outbox.send({ kind: 'withdraw', jid }),
    reached: (jid, ids) => void outbox.send({ kind: 'reached', jid, ids }),
    addReturn: async (result, event) => {
      relayed.add(event);
      return jobs.addReturn(result, await outbox.announcement(result.jid, result.id, event));
    },
    answered: (jid, id, value) => void outbox.send({ kind: 'answered', jid, id }, value),
    progressed: (jid, id, steps) => void outbox.send({ kind: 'progressed', jid, id }, [...steps]),
  };
}

export function hearOfJob(parts: ReturnParts, { message, payload, ageMs }: Received): void {
  const { deliveries, probes, trackers, log } = parts;
  switch (message.kind) {
    case 'offer': {
      const windowMs = Math.max(message.windowMs, SHORTEST_WINDOW_MS) - ageMs;
      if (payload instanceof Dict) takeOffer(parts, { ...message, load: payload, windowMs });
      break;
    }
    case 'withdraw':
      deliveries.close(message.jid);
      break;
    case 'reached':
      deliveries.reachedElsewhere(message.jid, message.ids);
      break;
    case 'answered':
      deliveries.returned(message.jid, message.id);
      probes.answer(message.jid, message.id, payload);
      break;
    case 'progressed':
      trackers.get(message.jid)?.progressed(message.id, sequenceOf(payload) ?? []);
      break;
    case 'returned':
      deliveries.returned(message.jid, message.id);
      trackers
        .get(message.jid)
        ?.collect(message.id)
        .catch((error) => log.error(`Cannot read a result of job ${message.jid}.`, error));
  }
}

/**
 * Tells our minions here of kept jobs that they have not fetched, as when the master that stored one died before it could
 * offer it. `KeptJobs.unblock` does as much for stock minions.
 */
export async function remindOfKeptJobs(parts: ReturnParts, { jobs, waiting }: PostgresStore): Promise<void> {
  for (const [jid, minions] of await waiting.unclaimed(Date.now())) {
    const ids = minions.filter((id) => parts.presence.attendance(id) === 'ours');
    const job = ids.length > 0 ? await jobs.get(jid) : undefined;
    if (job) parts.deliveries.send(narrowed(job.load, ids), ids);
  }
}

function takeOffer(parts: ReturnParts, offer: Offer): void {
  const { presence, deliveries, relay } = parts;
  const { jid, load, minions, windowMs } = offer;
  const [keptFor, gone, sent] = [new Set(offer.keptFor), new Set(offer.gone), new Set(offer.sent)];
  // A kept job has a deadline of its own, which its line enforces.
  const due = (id: string): boolean => keptFor.has(id) || (windowMs > 0 && !gone.has(id));
  const targeted = presence.visibility === 'tcp';
  const ids = minions.filter((id) => due(id) && !(targeted && sent.has(id)));
  // A broadcast reaches every minion that is here, so it must name those that may run it.
  const overheard = !targeted && (windowMs <= 0 || minions.some((id) => !due(id) && presence.here(id) !== 'gone'));
  const sentHere = handOut(parts, jid, overheard ? narrowed(load, ids) : load, ids, keptFor, windowMs);
  if (sentHere.length > 0) relay?.reached(jid, sentHere);
  const reached = new Set([...sent, ...sentHere, ...minions.filter((id) => presence.isElsewhere(id))]);
  const late = minions.filter((id) => due(id) && !keptFor.has(id));
  deliveries.open(jid, load, late, reached, offer);
}
