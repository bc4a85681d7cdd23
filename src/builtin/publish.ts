import { setTimeout as sleep } from 'node:timers/promises';
import { CommandError } from '../core/errors.js';
import { readArgument } from '../languages/yaml/simple-argument.js';
import type { Context, MasterLink } from '../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome, runningIn } from '../plugin/function.js';
import { type Args, p } from '../plugin/params.js';
import { mappingOf } from '../plugin/perform.js';
import { Dict, dict, Float, sequenceOf, type Value } from '../value/value.js';

const FIRST_POLL_MS = 20;
const LONGEST_POLL_MS = 300;

const fun = p.str('The function');
const arg = p.any('One argument, or a list of them').default(null);
const timeout = p.number('Seconds to wait for results').default(5);
const PUBLISH_PARAMS = {
  tgt: p.any('The minions to run it on'),
  fun,
  arg,
  tgt_type: p.str('The kind of target').default('glob'),
  returner: p.str('A returner for the minions to use').default(''),
  timeout,
};

function masterOf({ master }: Context): MasterLink {
  if (!master) throw new CommandError('No access to master. If using salt-call with --local, please remove.');
  return master;
}

async function argumentList(given: Value): Promise<Value[]> {
  const value = typeof given === 'string' ? await readArgument(given) : given;
  return [...(sequenceOf(value) ?? (value === null ? [] : [value]))];
}

/** Each minion's `ret`, as `shape` presents it. */
async function publish(a: Args<typeof PUBLISH_PARAMS>, ctx: Context, shape: (result: Dict) => Value): Promise<Outcome> {
  const [master, { signal }] = [masterOf(ctx), ctx];
  const fields = { fun: a.fun, arg: await argumentList(a.arg), tgt: a.tgt, tgt_type: a.tgt_type, ret: a.returner };
  const job = await master.request('minion_pub', dict({ ...fields, tmo: new Float(a.timeout), no_parse: [] }), signal);
  if (!(job instanceof Dict) || !job.get('jid')) {
    ctx.log.warn(`The master did not publish ${a.fun}: its 'peer' does not allow it, or no minion matches.`);
    return new Outcome(new Dict(), 1);
  }
  const [expected, deadline] = [sequenceOf(job.get('minions')) ?? [], performance.now() + a.timeout * 1000];
  for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause * 2, LONGEST_POLL_MS)) {
    await sleep(pause, undefined, { signal });
    const results = mappingOf(await master.request('pub_ret', dict({ jid: job.get('jid') }), signal));
    if (expected.every((id) => results.has(id)) || performance.now() >= deadline) {
      return new Outcome(new Dict(Array.from(results, ([id, one]) => [id, one instanceof Dict ? shape(one) : one])));
    }
  }
}

export const functions: FunctionTable = runningIn('daemon', {
  publish: defineFunction({
    summary: "Run a function on other minions, as far as the master's `peer` allows.",
    params: { ...PUBLISH_PARAMS, via_master: p.unsupported('The master that sent the job is the one asked.') },
    examples: ["salt-call publish.publish 'db*' network.ip_addrs"],
    run: (a, ctx) => publish(a, ctx, (result) => result.get('ret') ?? null),
  }),
  full_data: defineFunction({
    summary: 'As `publish.publish`, with each result under `ret`.',
    params: PUBLISH_PARAMS,
    run: (a, ctx) => publish(a, ctx, (result) => result),
  }),
  runner: defineFunction({
    summary: 'Run a runner on the master, as far as its `peer_run` allows.',
    params: { fun, arg, timeout: p.number('Has no effect: request_channel_timeout bounds the wait').default(5) },
    examples: ['salt-call publish.runner manage.up'],
    run: async (a, ctx) =>
      masterOf(ctx).request(
        'minion_runner',
        dict({ fun: a.fun, arg: await argumentList(a.arg), no_parse: [] }),
        ctx.signal,
      ),
  }),
});
