import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import {
  defineState,
  failed,
  pending,
  type StateSpec,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { planObject } from '../../system/databases/objects.js';
import { planEdit, planUnchanged, type Saving } from '../../system/network/firewalls.js';
import { Unapplied } from '../../system/network/unapplied.js';
import { dict } from '../../value/value.js';
import {
  chain,
  chainOrAll,
  family,
  handle,
  hookParams,
  identifier,
  Nftables,
  nftFamily,
  policy,
  saveRules,
  table,
} from './firewall.js';
import { buildRule, ruleParams } from './rule.js';

const name = p.str('A name for the state');
const saveParams = {
  save: p.bool('After a change, save all tables').default(false),
  save_filename: p.str('With `save`, the file or its folder, if not `/etc/nftables`').optional(),
};
const ruleStateParams = { name, family, table, chain, position: handle, ...saveParams, ...ruleParams };

function saving(ctx: Context, a: Args<typeof saveParams>, comment: string): Saving | undefined {
  const unsaved = new Unapplied(ctx, `nftables ${a.save_filename}`);
  return a.save ? { unsaved, run: () => saveRules(ctx, a.save_filename).then(() => comment) } : undefined;
}

function addingState(summary: string, command: 'add' | 'insert'): StateSpec {
  return defineState({
    summary,
    params: ruleStateParams,
    plan: (a, ctx, site) => {
      const [firewall, rule] = [new Nftables(ctx, a), buildRule(a, nftFamily(a.family))];
      if (!rule) throw new ArgumentError('The rule has no options.');
      const which = command === 'add' ? `(${rule}) for ${a.family}` : `for ${a.family} (${rule})`;
      const kept = `nftables rule for ${a.name} already set ${which}`;
      const change = `nftables rule for ${a.name} to: ${rule} for ${a.family}`;
      const save = saving(ctx, a, `Set and Saved ${change}`);
      return planObject(site, firewall.handleOf(rule), (found) => {
        if (found) return planUnchanged(a.name, kept, save);
        let isNew = true;
        const plan = planEdit(a.name, {
          would: `nftables rule for ${a.name} needs to be set ${which}`,
          did: `Set ${change}`,
          failure: `Failed to set nftables rule for ${a.name}.\nAttempted rule was ${rule} for ${a.family}.`,
          make: async () => {
            isNew = await firewall.addRule(command, command === 'insert' ? a.position : null, rule);
          },
          save,
        });
        return {
          ...plan,
          apply: () =>
            Promise.resolve(plan.apply()).then((report) => (isNew || !report.result ? report : succeeded(kept))),
        };
      });
    },
  });
}

export const states: StateTable = {
  table_present: defineState({
    summary: 'Make sure that a table exists.',
    params: { name: identifier('The table'), family },
    toleratesUnknown: true,
    plan: (a, ctx, site) => {
      const firewall = new Nftables(ctx, { ...a, table: a.name });
      return planObject(site, firewall.hasTable(), (found) => {
        if (found) return settled(`nftables table ${a.name} already exists in family ${a.family}`);
        return planEdit(a.name, {
          would: `nftables table ${a.name} would be created in family ${a.family}`,
          did: `nftables table ${a.name} successfully created in family ${a.family}`,
          failure: `Failed to create table ${a.name} for family ${a.family}`,
          make: () => firewall.changeTable('add'),
        });
      });
    },
  }),
  table_absent: defineState({
    summary: 'Make sure that a table does not exist. Its chains and rules go with it.',
    params: { name: identifier('The table'), family },
    toleratesUnknown: true,
    plan: (a, ctx, site) => {
      const firewall = new Nftables(ctx, { ...a, table: a.name });
      return planObject(site, firewall.hasTable(), (found) => {
        if (!found) return settled(`nftables table ${a.name} is already absent from family ${a.family}`);
        return planEdit(a.name, {
          would: `nftables table ${a.name} would be deleted from family ${a.family}`,
          did: `nftables table ${a.name} successfully deleted from family ${a.family}`,
          failure: `Failed to delete table ${a.name} from family ${a.family}`,
          make: () => firewall.changeTable('delete'),
        });
      });
    },
  }),
  chain_present: defineState({
    summary: 'Make sure that a chain exists. One that exists is left as it is.',
    params: { name: chain, table, ...hookParams, family },
    plan: (a, ctx, site) => {
      const firewall = new Nftables(ctx, { ...a, chain: a.name });
      return planObject(site, firewall.findChain(), (found) => {
        if (found) return settled(`nftables ${a.name} chain is already exist in ${a.table} table for ${a.family}`);
        return planEdit(a.name, {
          would: `nftables chain ${a.name} would be created in table ${a.table} for family ${a.family}`,
          did: `nftables ${a.name} chain in ${a.table} table create success for ${a.family}`,
          failure: `Failed to create ${a.name} chain in ${a.table} table for ${a.family}`,
          make: () => firewall.addChain(a),
        });
      });
    },
  }),
  chain_absent: defineState({
    summary: 'Make sure that a chain does not exist. Its rules go with it.',
    params: { name: chain, table, family },
    plan: (a, ctx, site) => {
      const [firewall, subject] = [new Nftables(ctx, { ...a, chain: a.name }), `nftables ${a.name} chain`];
      return planObject(site, firewall.findChain(), (found) => {
        if (!found) return settled(`${subject} is already absent in ${a.table} table for ${a.family}`);
        return planEdit(a.name, {
          would: `${subject} in ${a.table} table needs to be removed for ${a.family}`,
          did: `${subject} in ${a.table} table delete success for ${a.family}`,
          failure: `Failed to delete ${a.name} chain in ${a.table} table for ${a.family}`,
          make: () => firewall.deleteChain(),
        });
      });
    },
  }),
  append: addingState('Make sure that a chain has a rule, and add it at the end if not.', 'add'),
  insert: addingState('Make sure that a chain has a rule, and add it first, or before `position`, if not.', 'insert'),
  delete: defineState({
    summary: 'Make sure that a chain does not have a rule, or the rule whose handle is `position`.',
    params: ruleStateParams,
    plan: (a, ctx, site) => {
      const [firewall, rule, { position }] = [new Nftables(ctx, a), buildRule(a, nftFamily(a.family)), a];
      if (!rule && !position) throw new ArgumentError('The rule has no options.');
      const lookup = rule
        ? firewall.handleOf(rule)
        : firewall.hasHandle(Number(position)).then((found) => (found ? String(position) : undefined));
      const save = saving(ctx, a, `Deleted and Saved nftables rule for ${a.name} for ${rule}${a.family}`);
      return planObject(site, lookup, (found) => {
        if (!found)
          return planUnchanged(a.name, `nftables rule for ${a.name} already absent for ${a.family} (${rule})`, save);
        return planEdit(a.name, {
          would: `nftables rule for ${a.name} needs to be deleted for ${a.family} (${rule})`,
          did: `Delete nftables rule for ${a.name} ${rule}`,
          failure: `Failed to delete nftables rule for ${a.name}.\nAttempted rule was ${rule}`,
          make: () => firewall.deleteRule(found),
          save,
        });
      });
    },
  }),
  set_policy: defineState({
    summary: 'Make sure that a base chain has a policy.',
    params: { name, table, family, chain, policy, ...saveParams },
    toleratesUnknown: true,
    plan: (a, ctx, site) => {
      const firewall = new Nftables(ctx, a);
      const subject = `nftables default policy for chain ${a.chain} on table ${a.table} for ${a.family}`;
      const change = `default policy for ${a.chain} to ${a.policy} family ${a.family}`;
      const save = saving(ctx, a, `Set and saved ${change}`);
      return planObject(site, firewall.findChain(), (found) => {
        if (found?.get('policy') === a.policy.toLowerCase())
          return planUnchanged(a.name, `${subject} already set to ${a.policy}`, save);
        return planEdit(a.name, {
          would: `${subject} needs to be set to ${a.policy}`,
          did: `Set ${change}`,
          failure: 'Failed to set nftables default policy',
          make: () => firewall.setPolicy(a.policy),
          save,
        });
      });
    },
  }),
  flush: defineState({
    summary: 'Remove all rules of a chain or a table, on every run.',
    params: {
      name,
      family,
      ignore_absence: p.bool('Succeed even if the table or chain does not exist').default(false),
      table,
      chain: chainOrAll,
    },
    toleratesUnknown: true,
    plan: (a, ctx, site) => {
      // A chain that rendered as nothing must not stand for all of them.
      if (!a.chain && site.chunk.has('chain'))
        throw new ArgumentError("The argument 'chain' is empty. Give it a value, or leave it out.");
      return pending('nftables flush not performed in test mode.', dict(), async () => {
        const firewall = new Nftables(ctx, a);
        const missing = await firewall.whatIsMissing();
        if (missing)
          return a.ignore_absence ? succeeded(missing) : failed(`Failed to flush nftables rules\n${missing}`);
        await firewall.flush();
        const comment = `Flush nftables rules in ${a.table} table ${a.chain} chain ${a.family} family`;
        return succeeded(comment, dict({ locale: a.name }));
      });
    },
  }),
};
