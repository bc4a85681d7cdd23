import { p } from '../../plugin/params.js';
import {
  defineState,
  impossible,
  pending,
  type StateSpec,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { equal } from '../../value/compare.js';
import { Dict, dict, truthy } from '../../value/value.js';
import { openSchedule } from './current.js';
import { buildItem, ITEM_PARAMS, SAVE_PARAMS, shownItem } from './items.js';

const name = p.str("The job's name");

function switched(verb: 'Enable' | 'Disable'): StateSpec {
  const [enabled, state] = [verb === 'Enable', `${verb.toLowerCase()}d`];
  return defineState({
    summary: `Make sure that a scheduled job is ${state}.`,
    params: { name, ...SAVE_PARAMS },
    toleratesUnknown: true,
    plan: async (a, ctx) => {
      const schedule = await openSchedule(ctx, a.offline);
      const entry = schedule.all.get(a.name);
      if (!(entry instanceof Dict)) return settled(`Job ${a.name} not present in schedule`);
      const comment = `${verb}d job ${a.name} from schedule`;
      if (truthy(entry.get('enabled') ?? true) === enabled) return settled(comment);
      const changes = new Dict([[a.name, state]]);
      return pending(`Job: ${a.name} would be ${state} in schedule.`, changes, async () => {
        await schedule.set(a.name, new Dict(entry).set('enabled', enabled), a.persist);
        return succeeded(comment, changes);
      });
    },
  });
}

export const states: StateTable = {
  present: defineState({
    summary: "Make sure that a job is in the minion's schedule, with these settings.",
    params: { name, ...ITEM_PARAMS, ...SAVE_PARAMS },
    toleratesUnknown: true,
    plan: async (a, ctx) => {
      const [schedule, item] = [await openSchedule(ctx, a.offline), buildItem(a.name, a, ctx)];
      if (typeof item === 'string') return impossible(item);
      const old = shownItem(a.name, schedule.all.get(a.name) ?? null);
      if (equal(item, old)) return settled(`Job ${a.name} in correct state`);
      const changes = new Dict([[a.name, old ? dict({ old, new: item }) : 'added']]);
      return pending(`Job: ${a.name} would be ${old ? 'modified in' : 'added to'} schedule.`, changes, async () => {
        await schedule.set(a.name, item, a.persist);
        return succeeded(old ? `Modifying job ${a.name} in schedule` : `Adding new job ${a.name} to schedule`, changes);
      });
    },
  }),
  absent: defineState({
    summary: "Make sure that a job is not in the minion's schedule.",
    params: { name, ...SAVE_PARAMS },
    toleratesUnknown: true,
    plan: async (a, ctx) => {
      const schedule = await openSchedule(ctx, a.offline);
      if (!schedule.all.has(a.name)) return settled(`Job ${a.name} not present in schedule`);
      const changes = new Dict([[a.name, 'removed']]);
      return pending(`Job: ${a.name} would be deleted from schedule.`, changes, async () => {
        await schedule.set(a.name, null, a.persist);
        return succeeded(`Removed job ${a.name} from schedule`, changes);
      });
    },
  }),
  enabled: switched('Enable'),
  disabled: switched('Disable'),
};
