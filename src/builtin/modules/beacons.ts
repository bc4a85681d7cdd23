import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { Dict, dict } from '../../value/value.js';
import { dumpYaml } from '../../yaml/dump.js';
import { combinedSetting } from '../system/settings.js';

export const functions: FunctionTable = {
  list: defineFunction({
    summary: 'Show the beacons that are configured.',
    params: {
      return_yaml: p.bool('Give YAML text rather than data').default(true),
      include_pillar: p.bool('Include those from pillar').default(true),
      include_opts: p.bool('Include those from the config').default(true),
    },
    examples: ["salt '*' beacons.list"],
    run: (a, ctx) => {
      const omit = { omit_opts: !a.include_opts, omit_pillar: !a.include_pillar };
      const beacons = combinedSetting(ctx, 'beacons', omit) ?? new Dict();
      return a.return_yaml ? dumpYaml(dict({ beacons }), { flowStyle: false, sortKeys: true }) : beacons;
    },
  }),
};
