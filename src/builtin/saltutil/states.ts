import { isExplained, messageOf } from '../../core/errors.js';
import { p } from '../../plugin/params.js';
import { defineState, failed, pending, type StateSpec, type StateTable, succeeded } from '../../plugin/state.js';
import { Dict, dict, truthy } from '../../value/value.js';
import { SYNC_NAMES, syncParams } from './sync.js';

function syncing(kind: string): StateSpec {
  const fun = `sync_${kind}`;
  return defineState({
    summary: `Run \`saltutil.${fun}\`, and report the modules that changed. Later states can use them.`,
    params: { name: p.str('Any name'), ...syncParams },
    plan: ({ name: _, ...kwargs }, ctx) =>
      pending(`saltutil.${fun} would have been run`, new Dict(), async () => {
        try {
          const synced = await ctx.call(`saltutil.${fun}`, [], dict(kwargs));
          const byKind = synced instanceof Dict ? synced : dict({ [kind]: synced });
          const changes = new Dict([...byKind].filter(([, modules]) => truthy(modules)));
          if (changes.size === 0) return succeeded('No updates to sync');
          return succeeded(kind === 'all' ? 'Sync performed' : `Updated ${kind}.`, changes);
        } catch (error) {
          if (!isExplained(error)) throw error;
          return failed(`Failed to run ${fun}: ${messageOf(error)}`);
        }
      }),
  });
}

export const states: StateTable = Object.fromEntries(
  ['all', ...SYNC_NAMES].map((kind) => [`sync_${kind}`, syncing(kind)]),
);
