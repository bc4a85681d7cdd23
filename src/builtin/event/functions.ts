import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome, runningIn } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { includes } from '../../value/compare.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';

const tag = p.str("The event's tag");
const preload = p.dict('Further fields for the request to the master').optional();

/** The state `event.send` takes these parameters too. */
export const sendParams = {
  data: p.any("The event's data, as a mapping").default(null),
  preload,
  with_env: p.any('Include the environment, or the listed variables').default(false),
  with_grains: p.any('Include all grains, or the listed ones').default(false),
  with_pillar: p.any('Include all pillar, or the listed keys').default(false),
};

async function fire(ctx: Context, name: string, data: Value, extra: Dict | null): Promise<boolean> {
  if (ctx.fleet) {
    await ctx.fleet.fire(name, dict({ id: ctx.opts.get('id'), tag: name, data }));
    return true;
  }
  if (!ctx.master) {
    ctx.log.warn(`There is no master, so the event '${name}' was not sent.`);
    return false;
  }
  const fields = new Dict(extra ?? []).update(dict({ tag: name, data, pretag: null }));
  await ctx.master.request('_minion_event', fields, ctx.signal);
  return true;
}

/** True selects all of the data, and a list selects those keys. */
function part(wanted: Value, data: Dict): Dict | undefined {
  if (!truthy(wanted)) return undefined;
  return Array.isArray(wanted) ? new Dict([...data].filter(([key]) => includes(wanted, key))) : data;
}

export const functions: FunctionTable = runningIn('daemon', {
  fire: defineFunction({
    summary: "Put an event on the minion's own bus.",
    params: { data: p.dict("The event's data"), tag },
    examples: ["salt-call event.fire '{release: 42}' shop/deployed"],
    run: async (a, ctx) => {
      if ((await ctx.node.askDaemon('fire', dict({ tag: a.tag, data: a.data }))) !== undefined) return true;
      ctx.log.warn(`salt-minion is not running, so the event '${a.tag}' was not fired.`);
      return new Outcome(false, 1);
    },
  }),
  fire_master: defineFunction({
    summary: "Put an event on the master's bus.",
    params: { data: p.any("The event's data"), tag, preload },
    run: async (a, ctx) => (await fire(ctx, a.tag, a.data, a.preload)) || new Outcome(false, 1),
  }),
  send: defineFunction({
    summary: "Put an event on the master's bus, with data gathered from the minion.",
    params: {
      tag,
      ...sendParams,
      with_env_opts: p.bool('Include `saltenv` and `pillarenv`').default(false),
      kwargs: p.extra('Further data'),
    },
    examples: ["salt-call event.send shop/deployed '{release: 42}'"],
    run: async (a, ctx) => {
      const gathered = dict({
        environ: part(a.with_env, dict(process.env)),
        grains: part(a.with_grains, ctx.grains),
        pillar: part(a.with_pillar, ctx.pillar),
        ...(a.with_env_opts && { saltenv: ctx.opts.value('saltenv'), pillarenv: ctx.opts.value('pillarenv') }),
      });
      if (ctx.job.fun === 'event.send') gathered.update(ctx.job.published);
      // The job ID lets the reactor recognise an event that one of its own jobs sent.
      if (ctx.job.published.get('__pub_user') === 'Reactor') gathered.set('__pub_jid', ctx.job.jid);
      gathered.update(a.kwargs);
      if (a.data instanceof Dict) gathered.update(a.data);
      else if (truthy(a.data)) ctx.log.warn(`The event '${a.tag}' is sent without its data, which is not a mapping.`);
      await fire(ctx, a.tag, gathered, a.preload);
      // As in Salt, a tree that sends events still runs without a master.
      return true;
    },
  }),
});
