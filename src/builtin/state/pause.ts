import { defineFunction, type FunctionTable, runningIn } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { stateLock } from '../../tree/state/lock.js';
import { Pauses } from '../../tree/state/pauses.js';
import { Dict, dict } from '../../value/value.js';

const jid = p.str("The run's job ID");
const state_id = p.str('The ID of the state to do so before; by default, the next').optional();

export const pauseFunctions: FunctionTable = runningIn('shared process', {
  pause: defineFunction({
    summary: 'Make a state run wait until it is resumed.',
    params: { jid, state_id, duration: p.int('Go on anyway after this many seconds').optional() },
    examples: ['salt web1 state.pause 20260316190000123456 restart-app'],
    async run(a, ctx) {
      await new Pauses(ctx.opts, a.jid).hold(a.state_id, a.duration ? { duration: a.duration } : {});
      return null;
    },
  }),
  resume: defineFunction({
    summary: 'Undo `state.pause` or `state.soft_kill`.',
    params: { jid, state_id: p.str('Only for the state with this ID').optional() },
    async run(a, ctx) {
      await new Pauses(ctx.opts, a.jid).lift(a.state_id);
      return null;
    },
  }),
  soft_kill: defineFunction({
    summary: 'End a state run between two states. It reports those that have run.',
    params: { jid, state_id },
    async run(a, ctx) {
      await new Pauses(ctx.opts, a.jid).hold(a.state_id, { kill: true });
      return null;
    },
  }),
  get_pauses: defineFunction({
    summary: 'Show where the state runs in progress are to wait or end.',
    params: { jid: p.strings('Only these job IDs').optional() },
    async run(a, ctx) {
      const running = stateLock(ctx.opts)
        .tickets()
        .map(({ holder }) => holder.jid);
      const shown = new Dict();
      for (const pauses of Pauses.ofEveryJob(ctx.opts)) {
        if (a.jid && !a.jid.includes(pauses.jid)) continue;
        if (!running.includes(pauses.jid)) await pauses.lift(null);
        else shown.set(pauses.jid, new Dict(Array.from(pauses.read(), ([id, hold]) => [id, dict(hold)])));
      }
      return shown;
    },
  }),
});
