import { ArgumentError } from '../../core/errors.js';
import { splitWords } from '../../core/shell-words.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { type Args, type Params, p } from '../../plugin/params.js';
import { safe } from '../../system/command/tool.js';
import { changeIf } from '../../system/databases/objects.js';
import type { Value } from '../../value/value.js';
import { chain, family, Iptables, table } from './firewall.js';
import { describeTables } from './listing.js';
import { buildRule } from './rule.js';

const rule = p.str("The rule, in iptables' own options");
const conf_file = p.str("The file, if not the system's usual one").optional();

/** A function whose last parameter is `family`. */
function iptablesFunction<P extends Params>(
  summary: string,
  params: P,
  run: (firewall: Iptables, a: Args<P>, ctx: Context) => Promise<Value> | Value,
): FunctionSpec {
  return defineFunction({
    summary,
    params: { ...params, family },
    run: (a, ctx) => run(new Iptables(ctx, a as Args<{ family: typeof family }>), a as Args<P>, ctx),
  });
}

function has(firewall: Iptables, a: { readonly chain: string; readonly rule: string }, ctx: Context): Promise<boolean> {
  return firewall.has(a.chain, a.rule, (reason) => ctx.log.warn(reason));
}

export const functions: FunctionTable = {
  version: iptablesFunction("Give iptables' version.", {}, (firewall) => firewall.version()),
  build_rule: defineFunction({
    summary: "Write keywords as iptables' options, as the states do.",
    params: {
      table,
      chain: chain.optional(),
      command: p.str('The command, such as `A` or `insert`').optional(),
      position: p.str('The position in the chain').default(''),
      full: p.bool('Give the whole command line').optional(),
      family,
      kwargs: p.extra("The rule's options"),
    },
    examples: ["salt '*' iptables.build_rule protocol=tcp dport=22 connstate=NEW jump=ACCEPT"],
    run: (a, ctx) => {
      if (!a.full) return buildRule(a.kwargs);
      if (!a.chain || !a.command) throw new ArgumentError('chain and command must be specified with full');
      return new Iptables(ctx, a).show(a.command, a.chain, a.position, buildRule(a.kwargs));
    },
  }),
  get_rules: iptablesFunction('List the rules in force, by table and chain.', {}, async (firewall) =>
    describeTables(await firewall.tables()),
  ),
  get_saved_rules: iptablesFunction('List the saved rules, by table and chain.', { conf_file }, (firewall, a) =>
    describeTables(firewall.savedTables(a.conf_file)),
  ),
  get_policy: iptablesFunction(
    "Give a chain's policy.",
    { table, chain },
    async (firewall, a) => (await firewall.policyOf(a.chain)) ?? null,
  ),
  get_saved_policy: iptablesFunction(
    "Give a chain's saved policy.",
    { table, chain, conf_file },
    (firewall, a) => firewall.savedTables(a.conf_file).get(a.table)?.get(a.chain)?.policy ?? null,
  ),
  set_policy: iptablesFunction(
    "Set a built-in chain's policy.",
    { table, chain, policy: safe.word('`ACCEPT` or `DROP`') },
    (firewall, a) => firewall.run('-P', a.chain, a.policy),
  ),
  save: iptablesFunction(
    'Write the rules in force to a file, without the lines that match `iptables.save_filters`.',
    { filename: conf_file },
    (firewall, a) => firewall.save(a.filename),
  ),
  check: iptablesFunction('Say whether a chain has a rule.', { table, chain, rule }, has),
  check_chain: iptablesFunction(
    'Say whether a chain exists.',
    { table, chain },
    async (firewall, a) => (await firewall.policyOf(a.chain)) !== undefined,
  ),
  new_chain: iptablesFunction('Add a chain.', { table, chain }, (firewall, a) =>
    firewall.run('-N', a.chain).then(() => true),
  ),
  delete_chain: iptablesFunction('Remove an empty chain.', { table, chain }, (firewall, a) =>
    firewall.run('-X', a.chain).then(() => true),
  ),
  append: iptablesFunction(
    'Add a rule at the end of a chain, or give False if the chain has it.',
    { table, chain, rule },
    async (firewall, a, ctx) =>
      changeIf(!(await has(firewall, a, ctx)), () => firewall.run('-A', a.chain, ...splitWords(a.rule))),
  ),
  insert: iptablesFunction(
    'Add a rule at a position, or give False if the chain has it.',
    { table, chain, position: p.int('The position, from 1; -1 is before the last rule'), rule },
    async (firewall, a, ctx) => !(await has(firewall, a, ctx)) && firewall.insert(a.chain, a.position, a.rule),
  ),
  delete: iptablesFunction(
    'Remove a rule, given as text or by its position.',
    { table, chain, position: p.int('The position, from 1').optional(), rule: rule.optional() },
    (firewall, a) => {
      if (!a.position === !a.rule) throw new ArgumentError('specify a position or a rule, but not both');
      return firewall.run('-D', a.chain, ...splitWords(a.rule || String(a.position)));
    },
  ),
  flush: iptablesFunction(
    'Remove all rules of a chain or a table.',
    { table, chain: p.str('The chain; by default, all').default('') },
    (firewall, a) => firewall.flush(a.chain),
  ),
};
