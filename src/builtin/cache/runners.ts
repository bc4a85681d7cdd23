import { fleetOf, storedData, tgt, tgt_type } from '../../client/fleet-calls.js';
import { ArgumentError } from '../../core/errors.js';
import type { Target } from '../../plugin/fleet.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { CLEAR_MINION_DATA, STORED_KINDS, type StoredKind } from '../../protocol/operator/commands.js';
import { Dict, truthy } from '../../value/value.js';
import { Bank } from './banks.js';

const bank = p.str('`grains`, `pillar`, `mine`, or a bank of your own.');
const cachedir = p.unsupported("The data is in the master's store.");
const key = p.str("A minion's ID, or a key of your own.");

function isStoredKind(name: string): name is StoredKind {
  return STORED_KINDS.some((kind) => kind === name);
}

function showing(kind: StoredKind): FunctionSpec {
  return defineFunction({
    summary: `Show the ${kind} that the master has stored for each minion.`,
    params: { tgt: kind === 'grains' ? tgt : tgt.default('*'), tgt_type },
    examples: [`salt-run cache.${kind} 'web*'`],
    run: async (a, ctx) => {
      const stored = await storedData(ctx, kind, { expression: a.tgt, type: a.tgt_type });
      return new Dict(Array.from(stored, ([id, data]) => [id, data ?? new Dict()]));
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
      let target: Target = { expression: a.tgt, type: a.tgt_type };
      for (const kind of kinds) {
        target = { expression: [...(await fleetOf(ctx).ask(CLEAR_MINION_DATA, { target, kind }))], type: 'list' };
      }
      return true;
    },
  });
}

export const runners: FunctionTable = {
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
    run: async ({ clear_mine_func_flag: fun, tgt: expression, tgt_type: type }, ctx) => {
      await fleetOf(ctx).ask(CLEAR_MINION_DATA, { target: { expression, type }, kind: 'mine', fun });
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
    run: async (a, ctx) => (await import('../fileserver/git-copies.js')).clearLocks(ctx, a.role, a.remote),
  }),
  store: defineFunction({
    summary: "Keep data in a bank of your own, on this master's disk.",
    params: { bank, key, data: p.any('What to keep.'), cachedir },
    examples: ["salt-run cache.store releases shop '{version: v2}'"],
    run: async (a, { opts }) => {
      if (isStoredKind(a.bank)) throw new ArgumentError(`The bank '${a.bank}' holds only what comes from minions.`);
      await new Bank(opts, a.bank).store(a.key, a.data);
      return null;
    },
  }),
  list: defineFunction({
    summary: 'List the keys of a bank.',
    params: { bank, cachedir },
    examples: ['salt-run cache.list grains'],
    run: async (a, ctx) => {
      if (!isStoredKind(a.bank)) return new Bank(ctx.opts, a.bank).list();
      const stored = await storedData(ctx, a.bank, { expression: '*', type: 'glob' });
      return [...stored].flatMap(([id, data]) => (truthy(data) ? [id] : []));
    },
  }),
  fetch: defineFunction({
    summary: 'Show the data of one key of a bank.',
    params: { bank, key, cachedir },
    run: async (a, ctx) => {
      if (isStoredKind(a.bank)) {
        return (await storedData(ctx, a.bank, { expression: [a.key], type: 'list' })).get(a.key) ?? new Dict();
      }
      const data = await new Bank(ctx.opts, a.bank).fetch(a.key);
      return data === undefined ? new Dict() : data;
    },
  }),
  flush: defineFunction({
    summary: 'Drop one key of a bank, or the whole bank.',
    params: { bank, key: key.optional(), cachedir },
    run: async (a, ctx) => {
      if (!isStoredKind(a.bank)) return new Bank(ctx.opts, a.bank).flush(a.key);
      const target = a.key === null ? { expression: '*', type: 'glob' } : { expression: [a.key], type: 'list' };
      return (await fleetOf(ctx).ask(CLEAR_MINION_DATA, { target, kind: a.bank })).length > 0;
    },
  }),
};
