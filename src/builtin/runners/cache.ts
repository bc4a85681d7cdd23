import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { Dict, dict, truthy } from '../../value/value.js';
import { fleetOf, STORED_KINDS, type StoredKind, storedData, tgt, tgt_type } from './fleet-calls.js';

const bank = p.oneOf('What the master stores for each minion.', STORED_KINDS);
const cachedir = p.unsupported("The data is in the master's store.");
const key = p.str("A minion's ID.");

function showing(kind: StoredKind): FunctionSpec {
  return defineFunction({
    summary: `Show the ${kind} that the master has stored for each minion.`,
    params: { tgt: kind === 'grains' ? tgt : tgt.default('*'), tgt_type },
    examples: [`salt-run cache.${kind} 'web*'`],
    run: async (a, ctx) => {
      const stored = await storedData(ctx, kind, { expression: a.tgt, type: a.tgt_type });
      if (kind === 'mine') return stored;
      return new Dict([...stored].filter(([, data]) => data !== null));
    },
  });
}

function clearing(kinds: readonly StoredKind[]): FunctionSpec {
  return defineFunction({
    summary: `Drop what the master has stored of the minions' ${kinds.join(', ')}. Without a target it gives False.`,
    params: { tgt: tgt.default(null), tgt_type },
    run: async (a, ctx) => {
      if (a.tgt === null) return new Outcome(false, 1);
      // The target may depend on the data, so it is resolved once.
      let target = dict({ tgt: a.tgt, tgt_type: a.tgt_type });
      for (const kind of kinds) {
        target = dict({ tgt: await fleetOf(ctx).ask('minions.clear', target.set('kind', kind)), tgt_type: 'list' });
      }
      return true;
    },
  });
}

export const functions: FunctionTable = {
  grains: showing('grains'),
  pillar: showing('pillar'),
  mine: showing('mine'),
  clear_grains: clearing(['grains']),
  clear_pillar: clearing(['pillar']),
  clear_mine: clearing(['mine']),
  clear_all: clearing(STORED_KINDS),
  clear_mine_func: defineFunction({
    summary: "Drop one entry of the minions' mine.",
    params: { tgt, tgt_type, clear_mine_func_flag: p.str("The entry's name.") },
    examples: ["salt-run cache.clear_mine_func '*' clear_mine_func_flag=network.ip_addrs"],
    run: async ({ clear_mine_func_flag: fun, ...target }, ctx) => {
      await fleetOf(ctx).ask('minions.clear', dict({ ...target, kind: 'mine', fun }));
      return true;
    },
  }),
  clear_git_lock: defineFunction({
    summary: 'Remove the locks that killed fetches of git remotes have left. The next fetch does so too.',
    params: {
      role: p.oneOf('Whose remotes.', ['gitfs', 'git_pillar']),
      remote: p.str('Only the remotes with this name, or with this in their URL.').optional(),
      type: p.ignored('There is one kind of lock.'),
    },
    run: async (a, ctx) => (await import('./git-copies.js')).clearLocks(ctx, a.role, a.remote),
  }),
  list: defineFunction({
    summary: 'List the minions that have data in a bank.',
    params: { bank, cachedir },
    examples: ['salt-run cache.list grains'],
    run: async (a, ctx) =>
      [...(await storedData(ctx, a.bank, { expression: '*', type: 'glob' }))].flatMap(([id, data]) =>
        truthy(data) ? [id] : [],
      ),
  }),
  fetch: defineFunction({
    summary: "Show one minion's data in a bank.",
    params: { bank, key, cachedir },
    run: async (a, ctx) =>
      (await storedData(ctx, a.bank, { expression: [a.key], type: 'list' })).get(a.key) ?? new Dict(),
  }),
  flush: defineFunction({
    summary: "Drop one minion's data in a bank, or the whole bank.",
    params: { bank, key: key.optional(), cachedir },
    run: async (a, ctx) => {
      const target = a.key === null ? { tgt: '*' } : { tgt: [a.key], tgt_type: 'list' };
      return truthy(await fleetOf(ctx).ask('minions.clear', dict({ ...target, kind: a.bank })));
    },
  }),
};
