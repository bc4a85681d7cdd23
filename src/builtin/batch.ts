import { fleetOf, gather } from '../client/fleet-calls.js';
import { defineFunction, type FunctionTable, Outcome } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { GET_BATCH, LIST_BATCHES, STOP_BATCH } from '../protocol/operator/commands.js';
import { sequenceOf } from '../value/value.js';
import { readJob } from './jobs/records.js';

const jid = p.str("The batch's ID.");

export const runners: FunctionTable = {
  list_active: defineFunction({
    summary: 'List the batches that are in progress.',
    params: {},
    examples: ['salt-run batch.list_active'],
    run: async (_, ctx) => [...(await fleetOf(ctx).ask(LIST_BATCHES, {}))],
  }),
  status: defineFunction({
    summary: 'Say how far a batch has come. For one that the master does not know it gives None, and fails.',
    params: { jid },
    examples: ['salt-run batch.status 20260316190000123456'],
    run: async (a, ctx) => {
      const status = (await fleetOf(ctx).ask(GET_BATCH, a)) ?? null;
      if (status === null) ctx.log.warn(`This master knows no batch ${a.jid} that this user may see.`);
      return new Outcome(status, Number(status === null));
    },
  }),
  stop: defineFunction({
    summary: 'Start no further minion of a batch. For one that is not in progress it gives False, and fails.',
    params: { jid, kill: p.bool('Also kill the job on the minions that are running it.').default(false) },
    examples: ['salt-run batch.stop 20260316190000123456 kill=True'],
    run: async (a, ctx) => {
      const waves = await fleetOf(ctx).ask(STOP_BATCH, a);
      if (!waves) {
        ctx.log.warn(`No batch ${a.jid} that this user may stop is in progress on this master.`);
        return new Outcome(false, 1);
      }
      const kill = async (wave: string): Promise<readonly string[]> => {
        const { job, results } = await readJob(ctx, wave);
        const running = sequenceOf(job?.get('minions'))?.filter((id) => !results.has(id)) ?? [];
        if (running.length === 0) return [];
        const target = { expression: running, type: 'list' };
        const timeout = ctx.opts.get('timeout');
        return (await gather(ctx, { target, fun: 'saltutil.kill_job', arg: [wave], timeout })).silent;
      };
      const silent = a.kill ? (await Promise.all(waves.map(kill))).flat() : [];
      if (silent.length > 0) ctx.log.warn(`The job may still be running on ${silent.join(', ')}: no answer came.`);
      return new Outcome(true, Number(silent.length > 0));
    },
  }),
};
