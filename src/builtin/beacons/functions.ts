import { dumpYaml } from '../../languages/yaml/dump.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { equal } from '../../value/compare.js';
import { Dict, dict } from '../../value/value.js';
import { availableBeacons, changeBetween, faultIn, switchedTo } from './config.js';
import { openBeacons } from './current.js';

const name = p.str("The beacon's name");
const beacon_data = p.list('Its settings, as in the config');
const test = p.bool('Only say what would be done').default(false);
const return_yaml = p.bool('Give YAML text rather than data').default(true);
const timeout = p.ignored('The daemon answers at once.');

function answer(result: boolean, comment: string): Dict {
  return dict({ result, comment });
}

function listed(beacons: Dict | string[], asYaml: boolean): Dict | string[] | string {
  return asYaml ? dumpYaml(dict({ beacons }), { flowStyle: false, sortKeys: true }) : beacons;
}

function switchOne(verb: 'Enable' | 'Disable'): FunctionSpec {
  return defineFunction({
    summary: `${verb} a beacon in the running minion.`,
    params: { name, test, timeout },
    run: async (a, ctx) => {
      const beacons = await openBeacons(ctx);
      const config = beacons.all.get(a.name);
      if (config === undefined) return answer(false, `Beacon ${a.name} is not currently configured.`);
      const refusal = beacons.refusal(verb.toLowerCase(), a.name);
      if (refusal) return answer(false, refusal);
      if (a.test) return answer(true, `Beacon ${a.name} would be ${verb.toLowerCase()}d.`);
      await beacons.set(a.name, switchedTo(verb === 'Enable', config));
      return answer(true, `${verb}d beacon ${a.name} on minion.`);
    },
  });
}

function switchAll(verb: 'Enable' | 'Disable'): FunctionSpec {
  return defineFunction({
    summary: `${verb} all beacons in the running minion.`,
    params: { test, timeout },
    run: async (a, ctx) => {
      if (a.test) return answer(true, `Beacons would be ${verb.toLowerCase()}d.`);
      await (await openBeacons(ctx)).set('enabled', verb === 'Enable');
      return answer(true, `${verb}d beacons on minion.`);
    },
  });
}

export const functions: FunctionTable = {
  list: defineFunction({
    summary: 'Show the beacons that are configured.',
    params: {
      return_yaml,
      include_pillar: p.bool('Include those from pillar').default(true),
      include_opts: p.bool('Include those from the config, and those added since').default(true),
      timeout,
    },
    examples: ["salt '*' beacons.list"],
    run: async (a, ctx) => {
      const { own, fromPillar } = await openBeacons(ctx);
      return listed(new Dict([...(a.include_pillar ? fromPillar : []), ...(a.include_opts ? own : [])]), a.return_yaml);
    },
  }),
  list_available: defineFunction({
    summary: "List the kinds of beacon: the built-in ones, the tree's and those of an installed Salt.",
    params: { return_yaml, timeout },
    run: async (a, ctx) => listed(await availableBeacons(ctx), a.return_yaml),
  }),
  add: defineFunction({
    summary: 'Start a beacon in the running minion. `beacons.save` keeps it.',
    params: { name, beacon_data, test, timeout },
    examples: [`salt '*' beacons.add diskusage '[{/: 90%}, {interval: 120}]'`],
    run: async (a, ctx) => {
      const beacons = await openBeacons(ctx);
      if (beacons.all.has(a.name)) return answer(true, `Beacon ${a.name} is already configured.`);
      const fault = await faultIn(a.name, a.beacon_data, ctx);
      if (fault) return answer(false, fault);
      if (a.test) return answer(true, `Beacon: ${a.name} would be added.`);
      await beacons.set(a.name, [...a.beacon_data]);
      return answer(true, `Added beacon: ${a.name}.`);
    },
  }),
  modify: defineFunction({
    summary: "Replace a beacon's settings in the running minion.",
    params: { name, beacon_data, test, timeout },
    run: async (a, ctx) => {
      const [beacons, config] = [await openBeacons(ctx), [...a.beacon_data]];
      const old = beacons.all.get(a.name);
      if (old === undefined) return answer(false, `Beacon ${a.name} is not configured.`);
      if (equal(old, config)) return answer(true, `Job ${a.name} in correct state`);
      const fault = beacons.refusal('modify', a.name) ?? (await faultIn(a.name, config, ctx));
      if (fault) return answer(false, fault);
      if (a.test) return answer(true, `Beacon: ${a.name} would be modified.`);
      await beacons.set(a.name, config);
      return answer(true, `Modified beacon: ${a.name}.`).set('changes', changeBetween(old, config));
    },
  }),
  delete: defineFunction({
    summary: 'End a beacon in the running minion.',
    params: { name, test, timeout },
    run: async (a, ctx) => {
      const beacons = await openBeacons(ctx);
      const refusal = beacons.refusal('delete', a.name);
      if (refusal) return answer(false, refusal);
      if (a.test) return answer(true, `Beacon: ${a.name} would be deleted.`);
      await beacons.set(a.name, null);
      return answer(true, `Deleted beacon: ${a.name}.`);
    },
  }),
  reset: defineFunction({
    summary: "End all of the running minion's beacons, except those from pillar.",
    params: { test, timeout },
    run: async (a, ctx) => {
      if (a.test) return answer(true, 'Beacons would be reset.');
      const beacons = await openBeacons(ctx);
      for (const each of beacons.own.keys()) await beacons.set(each, null);
      return answer(true, 'Beacon configuration reset.');
    },
  }),
  save: defineFunction({
    summary: "Write the beacons, except those from pillar, to the minion's config.",
    params: { timeout },
    run: async (_, ctx) => answer(true, `Beacons saved to ${await (await openBeacons(ctx)).save()}.`),
  }),
  enable: switchAll('Enable'),
  disable: switchAll('Disable'),
  enable_beacon: switchOne('Enable'),
  disable_beacon: switchOne('Disable'),
};
