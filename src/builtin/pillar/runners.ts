import { fleetOf, storedData } from '../../client/fleet-calls.js';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { didYouMean } from '../../core/suggest.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { CLEAR_MINION_DATA, MATCH_MINIONS } from '../../protocol/operator/commands.js';
import { pillarFiles, readPillarTop } from '../../tree/pillar/tree.js';
import { Dict, dict, truthy } from '../../value/value.js';
import { Explanation } from './explain.js';
import { PillarHistory } from './history.js';

const saltenv = p.str('The state environment that the pillar is for.').default('base');

const ONE_PILLAR = 'One pillar is stored for each minion.';
const cacheParams = {
  minion: p.str('A glob for the minions.').default('*'),
  saltenv: p.ignored(ONE_PILLAR, 'base'),
  pillarenv: p.ignored(ONE_PILLAR),
};

async function storedGrains(ctx: Context, id: string | null): Promise<Dict | undefined> {
  if (id === null || id === '*') return undefined;
  const grains = (await storedData(ctx, 'grains', { expression: [id], type: 'list' })).get(id);
  return grains instanceof Dict ? grains : undefined;
}

/** A mistyped ID would get a plausible answer, that of the files for '*'. */
async function checkAccepted(ctx: Context, id: string): Promise<void> {
  const accepted = await fleetOf(ctx).ask(MATCH_MINIONS, { expression: '*', type: 'glob' });
  if (accepted.includes(id)) return;
  const hint = didYouMean(id, accepted) || ' To try one that does not exist yet, give a grain, such as os=Debian.';
  throw new CommandError(`No minion '${id}' is accepted.${hint}`);
}

export const runners: FunctionTable = {
  explain: defineFunction({
    summary:
      "Show each file and line, or external source, that sets a key of a minion's pillar, and which of them won.",
    params: {
      minion: p.str('Its ID.'),
      key: p.str('The path of the key, such as `app:port`.'),
      kwargs: p.extra('Grains to add or replace.'),
      delimiter: p.str('The separator within the path.').default(':'),
      saltenv: p.str('The `saltenv` that the minion sets, if it does.').optional(),
      pillarenv: p.str('The `pillarenv` that the minion sets, if it does.').optional(),
    },
    examples: ['salt-run pillar.explain web1 app:port', 'salt-run pillar.explain web1 users pillarenv=dev'],
    run: async ({ minion: id, key, kwargs, delimiter, ...environments }, ctx) => {
      if (key === '' || delimiter === '') throw new ArgumentError('Neither the key nor the delimiter may be empty.');
      const stored = await storedGrains(ctx, id);
      if (!stored && kwargs.size === 0) await checkAccepted(ctx, id);
      const observer = new PillarHistory();
      const grains = (stored ?? dict({ fqdn: id })).update(kwargs);
      const pillar = await ctx.node.compilePillar({ id, grains, ...environments, observer });
      const caveats = stored
        ? []
        : [`The master has no grains of '${id}', so files that depend on them may differ there.`];
      const answer = await new Explanation(pillar, observer.of(pillar), key, delimiter).toDict(caveats);
      const errors = pillar.get('_errors');
      return new Outcome(dict({ minion: id, errors }).update(answer), Number(errors !== undefined), 'pillar_sources');
    },
  }),
  show_pillar: defineFunction({
    summary: "Compile a minion's pillar afresh, from the grains that the master has stored for it.",
    params: {
      minion: p.str('Its ID, which need not exist. The default gives what every minion gets.').default('*'),
      kwargs: p.extra('Grains to add or replace.'),
      saltenv,
      pillarenv: p.str('The pillar environment.').optional(),
    },
    examples: ['salt-run pillar.show_pillar web1', 'salt-run pillar.show_pillar web9 os=Debian pillarenv=dev'],
    run: async ({ minion: id, kwargs, ...environments }, ctx) => {
      const grains = ((await storedGrains(ctx, id)) ?? dict({ fqdn: id })).update(kwargs);
      const pillar = await ctx.node.compilePillar({ id, grains, ...environments });
      return new Outcome(pillar, Number(pillar.has('_errors')));
    },
  }),
  clear_pillar_cache: defineFunction({
    summary:
      'Drop the pillar that the master has stored for targeting. Minions get theirs compiled afresh in any case.',
    params: cacheParams,
    run: async (a, ctx) => {
      await fleetOf(ctx).ask(CLEAR_MINION_DATA, { target: { expression: a.minion, type: 'glob' }, kind: 'pillar' });
      return true;
    },
  }),
  show_pillar_cache: defineFunction({
    summary: 'Show the pillar that the master last compiled for each minion.',
    params: cacheParams,
    run: async (a, ctx) => {
      const stored = await storedData(ctx, 'pillar', { expression: a.minion, type: 'glob' });
      return new Dict([...stored].filter(([, pillar]) => truthy(pillar)));
    },
  }),
  show_top: defineFunction({
    summary: 'Show the merged pillar top file, as it renders for a minion.',
    params: { minion: p.str('Its ID.').optional(), saltenv },
    examples: ['salt-run pillar.show_top web1'],
    run: async ({ minion: id, saltenv: env }, ctx) => {
      const opts = ctx.opts.with(dict({ id: id ?? undefined, saltenv: env }));
      const grains = (await storedGrains(ctx, id)) ?? dict({ id: opts.get('id') });
      const top = new Dict();
      for (const entry of await readPillarTop(pillarFiles(ctx.derive({ opts, grains })))) {
        const targets = top.get(entry.saltenv);
        top.set(entry.saltenv, (targets instanceof Dict ? targets : new Dict()).set(entry.target, [...entry.items]));
      }
      return top;
    },
  }),
};
