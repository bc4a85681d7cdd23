import { ArgumentError, CommandError } from '../../core/errors.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { type Args, type Params, p } from '../../plugin/params.js';
import { linesOf } from '../../system/files/lines.js';
import { readTextFile } from '../../system/files/text-file.js';
import { runFirewall } from '../../system/network/firewalls.js';
import { type Dict, dict, type Value } from '../../value/value.js';
import {
  chain,
  chainOrAll,
  family,
  handle,
  hookParams,
  identifier,
  listed,
  listTables,
  Nftables,
  nftFamily,
  policy,
  rulesFile,
  saveRules,
  table,
  tableTexts,
} from './firewall.js';
import { buildRule, ruleParams, ruleText } from './rule.js';

const rule = ruleText("The rule, in nftables' own language");
const path = p.str('The file or its folder, if not `/etc/nftables`').optional();

function answer(result: boolean, comment: string): Dict {
  return dict({ comment, result });
}

type Run<P extends Params> = (firewall: Nftables, a: Args<P>) => Promise<Value>;

/** A function whose last parameter is `family`. */
function nftFunction<P extends Params & { table: typeof table }>(
  summary: string,
  params: P,
  run: Run<P>,
): FunctionSpec {
  return defineFunction({
    summary,
    params: { ...params, family },
    run: (a, ctx) => run(new Nftables(ctx, a as Args<{ table: typeof table; family: typeof family }>), a as Args<P>),
  });
}

/** The function only says so if its table or chain does not exist. */
function ifPresent<P extends Params>(run: Run<P>): Run<P> {
  return async (firewall, a) => {
    const missing = await firewall.whatIsMissing();
    return missing ? answer(false, missing) : run(firewall, a);
  };
}

async function addRule(
  firewall: Nftables,
  command: 'add' | 'insert',
  a: { readonly chain: string; readonly rule: string; readonly position?: number | null },
): Promise<Dict> {
  const where = `chain ${a.chain} in table ${firewall.tableName}`;
  const isNew = !(await firewall.handleOf(a.rule)) && (await firewall.addRule(command, a.position ?? null, a.rule));
  return answer(isNew, isNew ? `Added rule "${a.rule}" ${where}.` : `Rule ${a.rule} ${where} already exists`);
}

export const functions: FunctionTable = {
  version: defineFunction({
    summary: "Give nftables' version.",
    params: {},
    run: async (_, ctx) => (await runFirewall(ctx, ['nft', '--version'])).split(' ')[1] ?? '',
  }),
  build_rule: defineFunction({
    summary: 'Write keywords as a rule, as the states do.',
    params: {
      table: identifier('The table').optional(),
      chain: chain.optional(),
      command: identifier('The command, such as `add` or `insert`').optional(),
      position: handle,
      full: p.bool('Give the whole command line').optional(),
      family,
      ...ruleParams,
    },
    examples: ["salt '*' nftables.build_rule proto=tcp dport=22 connstate=new jump=accept"],
    run: (a) => {
      const text = buildRule(a, nftFamily(a.family));
      if (a.full && !(a.table && a.chain && a.command))
        throw new ArgumentError('table, chain and command must be specified with full');
      const command = a.command?.toLowerCase();
      const place = command === 'insert' && a.position ? ` position ${a.position}` : '';
      const lead = a.full ? `nft ${command} rule ${nftFamily(a.family)} ${a.table} ${a.chain}${place} ` : '';
      return answer(true, lead || text ? 'Successfully built rule' : '').set('rule', lead + text);
    },
  }),
  list_tables: defineFunction({
    summary: "List a family's tables.",
    params: { family },
    run: (a, ctx) => listTables(ctx, a.family),
  }),
  get_rules: defineFunction({
    summary: "Give the text of each of a family's tables.",
    params: { family },
    run: (a, ctx) => tableTexts(ctx, a.family),
  }),
  get_rules_json: defineFunction({
    summary: "List a family's tables, chains and rules as data.",
    params: { family },
    run: (a, ctx) => listed(ctx, `ruleset ${nftFamily(a.family)}`, '--numeric'),
  }),
  get_saved_rules: defineFunction({
    summary: 'List the lines of the saved rules, without comments.',
    params: { conf_file: path },
    run: (a) => {
      const file = readTextFile(rulesFile(a.conf_file));
      if (!file.exists) throw new CommandError(`${rulesFile(a.conf_file)} does not exist`);
      return linesOf(file.text).filter((line) => !/^\s*(#|$)/.test(line));
    },
  }),
  save: defineFunction({
    summary: 'Write the tables of every family to a file.',
    params: { filename: path, family },
    run: (a, ctx) => saveRules(ctx, a.filename),
  }),
  check_table: nftFunction(
    'Say whether a table exists.',
    { table },
    ifPresent(async (firewall) => answer(true, `Table ${firewall.tableName} exists`)),
  ),
  new_table: nftFunction('Add a table.', { table }, async (firewall) => {
    const found = await firewall.hasTable();
    if (!found) await firewall.changeTable('add');
    return answer(true, `Table ${firewall.tableName} ${found ? 'exists' : 'created'}`);
  }),
  delete_table: nftFunction(
    'Remove a table, with all that is in it.',
    { table },
    ifPresent((firewall) =>
      firewall.changeTable('delete').then(() => answer(true, `Table ${firewall.tableName} deleted`)),
    ),
  ),
  check_chain: nftFunction('Say whether a chain exists.', { table, chain }, async (firewall, a) => {
    const found = Boolean(await firewall.findChain());
    return answer(found, `Chain ${a.chain} in table ${firewall.tableName} ${found ? 'exists' : 'does not exist'}`);
  }),
  new_chain: nftFunction('Add a chain.', { table, chain, ...hookParams }, async (firewall, a) => {
    const subject = `Chain ${a.chain} in table ${firewall.tableName}`;
    if (!(await firewall.hasTable())) return answer(false, `Table ${firewall.tableName} does not exist`);
    if (await firewall.findChain()) return answer(false, `${subject} already exists`);
    return firewall.addChain(a).then(() => answer(true, `${subject} created`));
  }),
  delete_chain: nftFunction(
    'Remove a chain, with its rules.',
    { table, chain },
    ifPresent((firewall, a) =>
      firewall.deleteChain().then(() => answer(true, `Chain ${a.chain} in table ${firewall.tableName} deleted`)),
    ),
  ),
  check: nftFunction(
    'Say whether a chain has a rule.',
    { table, chain, rule },
    ifPresent(async (firewall, a) => {
      const found = Boolean(await firewall.handleOf(a.rule));
      return answer(
        found,
        `Rule ${a.rule} in chain ${a.chain} in table ${firewall.tableName} ${found ? 'exists' : 'does not exist'}`,
      );
    }),
  ),
  get_rule_handle: nftFunction(
    "Give a rule's handle.",
    { table, chain, rule },
    ifPresent(async (firewall, a) => {
      const found = await firewall.handleOf(a.rule);
      if (found) return dict({ result: true, handle: found });
      return answer(false, `Rule ${a.rule} in chain ${a.chain} in table ${firewall.tableName} does not exist`);
    }),
  ),
  append: nftFunction(
    'Add a rule at the end of a chain, unless the chain has it.',
    { table, chain, rule },
    ifPresent((firewall, a) => addRule(firewall, 'add', a)),
  ),
  insert: nftFunction(
    'Add a rule before another, or first, unless the chain has it.',
    { table, chain, position: handle, rule },
    ifPresent((firewall, a) => addRule(firewall, 'insert', a)),
  ),
  delete: nftFunction(
    'Remove a rule, given as text or by its handle.',
    { table, chain, position: handle, rule: rule.optional() },
    ifPresent(async (firewall, a) => {
      if (!a.position === !a.rule) throw new ArgumentError('specify a position or a rule, but not both');
      const [found, where] = [
        a.rule ? await firewall.handleOf(a.rule) : a.position,
        `chain ${a.chain} in table ${firewall.tableName}`,
      ];
      if (!found) return answer(false, `Rule ${a.rule} ${where} does not exist`);
      return firewall.deleteRule(found).then(() => answer(true, `Deleted rule "${a.rule ?? found}" in ${where}.`));
    }),
  ),
  flush: nftFunction(
    'Remove all rules of a chain or a table.',
    { table, chain: chainOrAll },
    ifPresent((firewall, a) =>
      firewall
        .flush()
        .then(() =>
          answer(true, `Flushed rules from ${a.chain ? `chain ${a.chain} in ` : ''}table ${firewall.tableName}.`),
        ),
    ),
  ),
  get_policy: nftFunction(
    "Give a chain's policy.",
    { table, chain },
    async (firewall) => (await firewall.findChain())?.get('policy') ?? null,
  ),
  set_policy: nftFunction("Set a base chain's policy.", { table, chain, policy }, (firewall, a) =>
    firewall.setPolicy(a.policy).then(() => true),
  ),
};
