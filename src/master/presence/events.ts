import { setTimeout as sleep } from 'node:timers/promises';
import type { Service } from '../../core/lifecycle.js';
import type { EventBus } from '../../protocol/events/bus.js';
import { dict } from '../../value/value.js';
import type { Presence } from './presence.js';

const CHECK_MS = 1000;

/** Fires Salt's `presence_events`. In a cluster, only the master for which `leads` is true fires them. */
export function presenceEvents(presence: Presence, bus: EventBus, intervalMs: number, leads: () => boolean): Service {
  return async (signal) => {
    let [before, due] = [new Set<string>(), 0];
    for (;;) {
      await sleep(CHECK_MS, undefined, { signal });
      const present = new Set(presence.present());
      const fresh = [...present].filter((id) => !before.has(id));
      const lost = [...before].filter((id) => !present.has(id));
      const changed = fresh.length + lost.length > 0;
      before = present;
      if (!leads()) continue;
      if (changed) bus.fire('salt/presence/change', dict({ new: fresh, lost }));
      if (!changed && performance.now() < due) continue;
      due = performance.now() + intervalMs;
      bus.fire('salt/presence/present', dict({ present: [...present] }));
    }
  };
}
