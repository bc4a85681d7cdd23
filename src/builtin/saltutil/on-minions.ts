import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { toWireArgs } from '../../plugin/wire-args.js';
import { Dict, dict, type Value } from '../../value/value.js';

const params = {
  tgt: p.any('Which minions'),
  fun: p.str('The execution function'),
  arg: p.list('Its arguments').default([]),
  timeout: p.number('Seconds to wait for a minion that is not running the job; the default is `timeout`').optional(),
  tgt_type: p.str('The kind of target').default('glob'),
  ret: p.str('The returners that the minions also send their results to').default(''),
  kwarg: p.dict('Its keyword arguments').optional(),
  ssh: p.unsupported('There is no salt-ssh.', false),
  batch: p.any('Run on this many minions at once: a count, or a share such as `10%`').default(false),
  subset: p.int('Run on this many of the minions, chosen at random').default(false),
};

/** The call fails unless there were minions and each succeeded. One that gives no result is left out, as in Salt. */
async function publish(a: Args<typeof params>, ctx: Context, show: (results: Dict) => Value): Promise<Outcome> {
  const [{ masterOnThisHost }, { runBatch }] = [
    await import('./nested-runner.js'),
    await import('../../client/batch.js'),
  ];
  const fleet = ctx.fleet ?? (await masterOnThisHost(ctx));
  const request = {
    target: { expression: a.tgt, type: a.tgt_type },
    fun: a.fun,
    arg: toWireArgs({ args: a.arg, kwargs: a.kwarg ?? new Dict() }),
    timeout: a.timeout || ctx.opts.get('timeout'),
    extra: dict({ ret: a.ret || undefined }),
  };
  const settings = { size: a.batch ? p.str('').coerce(a.batch) : undefined, subset: a.subset || undefined };
  const events = a.batch || a.subset ? runBatch(fleet, request, settings, ctx.signal) : fleet.run(request, ctx.signal);
  const results = new Dict();
  let jid: string | undefined;
  let failed = false;
  for await (const event of events) {
    if ('jid' in event) jid = event.jid;
    if (event.type === 'silent' || event.type === 'absent') failed ||= event.cause !== 'key-not-accepted';
    if (event.type !== 'return') continue;
    const { id, value: ret, retcode, outputter: out } = event;
    results.set(id, a.batch ? dict({ out: 'highstate', ret }) : dict({ ret, out, retcode, jid }));
    failed ||= retcode !== 0;
  }
  return new Outcome(show(results), Number(failed || results.size === 0));
}

function publishing(summary: string, show: (results: Dict) => Value): FunctionSpec {
  return defineFunction({ summary, params, run: (a, ctx) => publish(a, ctx, show) });
}

export const onMinionsFunctions: FunctionTable = {
  cmd: {
    ...publishing("Run a function on minions, from the master or a minion on the master's host.", (results) => results),
    examples: ["salt-call saltutil.cmd 'web*' test.ping"],
  },
  cmd_iter: publishing('Do as `cmd` does, and list the results in the order that they came.', (results) =>
    Array.from(results, (entry) => new Dict([entry])),
  ),
};
