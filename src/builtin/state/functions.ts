import { rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { namesIn } from '../../system/files/inspect.js';
import { DISABLED_GRAIN, disabledPatterns } from '../../tree/state/disabled.js';
import { describeRun, isOwnTicket, stateLock } from '../../tree/state/lock.js';
import { type Dict, dict } from '../../value/value.js';
import { applyFunctions } from './apply.js';
import { pauseFunctions } from './pause.js';
import { names } from './request.js';
import { showFunctions } from './show.js';
import { stagingFunctions } from './staged.js';

const states = names('SLS files, state functions such as `cmd.*`, or `highstate`');

export const functions: FunctionTable = {
  ...applyFunctions,
  ...showFunctions,
  ...pauseFunctions,
  ...stagingFunctions,
  running: defineFunction({
    summary: 'Describe the state runs that are in progress or queued on this minion.',
    params: { concurrent: p.bool('Give an empty list').default(false) },
    runsIn: 'shared process',
    run(a, ctx) {
      if (a.concurrent) return [];
      const lock = stateLock(ctx.opts);
      const others = lock.tickets().filter((ticket) => !isOwnTicket(ticket, ctx));
      return [...lock.describeSaltRuns(), ...others.map(describeRun)];
    },
  }),
  clear_cache: defineFunction({
    summary: 'Remove and list the compiled runs that Salt left in the cache. Ours are never kept.',
    params: {},
    run(_, { opts }) {
      const compiled = namesIn(opts.get('cachedir')).filter((name) => name.endsWith('.cache.p'));
      for (const name of compiled) rmSync(join(opts.get('cachedir'), name));
      return compiled;
    },
  }),
  disable: defineFunction({
    summary: 'Refuse to run these states until they are enabled again.',
    params: { states },
    examples: ['salt db1 state.disable highstate'],
    run: (a, ctx) => toggle(a.states, 'disabled', ctx),
  }),
  enable: defineFunction({
    summary: 'Undo `state.disable`.',
    params: { states },
    run: (a, ctx) => toggle(a.states, 'enabled', ctx),
  }),
  list_disabled: defineFunction({
    summary: 'List what `state.disable` has disabled.',
    params: {},
    run: (_, ctx) => ctx.grains.get(DISABLED_GRAIN) ?? '',
  }),
};

async function toggle(patterns: readonly string[], wanted: 'enabled' | 'disabled', ctx: Context): Promise<Dict> {
  const before = disabledPatterns(ctx);
  const after =
    wanted === 'disabled' ? [...new Set([...before, ...patterns])] : before.filter((one) => !patterns.includes(one));
  if (after.length !== before.length) await ctx.call('grains.setval', [DISABLED_GRAIN, after]);
  const lines = patterns.map(
    (one) => `Info: ${one} state ${before.includes(one) === after.includes(one) ? 'already ' : ''}${wanted}.`,
  );
  return dict({ res: true, msg: lines.join('\n') });
}
