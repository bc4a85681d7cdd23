import { gather } from '../client/fleet-calls.js';
import type { Context } from '../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../plugin/function.js';
import { type Args, p } from '../plugin/params.js';
import { toWireArgs } from '../plugin/wire-args.js';
import { unifiedDiff } from '../system/files/diff.js';
import { compareText } from '../value/compare.js';
import { repr, str } from '../value/repr.js';
import { splitLines } from '../value/strings.js';
import { dict } from '../value/value.js';

const params = {
  tgt: p.any('Which minions.'),
  fun: p.str('The execution function.'),
  args: p.rest('Its arguments.'),
  survey_sort: p.oneOf('`down` puts the largest pool first, and `up` the smallest.', ['down', 'up']).default('down'),
  tgt_type: p.str('The kind of target.').default('compound'),
  kwargs: p.extra('Its keyword arguments.'),
};

/** The minions that gave one result, and that result as text. */
type Pool = { readonly pool: string[]; readonly result: string };

/** A minion that does not answer counts as having given False, and fails the runner. */
async function survey(a: Args<typeof params>, ctx: Context): Promise<{ pools: Pool[]; outcome: Outcome }> {
  const target = { expression: a.tgt, type: a.tgt_type };
  const { returns, silent } = await gather(ctx, {
    target,
    fun: a.fun,
    arg: toWireArgs(a),
    timeout: ctx.opts.get('timeout'),
  });
  const answers = [...returns, ...silent.map((id) => ({ id, value: false }))].sort((x, y) => compareText(x.id, y.id));
  const byResult = new Map<string, Pool>();
  for (const { id, value } of answers) {
    const result = str(value);
    if (!byResult.has(result)) byResult.set(result, { pool: [], result });
    byResult.get(result)?.pool.push(id);
  }
  const direction = a.survey_sort === 'up' ? 1 : -1;
  const pools = [...byResult.values()].sort((x, y) => direction * (x.pool.length - y.pool.length));
  const failed = returns.length === 0 || silent.length > 0;
  return { pools, outcome: new Outcome(pools.map(dict), Number(failed)) };
}

function describe(one: Pool, first: Pool): string[] {
  const head = [
    'minion pool :',
    '-'.repeat(12),
    repr(one.pool),
    'pool size :',
    '-'.repeat(10),
    `    ${one.pool.length}`,
  ];
  if (one === first) return [...head, 'pool result :', '-'.repeat(12), `    ${one.result}`, ''];
  const lines = ({ result }: Pool): string[] => splitLines(result).map((line) => `${line}\n`);
  const title = `differences from "${first.pool[0]}" results :`;
  const diff = unifiedDiff(lines(first), lines(one), [first.pool[0] ?? '', one.pool[0] ?? ''], 0);
  return [...head, title, '-'.repeat(title.length - 1), diff.join(''), ''];
}

export const runners: FunctionTable = {
  hash: defineFunction({
    summary: 'Run a function on minions, and put those that give the same result in one pool.',
    params,
    examples: ["salt-run survey.hash '*' pkg.version openssl"],
    run: async (a, ctx) => (await survey(a, ctx)).outcome,
  }),
  diff: defineFunction({
    summary: "Do as `hash` does, and print how each pool's result differs from the first's.",
    params,
    examples: ["salt-run survey.diff 'web*' file.read /etc/hosts"],
    run: async (a, ctx) => {
      const { pools, outcome } = await survey(a, ctx);
      for (const one of pools) await ctx.job.print?.(describe(one, pools[0] ?? one).join('\n'));
      return outcome;
    },
  }),
};
