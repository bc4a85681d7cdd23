import { p } from '../../plugin/params.js';
import { perform } from '../../plugin/perform.js';
import { defineState, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { dict, truthy } from '../../value/value.js';
import { zoneParam } from './zone.js';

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
    plan: async ({ name, utc }, ctx) => {
      const zone = !truthy(await ctx.call('timezone.zone_compare', [name]));
      const clock = utc && (await ctx.call('timezone.get_hwclock')) !== 'UTC';
      if (!zone && !clock) return settled(listed(`Timezone ${name} already set`, utc && `UTC already set to ${name}`));
      return pending(
        listed(zone && `Timezone ${name} needs to be set`, clock && 'UTC needs to be set to True'),
        dict(),
        async () => {
          if (zone) await perform(ctx, 'timezone.set_zone', [name]);
          if (clock) await perform(ctx, 'timezone.set_hwclock', ['UTC']);
          const changes = dict({ timezone: zone ? name : undefined, utc: clock || undefined });
          return succeeded(listed(zone && `Set timezone ${name}`, clock && 'Set UTC to True'), changes);
        },
      );
    },
  }),
};
