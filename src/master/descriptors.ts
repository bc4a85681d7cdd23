import { readFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from '../core/logger.js';
import type { AcceptedMinions } from './auth/keys/accepted-keys.js';

/** A minion holds one connection to each port. Jobs on a stock minion briefly open more. */
const PER_MINION = 2;
const HEADROOM = 1.25;
const FOR_THE_MASTER = 200;
const REVIEW_MS = 60_000;

/** Returns undefined when the limit is enough for that many minions. */
export function descriptorWarning(limit: number, minions: number): string | undefined {
  const needed = Math.ceil(minions * PER_MINION * HEADROOM) + FOR_THE_MASTER;
  if (limit >= needed) return undefined;
  return (
    `The limit on open files is ${limit}, and ${minions} accepted minions need about ${needed}. ` +
    "Raise it with LimitNOFILE in the systemd unit, or 'ulimit -Hn', and restart the master."
  );
}

/** Warns once, as soon as the fleet outgrows the limit. Node has already raised the soft limit to the hard one. */
export async function watchDescriptorLimit(accepted: AcceptedMinions, log: Logger, signal: AbortSignal): Promise<void> {
  const limits = await readFile('/proc/self/limits', 'utf8').catch(() => '');
  const limit = /^Max open files\s+(\d+)/m.exec(limits)?.[1];
  while (limit !== undefined) {
    const warning = descriptorWarning(Number(limit), accepted.ids().length);
    if (warning) return log.warn(warning);
    await sleep(REVIEW_MS, undefined, { signal });
  }
}
