import { ReturnerQueue, type Write } from '../builtin/returners/queue.js';
import { masterHost } from '../builtin/returners/returner.js';
import { checkReturnerOption, loadReturner, returnerNames, settingsOf } from '../builtin/returners/table.js';
import type { Opts } from '../config/opts.js';
import type { Logger } from '../core/logger.js';
import type { BusEvent, EventBus } from '../protocol/events/bus.js';
import { compileGlob } from '../value/glob.js';
import { dict } from '../value/value.js';

/**
 * Copies the bus's events to the returners of `event_return`, until the returned function is called. In a cluster each
 * master copies the events that began there, so that none is written twice.
 */
export async function returnEvents(
  opts: Opts,
  log: Logger,
  bus: EventBus,
  isRelayed: (event: BusEvent) => boolean,
): Promise<() => Promise<void>> {
  await checkReturnerOption(opts, 'event_return');
  const allowed = opts.get('event_return_whitelist').map(compileGlob);
  const denied = opts.get('event_return_blacklist').map(compileGlob);
  const outlets: { queue: ReturnerQueue; write: Write }[] = [];
  for (const name of returnerNames(opts.get('event_return'))) {
    const returner = await loadReturner(name);
    const write: Write = async (events, signal) => {
      const host = masterHost(opts, signal);
      await returner.writeEvents?.(events, settingsOf(returner, host), host);
    };
    outlets.push({ queue: new ReturnerQueue(name, log), write });
  }
  const unsubscribe = bus.subscribe((event) => {
    const { tag, data } = event;
    if (isRelayed(event) || denied.some((matches) => matches(tag))) return;
    if (allowed.length > 0 && !allowed.some((matches) => matches(tag))) return;
    for (const { queue, write } of outlets) queue.add(dict({ tag, data }), write);
  });
  return async () => {
    unsubscribe();
    await Promise.all(outlets.map(({ queue }) => queue.close()));
  };
}
