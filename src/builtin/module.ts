import { isExplained, messageOf } from '../core/errors.js';
import { newJid } from '../core/jid.js';
import { didYouMean } from '../core/suggest.js';
import type { Call } from '../plugin/bind.js';
import type { Context } from '../plugin/context.js';
import type { FunctionSpec } from '../plugin/function.js';
import { type Args, p } from '../plugin/params.js';
import {
  defineState,
  failed,
  impossible,
  type Plan,
  pending,
  type Report,
  type StateSite,
  type StateTable,
  settled,
} from '../plugin/state.js';
import { str } from '../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../value/value.js';

/** Parameters that the older syntax spells `m_name` and so on, because states reserve these words. */
const RESERVED: readonly string[] = ['name', 'names', 'fun', 'state', 'saltenv'];

type Caller = Pick<Context, 'catalog' | 'call'>;

const params = {
  name: p.str('In the older syntax, the function to call'),
  returner: p.str("A returner that also gets each function's result").optional(),
  kwargs: p.extra("Functions with their lists of arguments or, in the older syntax, one function's arguments"),
};

function planCalls({ name, returner, kwargs }: Args<typeof params>, plain: Context, site: StateSite): Promise<Plan> {
  const ctx = {
    catalog: plain.catalog,
    call: returner ? callReturning(returner, plain, site) : plain.call.bind(plain),
  };
  const namesFunctions = kwargs.size > 0 && [...kwargs.keys()].every((key) => str(key).includes('.'));
  return namesFunctions ? planListed(kwargs, ctx) : planNamed(name, kwargs, ctx, site);
}

function callReturning(returner: string, ctx: Context, site: StateSite): Caller['call'] {
  return async (fun, ...given) => {
    const ret = await ctx.call(fun, ...given);
    const { returnNow } = await import('./returners/results.js');
    // Salt puts the value under `ret` here, where most returners do not look.
    const fields = dict({ fun, ret, return: ret, success: isSuccess(ret) });
    if (!(await returnNow(dict({ jid: newJid(), ret: returner }), fields, ctx)))
      site.warn(`The returner '${returner}' did not get the result of ${fun}. The log says why.`);
    return ret;
  };
}

/** The newer syntax: `- network.ip_addrs: [interface: eth0]`, with any `:suffix` to call a function twice. */
async function planListed(calls: Dict, ctx: Caller): Promise<Plan> {
  const labels = Array.from(calls.keys(), str);
  const extra = dict({ name: labels });
  const missing: string[] = [];
  for (const fun of labels.map(functionIn)) if (!(await ctx.catalog.functions.find(fun))) missing.push(fun);
  if (missing.length > 0) {
    return impossible(`Unavailable function: ${missing.join(', ')}.${await explainMissing(missing[0] ?? '', ctx)}`);
  }
  // Salt prints `True` where it means a plural `s`, and scripts match its text.
  const comment = `Function${labels.length > 1 ? 'True' : ''} ${labels.map(functionIn).join(', ')} to be executed.`;
  return {
    predicted: { result: null, comment, changes: new Dict(), extra },
    apply: async () => ({ ...(await callListed(calls, ctx)), extra }),
  };
}

function functionIn(label: string): string {
  return label.split(':')[0] ?? label;
}

async function explainMissing(fun: string, ctx: Caller): Promise<string> {
  return didYouMean(fun, (await ctx.catalog.functions.members(fun.split('.')[0] ?? '')).keys());
}

async function callListed(calls: Dict, ctx: Caller): Promise<Report> {
  const [failures, successes, changes] = [[] as string[], [] as string[], new Dict()];
  for (const [key, written] of calls) {
    const label = str(key);
    const items = sequenceOf(written) ?? (written === null ? [] : [written]);
    const args = items.filter((item) => !(item instanceof Dict));
    const kwargs = new Dict(items.flatMap((item) => (item instanceof Dict ? [...item] : [])));
    try {
      const value = await ctx.call(functionIn(label), args, kwargs);
      const remark = (fallback: string): string =>
        str(value instanceof Dict ? (value.get('comment') ?? fallback) : value);
      if (isSuccess(value)) {
        successes.push(`${label}: ${remark('Success')}`);
        changes.set(label, value);
      } else failures.push(`'${label}'${value instanceof Dict ? ' failed' : ''}: ${remark('(error message N/A)')}`);
    } catch (error) {
      if (!isExplained(error)) throw error;
      failures.push(`'${label}' failed: ${messageOf(error)}`);
    }
  }
  return { result: failures.length === 0, comment: [...failures, ...successes].join(', '), changes };
}

/** The older syntax: `- name: network.ip_addrs` and `- interface: eth0`. */
async function planNamed(fun: string, written: Dict, ctx: Caller, site: StateSite): Promise<Plan> {
  const spec = await ctx.catalog.functions.find(fun);
  if (!spec) {
    const hint = await explainMissing(fun, ctx);
    return impossible(`Module function ${fun} is not available${hint && `.${hint}`}`);
  }
  const spellings = Object.keys(spec.params).map(spelling);
  for (const key of Array.from(written.keys(), str)) {
    if (spellings.includes(key) || key === 'kwargs') continue;
    site.warn(`The argument '${key}' is not one of ${fun}'s and has no effect.${didYouMean(key, spellings)}`);
  }
  return pending(`Module function ${fun} is set to execute`, new Dict(), async () => {
    const call = callOf(spec, written);
    if (typeof call === 'string') return failed(call);
    try {
      const ret = await ctx.call(fun, call.args, call.kwargs);
      return { result: isSuccess(ret), comment: `Module function ${fun} executed`, changes: dict({ ret }) };
    } catch (error) {
      if (!isExplained(error)) throw error;
      return failed(`Module function ${fun} threw an exception. Exception: ${messageOf(error)}`);
    }
  });
}

function spelling(param: string): string {
  return RESERVED.includes(param) ? `m_${param}` : param;
}

/** The call that the older syntax's arguments stand for, or what is wrong with them. */
function callOf(spec: FunctionSpec, written: Dict): Call | string {
  const declared = Object.entries(spec.params);
  const missing = declared.filter(([name, { fallback }]) => fallback === undefined && !written.has(spelling(name)));
  if (missing.length > 0)
    return `The following arguments are missing: ${missing.map(([name]) => spelling(name)).join(' ')}`;
  const restAt = declared.findIndex(([name, { kind }]) => kind === 'rest' && written.has(spelling(name)));
  const extraName = declared.find(([, { kind }]) => kind === 'extra')?.[0] ?? 'kwargs';
  const extra = written.get(extraName) ?? written.get('kwargs') ?? new Dict();
  if (!(extra instanceof Dict)) return `'${extraName}' must be a dict.`;
  const [args, kwargs] = [[] as Value[], new Dict(extra)];
  for (const [at, [name, { kind, fallback = null }]] of declared.entries()) {
    const value = written.get(spelling(name));
    if (at < restAt) args.push(value === undefined ? fallback : value);
    else if (at === restAt && !Array.isArray(value)) return `'${name}' must be a list.`;
    else if (at === restAt) args.push(...(sequenceOf(value) ?? []));
    else if (value !== undefined && kind !== 'extra') kwargs.set(name, value);
  }
  return { args, kwargs };
}

/** False, or a mapping with a false `result` or a non-zero `retcode` at any depth, is a failure. */
function isSuccess(value: Value): boolean {
  if (!(value instanceof Dict)) return value !== false;
  if (value.get('result') === false || (value.has('retcode') && value.get('retcode') !== 0)) return false;
  return [...value.values()].every((item) => !(item instanceof Dict) || isSuccess(item));
}

const wait = defineState({
  summary: 'Call execution functions when a watched state changes.',
  params,
  plan: () => settled(''),
  planWatch: planCalls,
});

export const states: StateTable = {
  run: defineState({ summary: 'Call execution functions.', params, plan: planCalls, planWatch: planCalls }),
  wait,
  watch: wait,
};
