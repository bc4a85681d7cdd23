import { tgt, tgt_type } from '../client/fleet-calls.js';
import { defineFunction, type FunctionTable } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { compareParams } from './compare/params.js';

export const runners: FunctionTable = {
  check: defineFunction({
    summary: 'List what the config and the state and pillar trees use that is not supported, without running them.',
    params: {
      states: p.strings('Folders to read in place of file_roots and gitfs').default([]),
      pillar: p.strings('Folders to read in place of pillar_roots and git pillar').default([]),
      salt_installed: p
        .bool('Whether the minions have a Salt to fill gaps from; by default, whether this machine has')
        .optional(),
      saltenvs: p.strings('More branches or tags of gitfs to read').default([]),
    },
    examples: ['salt-run migrate.check', 'salt-run migrate.check states=./salt pillar=./pillar --out json'],
    run: async (request, ctx) => (await import('./check.js')).checkInstallation(request, ctx),
  }),
  compare: defineFunction({
    summary:
      "Render each minion's highstate there under Salt and under Saltpan, and list who is ready and what differs.",
    params: {
      tgt,
      tgt_type,
      ...compareParams,
      timeout: p.number("Seconds to wait for a minion to answer; by default the 'timeout' option").optional(),
      batch: p.str('How many minions render at once: a count, or a share such as 10%').default('25'),
    },
    examples: ["salt-run migrate.compare 'web*'", 'salt-run migrate.compare role:db tgt_type=grain batch=5 --out json'],
    run: async (request, ctx) => (await import('./compare/fleet.js')).compareFleet(request, ctx),
  }),
};
