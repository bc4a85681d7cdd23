import { defineFunction, type FunctionTable } from '../plugin/function.js';
import { p } from '../plugin/params.js';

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
};
