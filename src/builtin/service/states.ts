import { p } from '../../plugin/params.js';
import { defineState, type StateSpec, type StateTable, settled } from '../../plugin/state.js';
import { serviceName as name, runlevelsParam as runlevels } from '../../system/services/choose.js';
import { activityParams, planActivity, planMissing, planReaction } from './activity.js';
import { planBoot, planMask } from './boot.js';
import { ManagedService } from './service.js';

function activity(running: boolean, summary: string): StateSpec {
  return defineState({
    summary,
    params: activityParams,
    toleratesUnknown: true,
    plan: async (a, ctx, site) => planActivity(await ManagedService.of(a, ctx, site), a, running),
    planWatch: async (a, ctx, site) => planReaction(await ManagedService.of(a, ctx, site), a, running),
  });
}

function boot(enable: boolean, summary: string): StateSpec {
  return defineState({
    summary,
    params: { name, runlevels },
    toleratesUnknown: true,
    plan: async (a, ctx, site) => {
      const service = await ManagedService.of(a, ctx, site);
      if (await service.is('available')) return planBoot(service, enable, 'in the desired state');
      return enable ? planMissing(a.name, 'enabled', false) : settled(`The named service ${a.name} is not available`);
    },
  });
}

function mask(masked: boolean, summary: string): StateSpec {
  return defineState({
    summary,
    params: { name, runtime: p.bool('The mask that lasts only until the next boot').default(false) },
    plan: async (a, ctx, site) => planMask(await ManagedService.of(a, ctx, site), masked, a.runtime),
  });
}

export const states: StateTable = {
  running: activity(true, 'Make sure that a service is running. A change in a watched state restarts or reloads it.'),
  dead: activity(false, 'Make sure that a service is not running.'),
  enabled: boot(true, 'Make sure that a service starts at boot.'),
  disabled: boot(false, 'Make sure that a service does not start at boot.'),
  masked: mask(true, 'systemd: make sure that a unit is masked, so that nothing can start it.'),
  unmasked: mask(false, 'systemd: make sure that a unit is not masked.'),
};
