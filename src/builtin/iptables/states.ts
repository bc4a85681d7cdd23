import { ArgumentError, isExplained, messageOf } from '../../core/errors.js';
import { splitWords } from '../../core/shell-words.js';
import { bind } from '../../plugin/bind.js';
import type { Context } from '../../plugin/context.js';
import { type Args, Param, p } from '../../plugin/params.js';
import {
  defineState,
  failed,
  type Plan,
  type Report,
  type StateSite,
  type StateSpec,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { safe } from '../../system/command/tool.js';
import { planObject } from '../../system/databases/objects.js';
import { planEdit, planUnchanged, type Saving } from '../../system/network/firewalls.js';
import { str } from '../../value/repr.js';
import { dict, truthy } from '../../value/value.js';
import { chain, family, Iptables, table } from './firewall.js';
import { buildRule } from './rule.js';

const name = p.str('A name for the state');
const save = new Param("Save the rules in the system's usual file, or in this one", 'boolean or text', (value) =>
  truthy(value) ? { path: typeof value === 'string' ? value : null } : undefined,
).default(false);

const ruleParams = {
  name,
  table,
  family,
  chain: chain.optional(),
  position: p.int('The position in the chain, from 1. To insert, -1 is before the last rule').optional(),
  save,
  rules: p.list('Several rules in place of this one, each a mapping of these arguments').optional(),
  kwargs: p.extra("The rule's options, such as `protocol`, `dport` and `jump`"),
};
type RuleArgs = Args<typeof ruleParams>;

/** A rule, and the command that a state would run for it. */
interface Rule extends RuleArgs {
  readonly chain: string;
  readonly text: string;
  readonly command: string;
  readonly firewall: Iptables;
}

type RulePlanner = (rule: Rule, found: boolean) => Plan;

function saving(rule: Rule, lead: string): Saving | undefined {
  const comment = `${lead} iptables rule ${rule.name} for ${rule.family}\n${rule.command}`;
  return rule.save && rule.firewall.saving(rule.save.path, (wrote) => `${comment}\n${wrote}`);
}

/** A rule that is in force may still be missing from the file. */
function planKept(rule: Rule, comment: string): Plan {
  const saveNow = saving(rule, 'Saved');
  return {
    predicted: succeeded(comment),
    apply: async () => {
      const isStale = saveNow && !(await rule.firewall.isSaved(rule.save?.path ?? null));
      return succeeded(isStale ? `${comment}\n${await saveNow.unsaved.during(saveNow.run)}` : comment);
    },
  };
}

function planAppend(rule: Rule, found: boolean): Plan {
  const which = `(${rule.command}) for ${rule.family}`;
  if (found) return planKept(rule, `iptables rule for ${rule.name} already set ${which}`);
  return planEdit(rule.name, {
    would: `iptables rule for ${rule.name} needs to be set ${which}`,
    did: `Set iptables rule for ${rule.name} to: ${rule.command} for ${rule.family}`,
    failure: `Failed to set iptables rule for ${rule.name}.\nAttempted rule was ${rule.command} for ${rule.family}`,
    make: () => rule.firewall.run('-A', rule.chain, ...splitWords(rule.text)),
    save: saving(rule, 'Set and saved'),
  });
}

function planInsert(rule: Rule, found: boolean): Plan {
  const [which, { position }] = [`for ${rule.family} (${rule.command})`, rule];
  if (found) return planKept(rule, `iptables rule for ${rule.name} already set ${which}`);
  if (!position) throw new ArgumentError("The argument 'position' must be given, and counts from 1.");
  return planEdit(rule.name, {
    would: `iptables rule for ${rule.name} needs to be set ${which}`,
    did: `Set iptables rule for ${rule.name} to: ${rule.command} for ${rule.family}`,
    failure: `Failed to set iptables rule for ${rule.name}.\nAttempted rule was ${rule.command}`,
    make: () => rule.firewall.insert(rule.chain, position, rule.text),
    save: saving(rule, 'Set and saved'),
  });
}

/** A position alone removes whatever is there. Beside a rule it has no effect, as another rule may be there. */
function planDelete(rule: Rule, found: boolean): Plan {
  const [which, { position }] = [`for ${rule.family} (${rule.command})`, rule];
  const save = saving(rule, 'Deleted and saved');
  if (!found && (rule.text || !position))
    return planUnchanged(rule.name, `iptables rule for ${rule.name} already absent ${which}`, save);
  return planEdit(rule.name, {
    would: `iptables rule for ${rule.name} needs to be deleted ${which}`,
    did: `Delete iptables rule for ${rule.name} ${rule.command}`,
    failure: `Failed to delete iptables rule for ${rule.name}.\nAttempted rule was ${rule.command}`,
    make: () => rule.firewall.run('-D', rule.chain, ...splitWords(rule.text || String(position))),
    save,
  });
}

/** Each rule is planned only when those before it are in place, and a failure does not stop the rest. */
function planEach(rules: readonly RuleArgs[], planOne: (a: RuleArgs) => Promise<Plan>): Plan {
  const run = async (finish: (plan: Plan) => Report | Promise<Report>): Promise<Report> => {
    const reports: Report[] = [];
    for (const rule of rules) {
      const report = planOne(rule).then(finish);
      reports.push(
        await report.catch((error: unknown) => (isExplained(error) ? failed(messageOf(error)) : Promise.reject(error))),
      );
    }
    const results = reports.map(({ result }) => result);
    const locale = reports.flatMap(({ changes }) => changes.get('locale') ?? []);
    return {
      result: results.includes(false) ? false : results.includes(null) ? null : true,
      comment: reports.map(({ comment }) => comment).join('\n'),
      changes: dict(locale.length > 0 ? { locale } : {}),
    };
  };
  return {
    predicted: succeeded(''),
    predict: () => run((plan) => plan.predict?.() ?? plan.predicted),
    apply: () => run((plan) => plan.apply()),
  };
}

function ruleState(summary: string, letter: 'A' | 'I' | 'D', decide: RulePlanner): StateSpec {
  const planOne = async (a: RuleArgs, ctx: Context, site: StateSite): Promise<Plan> => {
    if (!a.chain) throw new ArgumentError("The argument 'chain' must be given.");
    const [firewall, text] = [new Iptables(ctx, a), buildRule(a.kwargs)];
    if (!text && !(letter === 'D' && a.position)) throw new ArgumentError('The rule has no options.');
    const command = firewall.show(letter, a.chain, a.position ?? '', text).trim();
    const rule = { ...a, chain: a.chain, text, command, firewall };
    return planObject(site, firewall.has(a.chain, text, site.warn), (found = false) => decide(rule, found));
  };
  return defineState({
    summary,
    params: ruleParams,
    plan: (a, ctx, site) => {
      if (!a.rules) return planOne(a, ctx, site);
      const unused = [...(a.chain ? ['chain'] : []), ...(a.table === 'filter' ? [] : ['table']), ...a.kwargs.keys()];
      for (const key of unused) site.warn(`The argument '${str(key)}' has no effect. Give it in each of the rules.`);
      const rules = a.rules.map((item) => {
        const kwargs = dict({ name: a.name, family: a.family }).update(p.dict('').coerce(item));
        const rule = bind(ruleParams, { args: [], kwargs }, site);
        return { ...rule, save: rule.save ?? a.save };
      });
      return planEach(rules, (rule) => planOne(rule, ctx, site));
    },
  });
}

export const states: StateTable = {
  append: ruleState('Make sure that a chain has a rule, and add it at the end if not.', 'A', planAppend),
  insert: ruleState('Make sure that a chain has a rule, and add it at `position` if not.', 'I', planInsert),
  delete: ruleState('Make sure that a chain does not have a rule.', 'D', planDelete),
  chain_present: defineState({
    summary: 'Make sure that a chain exists.',
    params: { name: chain, table, family },
    plan: (a, ctx, site) => {
      const [firewall, subject] = [new Iptables(ctx, a), `iptables ${a.name} chain`];
      return planObject(site, firewall.policyOf(a.name), (found) => {
        if (found) return settled(`${subject} is already exist in ${a.table} table for ${a.family}`);
        return planEdit(a.name, {
          would: `${subject} in ${a.table} table needs to be set for ${a.family}`,
          did: `${subject} in ${a.table} table create success for ${a.family}`,
          failure: `Failed to create ${a.name} chain in ${a.table} table for ${a.family}`,
          make: () => firewall.run('-N', a.name),
        });
      });
    },
  }),
  chain_absent: defineState({
    summary: 'Make sure that a chain does not exist. Its rules go with it.',
    params: { name: chain, table, family },
    plan: (a, ctx, site) => {
      const [firewall, subject] = [new Iptables(ctx, a), `iptables ${a.name} chain`];
      return planObject(site, firewall.policyOf(a.name), (found) => {
        if (!found) return settled(`${subject} is already absent in ${a.table} table for ${a.family}`);
        return planEdit(a.name, {
          would: `${subject} in ${a.table} table needs to be removed ${a.family}`,
          did: `${subject} in ${a.table} table delete success for ${a.family}`,
          failure: `Failed to delete ${a.name} chain in ${a.table} table for ${a.family}`,
          make: () => firewall.removeChain(a.name),
        });
      });
    },
  }),
  set_policy: defineState({
    summary: 'Make sure that a built-in chain has a policy.',
    params: { name, table, family, chain, policy: safe.word('`ACCEPT` or `DROP`'), save },
    toleratesUnknown: true,
    plan: (a, ctx, site) => {
      const firewall = new Iptables(ctx, a);
      const subject = `iptables default policy for chain ${a.chain} on table ${a.table} for ${a.family}`;
      const change = `default policy for ${a.chain} to ${a.policy} family ${a.family}`;
      const saved = a.save && firewall.saving(a.save.path, () => `Set and saved ${change}`);
      return planObject(site, firewall.policyOf(a.chain), (policy) => {
        if (policy === a.policy) return planUnchanged(a.name, `${subject} already set to ${a.policy}`, saved);
        return planEdit(a.name, {
          would: `${subject} needs to be set to ${a.policy}`,
          did: `Set ${change}`,
          failure: 'Failed to set iptables default policy',
          make: () => firewall.run('-P', a.chain, a.policy),
          save: saved,
        });
      });
    },
  }),
  flush: defineState({
    summary: 'Remove all rules of a chain or a table, on every run.',
    params: { name, table, family, chain: p.str('The chain; by default, all').default('') },
    toleratesUnknown: true,
    plan: (a, ctx) =>
      planEdit(a.name, {
        would: `iptables rules in ${a.name} table ${a.table} chain ${a.family} family needs to be flushed`,
        did: `Flush iptables rules in ${a.table} table ${a.chain} chain ${a.family} family`,
        failure: 'Failed to flush iptables rules',
        make: () => new Iptables(ctx, a).flush(a.chain),
      }),
  }),
};
