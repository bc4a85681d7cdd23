import { Outlet } from '../builtin/returners/outlet.js';
import { masterHost } from '../builtin/returners/returner.js';
import { checkReturnerOption, returnersIn, settingsOf } from '../builtin/returners/table.js';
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
  await checkReturnerOption({ opts, log }, 'event_return');
  const allowed = opts.get('event_return_whitelist').map(compileGlob);
  const denied = opts.get('event_return_blacklist').map(compileGlob);
  const outlets = returnersIn(opts, 'event_return').map((name) => new Outlet(name, { opts, log }));
  const feeds = outlets.map((outlet) =>
    outlet.feed(async (returner, events, signal) => {
      const host = masterHost(opts, signal);
      await returner.writeEvents?.(events, settingsOf(returner, host), host);
    }),
  );
  const unsubscribe = bus.subscribe((event) => {
    const { tag, data } = event;
    if (isRelayed(event) || denied.some((matches) => matches(tag))) return;
    if (allowed.length > 0 && !allowed.some((matches) => matches(tag))) return;
    for (const feed of feeds) feed(dict({ tag, data }));
  });
  return async () => {
    unsubscribe();
    await Promise.all(outlets.map((outlet) => outlet.close()));
  };
}
