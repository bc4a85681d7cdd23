import { p } from '../../plugin/params.js';
import {
  defineState,
  impossible,
  type Plan,
  pending,
  type StateSpec,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { equal } from '../../value/compare.js';
import { Dict, type Value } from '../../value/value.js';
import { changeBetween, faultIn, isEnabled, switchedTo } from './config.js';
import { type CurrentBeacons, openBeacons } from './current.js';

const name = p.str("The beacon's name");
const save = p.bool("Also write the minion's beacons to its config").default(false);

interface BeaconArgs {
  readonly name: string;
  readonly save?: boolean;
}

interface Change {
  readonly config: Value;
  readonly changes: Dict;
  readonly predicted: string;
  readonly done: string;
}

function changing(beacons: CurrentBeacons, a: BeaconArgs, { config, changes, predicted, done }: Change): Plan {
  const note = (words: string): string => (a.save ? `\nBeacon ${a.name} ${words}` : '');
  return pending(predicted + note('would be saved'), changes, async () => {
    await beacons.set(a.name, config);
    if (a.save) await beacons.save();
    return succeeded(done + note('saved'), changes);
  });
}

/** The running minion is as it should be, but its config may not be. */
async function savedIfAsked(beacons: CurrentBeacons, a: BeaconArgs, comment: string): Promise<Plan> {
  if (!a.save) return settled(comment);
  const saved = `${comment}\nBeacon ${a.name} saved`;
  if (await beacons.isSaved()) return settled(saved);
  const changes = new Dict([[a.name, 'saved']]);
  return pending(`${comment}\nBeacon ${a.name} would be saved`, changes, async () => {
    await beacons.save();
    return succeeded(saved, changes);
  });
}

function switched(enabled: boolean): StateSpec {
  const verb = enabled ? 'enable' : 'disable';
  return defineState({
    summary: `Make sure that a beacon is ${verb}d in the running minion.`,
    params: { name },
    toleratesUnknown: true,
    plan: async (a, ctx) => {
      const beacons = await openBeacons(ctx);
      const old = beacons.all.get(a.name);
      if (old === undefined)
        return settled(enabled ? `${a.name} not a configured beacon` : `Job ${a.name} is not configured.`);
      const done = enabled ? `Enabled ${a.name} from beacons` : `Disabled beacon ${a.name}.`;
      if (isEnabled(old) === enabled) return settled(done);
      const refusal = beacons.refusal(verb, a.name);
      if (refusal) return impossible(refusal);
      const [changes, predicted] = [new Dict([[a.name, `${verb}d`]]), `Beacon ${a.name} would be ${verb}d.`];
      return changing(beacons, a, { config: switchedTo(enabled, old), changes, predicted, done });
    },
  });
}

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that the minion runs a beacon, with these settings.',
    params: { name, save, settings: p.extra("The beacon's settings") },
    plan: async (a, ctx) => {
      const [beacons, config] = [await openBeacons(ctx), Array.from(a.settings, (setting) => new Dict([setting]))];
      const old = beacons.all.get(a.name);
      if (equal(old ?? null, config)) return savedIfAsked(beacons, a, `Job ${a.name} in correct state`);
      const fault = beacons.refusal('modify', a.name) ?? (await faultIn(a.name, config, ctx));
      if (fault) return impossible(fault);
      return changing(beacons, a, {
        config,
        changes: old === undefined ? new Dict([[a.name, 'added']]) : changeBetween(old, config),
        predicted: `Beacon: ${a.name} would be ${old === undefined ? 'added' : 'modified'}.`,
        done: old === undefined ? `Adding ${a.name} to beacons` : `Modifying ${a.name} in beacons`,
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that the minion does not run a beacon.',
    params: { name, save },
    toleratesUnknown: true,
    plan: async (a, ctx) => {
      const beacons = await openBeacons(ctx);
      if (!beacons.all.has(a.name)) return savedIfAsked(beacons, a, `${a.name} not configured in beacons`);
      if (beacons.fromPillar.has(a.name))
        return impossible(`Cannot delete beacon item ${a.name}, it is configured in pillar.`);
      return changing(beacons, a, {
        config: null,
        changes: new Dict([[a.name, 'removed']]),
        predicted: `Beacon: ${a.name} would be deleted.`,
        done: `Removed ${a.name} from beacons`,
      });
    },
  }),
  enabled: switched(true),
  disabled: switched(false),
};
