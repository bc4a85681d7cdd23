import type { Dict } from '../../value/value.js';
import type { MasterCore } from '../auth/core.js';
import type { Presence } from '../presence/presence.js';
import type { Deliveries } from './deliveries.js';
import type { KeptJobs } from './waiting.js';

interface HandOutParts extends Pick<MasterCore, 'log'> {
  readonly presence: Presence;
  readonly deliveries: Deliveries;
  readonly kept: KeptJobs;
}

/** Sends a job to those of its minions that are connected to this master, and gives the ones known to be. */
export function handOut(
  { presence, deliveries, kept, log }: HandOutParts,
  jid: string,
  load: Dict,
  minions: readonly string[],
  keptFor: ReadonlySet<string>,
  windowMs: number,
): string[] {
  // A stock minion would run a kept job as it arrives, so it gets it from its line instead.
  const inLine = new Set([...keptFor].filter((id) => presence.isStockSubscriber(id)));
  const sentTo = deliveries.sendWithin(
    windowMs,
    load,
    minions.filter((id) => !inLine.has(id)),
  );
  for (const id of inLine) kept.push(id).catch((error) => log.error(`Cannot send job ${jid} to '${id}'.`, error));
  return [...sentTo, ...inLine];
}
