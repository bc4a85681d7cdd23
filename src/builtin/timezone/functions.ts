import { CommandError } from '../../core/errors.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { runTool } from '../../system/command/tool.js';
import { currentZone, hardwareClock, isCurrentZone, setHardwareClock, setZone, zoneParam } from './zone.js';

export const functions: FunctionTable = {
  get_zone: defineFunction({
    summary: "Give the name of this machine's time zone.",
    params: {},
    run: () => {
      const zone = currentZone();
      if (zone === undefined)
        throw new CommandError('Unable to determine timezone: /etc/localtime is not a link to a zone');
      return zone;
    },
  }),
  get_zonecode: defineFunction({
    summary: "Give the zone's abbreviation, such as CET.",
    params: {},
    run: (_, ctx) => runTool(ctx, ['date', '+%Z']),
  }),
  get_offset: defineFunction({
    summary: 'Give the offset from UTC, such as +0100.',
    params: {},
    run: (_, ctx) => runTool(ctx, ['date', '+%z']),
  }),
  zone_compare: defineFunction({
    summary: "Tell whether this is the machine's time zone.",
    params: { timezone: zoneParam },
    run: (a) => isCurrentZone(a.timezone),
  }),
  set_zone: defineFunction({
    summary: "Set the machine's time zone.",
    params: { timezone: zoneParam },
    examples: ["salt '*' timezone.set_zone Etc/UTC"],
    run: (a, ctx) => setZone(ctx, a.timezone).then(() => true),
  }),
  get_hwclock: defineFunction({
    summary: 'Tell whether the hardware clock keeps `UTC` or `localtime`.',
    params: {},
    run: hardwareClock,
  }),
  set_hwclock: defineFunction({
    summary: 'Choose which time the hardware clock keeps.',
    params: { clock: p.oneOf('The kind of time', ['UTC', 'localtime']) },
    run: (a, ctx) => setHardwareClock(ctx, a.clock).then(() => true),
  }),
};
