import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, type Outcome } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { keywordsFor } from '../../plugin/perform.js';
import { defineState, type Plan, type StateTable, settled } from '../../plugin/state.js';
import { option, runTool, safe, toolOutcome, tryTool } from '../../system/command/tool.js';
import { type Dict, dict } from '../../value/value.js';
import { planRuleChange, sel_type } from './rules.js';

const portParams = {
  name: p.str('The protocol and the port or range, such as `tcp/8080`'),
  protocol: p.str('The protocol, if `name` does not have it').optional(),
  port: p.str('The port or range, if `name` does not have it').optional(),
};
const { name, protocol, port } = portParams;
const queryParams = { name, sel_type: sel_type.optional(), protocol, port };
const ruleParams = { name, sel_type, protocol, port, sel_range: safe.line('The MLS range').optional() };

type Port = Args<typeof portParams>;

function parsePort(a: Port): [protocol: string, port: string] {
  const pattern = /^(tcp|udp|dccp|sctp)\/(\d+(?:-\d+)?)$/;
  const [, kind, numbers] = pattern.exec(a.name) ?? pattern.exec(`${a.protocol}/${a.port}`) ?? [];
  if (kind && numbers) return [kind, numbers];
  throw new ArgumentError(`Invalid name "${a.name}" format and protocol and port not provided or invalid.`);
}

/** The rules that name exactly this port or range. Each lists all the ports of its type. */
async function rulesFor(ctx: Context, a: Port): Promise<Dict[]> {
  const [kind, numbers] = parsePort(a);
  const rows = (await runTool(ctx, ['semanage', 'port', '--list'])).matchAll(/^(\S+) +(\w+) +(\d[\d, -]*?) *$/gm);
  return Array.from(rows)
    .filter(([, , other, ports = '']) => other === kind && ports.split(', ').includes(numbers))
    .map(([, type, , ports]) => dict({ sel_type: type, protocol: kind, port: ports }));
}

function ofType(rules: readonly Dict[], type: string | null): Dict | null {
  return rules.find((rule) => type === null || rule.get('sel_type') === type) ?? null;
}

async function changePort(ctx: Context, a: Port, options: readonly string[]): Promise<Outcome> {
  const [kind, numbers] = parsePort(a);
  return toolOutcome(await tryTool(ctx, ['semanage', 'port', ...options, '--proto', kind, numbers]));
}

function settingPort(summary: string, action: string): FunctionSpec {
  return defineFunction({
    summary,
    params: ruleParams,
    run: (a, ctx) => changePort(ctx, a, [action, '--type', a.sel_type, ...option('--range', a.sel_range)]),
  });
}

export const portFunctions: FunctionTable = {
  port_get_policy: defineFunction({
    summary: 'Give the rule that labels a port, or None if there is none of this type.',
    params: queryParams,
    run: async (a, ctx) => ofType(await rulesFor(ctx, a), a.sel_type),
  }),
  port_add_policy: settingPort('Label a port that has no rule.', '--add'),
  port_modify_policy: settingPort('Change the label of a port that has a rule.', '--modify'),
  port_delete_policy: defineFunction({
    summary: 'Remove the rule that labels a port.',
    params: portParams,
    run: (a, ctx) => changePort(ctx, a, ['--delete']),
  }),
};

function already(a: Args<typeof queryParams>, state: string): Plan {
  const specified = `sel_type "${a.sel_type ?? 'None'}", protocol "${a.protocol ?? 'None'}" and port "${a.port ?? 'None'}"`;
  return settled(`SELinux policy for "${a.name}" already ${state} with specified ${specified}.`);
}

export const portStates: StateTable = {
  port_policy_present: defineState({
    summary: 'Make sure that a port has this label.',
    params: ruleParams,
    plan: async (a, ctx) => {
      const rules = await rulesFor(ctx, a);
      if (ofType(rules, a.sel_type)) return already(a, 'present');
      return planRuleChange(ctx, {
        fun: rules.length > 0 ? 'selinux.port_modify_policy' : 'selinux.port_add_policy',
        kwargs: keywordsFor(ruleParams, a),
        failure: 'Error adding new policy',
        changes: async () => dict({ old: ofType(rules, null), new: ofType(await rulesFor(ctx, a), a.sel_type) }),
      });
    },
  }),
  port_policy_absent: defineState({
    summary: 'Make sure that no such rule labels a port.',
    params: queryParams,
    plan: async (a, ctx) => {
      const old = ofType(await rulesFor(ctx, a), a.sel_type);
      if (!old) return already(a, 'absent');
      return planRuleChange(ctx, {
        fun: 'selinux.port_delete_policy',
        kwargs: keywordsFor(portParams, a),
        failure: 'Error deleting policy',
        changes: async () => dict({ old, new: ofType(await rulesFor(ctx, a), a.sel_type) }),
      });
    },
  }),
};
