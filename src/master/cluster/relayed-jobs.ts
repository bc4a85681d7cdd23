/** Both ends of the relay: the messages about jobs that this master sends, and what it does with the others'. */

import type { Logger } from '../../core/logger.js';
import type { BusEvent } from '../../protocol/events/bus.js';
import type { Capabilities } from '../../protocol/transport.js';
import type { PostgresStore } from '../../store/postgres/open.js';
import { Dict, sequenceOf } from '../../value/value.js';
import { SHORTEST_WINDOW_MS } from '../jobs/deliveries.js';
import type { Offer, Relay } from '../jobs/relay.js';
import type { JobService } from '../jobs/service.js';
import { narrowed } from '../jobs/targets.js';
import type { Presence } from '../presence/presence.js';
import type { ReceivedMessage } from './message.js';
import type { ClusterOutbox } from './outbox.js';

export interface RelayedJobParts {
  readonly log: Logger;
  readonly transport: Capabilities;
  readonly presence: Presence;
  readonly jobs: JobService;
  readonly relay: Relay;
}

/** `relayed` collects the events that the others get without the bus's help. */
export function relayThrough(outbox: ClusterOutbox, { jobs }: PostgresStore, relayed: WeakSet<BusEvent>): Relay {
  return {
    offer: ({ load, ...offer }) => outbox.send({ kind: 'offer', ...offer }, load),
    withdraw: (jid) => void outbox.send({ kind: 'withdraw', jid }),
    reached: (jid, ids) => void outbox.send({ kind: 'reached', jid, ids }),
    addReturn: async (result, event) => {
      relayed.add(event);
      return jobs.addReturn(result, await outbox.announcement(result.jid, result.id, event));
    },
    returnedAmong: (id, jids) => jobs.returnedAmong(id, jids),
    answered: (jid, id, value) => void outbox.send({ kind: 'answered', jid, id }, value),
    progressed: (jid, id, steps) => void outbox.send({ kind: 'progressed', jid, id }, [...steps]),
  };
}

export function receiveJobMessage(parts: RelayedJobParts, { message, payload, ageMs }: ReceivedMessage): void {
  const { deliveries, probes, trackers } = parts.jobs;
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
      deliveries.reachedByOtherMaster(message.jid, message.ids);
      break;
    case 'answered':
      deliveries.returned(message.jid, message.id);
      probes.answer(message.jid, message.id, payload);
      break;
    case 'progressed':
      deliveries.returned(message.jid, message.id);
      trackers.get(message.jid)?.progressed(message.id, sequenceOf(payload) ?? []);
      break;
    case 'returned':
      deliveries.returned(message.jid, message.id);
      trackers
        .get(message.jid)
        ?.collect(message.id)
        .catch((error) =>
          parts.log
            .child({ jid: message.jid, minion: message.id })
            .error(`Cannot read a result of job ${message.jid}.`, error),
        );
  }
}

/**
 * Tells our minions on this master of waiting jobs that they have not fetched, as when the master that stored one died
 * before it could offer it. `WaitingJobs.unblock` does as much for stock minions.
 */
export async function remindOfWaitingJobs({ presence, jobs }: RelayedJobParts, store: PostgresStore): Promise<void> {
  for (const [jid, minions] of await store.waiting.unclaimed(Date.now())) {
    const ids = minions.filter((id) => presence.connectionOf(id) === 'ours');
    const job = ids.length > 0 ? await store.jobs.get(jid) : undefined;
    if (job) jobs.deliveries.send(narrowed(job.load, ids), ids);
  }
}

function takeOffer({ transport, presence, jobs, relay }: RelayedJobParts, offer: Offer): void {
  const { jid, load, minions, windowMs } = offer;
  const [waitingFor, gone, sent] = [new Set(offer.keptFor), new Set(offer.gone), new Set(offer.sent)];
  // A waiting job has a deadline of its own, which its queue enforces.
  const due = (id: string): boolean => waitingFor.has(id) || (windowMs > 0 && !gone.has(id));
  const exact = transport.confirmsDelivery;
  const ids = minions.filter((id) => due(id) && !(exact && sent.has(id)));
  // A broadcast reaches every minion that is here, so it must name those that may run it.
  const reachesOthers =
    !exact && (windowMs <= 0 || minions.some((id) => !due(id) && presence.localStatus(id) !== 'gone'));
  const sentHere = jobs.publisher.sendLocally(reachesOthers ? narrowed(load, ids) : load, ids, waitingFor, windowMs);
  if (sentHere.length > 0) relay.reached(jid, sentHere);
  const reached = new Set([...sent, ...sentHere, ...minions.filter((id) => presence.isOnOtherMaster(id))]);
  const late = minions.filter((id) => due(id) && !waitingFor.has(id));
  jobs.deliveries.open(jid, load, late, reached, offer);
}
