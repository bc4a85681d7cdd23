import { p } from '../../plugin/params.js';
import { defineState, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { dict } from '../../value/value.js';
import { hardwareClock, isCurrentZone, setHardwareClock, setZone, zoneParam } from '../system/timezone.js';

function listed(...messages: readonly (string | false)[]): string {
  return messages.filter(Boolean).join(', ');
}

export const states: StateTable = {
  system: defineState({
    summary: "Make sure of the machine's time zone.",
    params: {
      name: zoneParam,
      utc: p.bool('Make the hardware clock keep UTC; otherwise it is left alone').default(true),
    },
    plan: ({ name, utc }, ctx) => {
      const [zone, clock] = [!isCurrentZone(name), utc && hardwareClock() !== 'UTC'];
      if (!zone && !clock) return settled(listed(`Timezone ${name} already set`, utc && `UTC already set to ${name}`));
      return pending(
        listed(zone && `Timezone ${name} needs to be set`, clock && 'UTC needs to be set to True'),
        dict(),
        async () => {
          if (zone) await setZone(ctx, name);
          if (clock) await setHardwareClock(ctx, 'UTC');
          const changes = dict({ timezone: zone ? name : undefined, utc: clock || undefined });
          return succeeded(listed(zone && `Set timezone ${name}`, clock && 'Set UTC to True'), changes);
        },
      );
    },
  }),
};
