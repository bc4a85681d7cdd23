import type { FunctionTable } from '../../plugin/function.js';
import { type Args, Param, p } from '../../plugin/params.js';
import { defineState, type StateTable, settled } from '../../plugin/state.js';
import { option } from '../../system/command/tool.js';
import { existence, planChange, planObject } from '../../system/databases/objects.js';
import { equal } from '../../value/compare.js';
import { dumpJson, parseJson } from '../../value/json.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { planCommand, Rabbit, rabbitFunction, runas, said } from './client.js';

const name = p.str('The policy');
const vhost = p.str('The virtual host');
const setParams = {
  vhost,
  name,
  pattern: p.str('The pattern of the names that it applies to'),
  definition: new Param('Its keys and values, as a mapping or JSON', 'mapping', (value) =>
    value instanceof Dict ? dumpJson(value) : p.str('').coerce(value),
  ),
  priority: p.int('Its priority').optional(),
  runas,
  apply_to: p.str('`queues`, `exchanges` or `all`').optional(),
};

async function list(rabbit: Rabbit, host: string): Promise<Map<Value, Dict>> {
  const rows = await rabbit.list('name', 'list_policies', [], [`--vhost=${host}`]);
  const asText = (value: Value = ''): string => (value instanceof Dict ? dumpJson(value) : str(value));
  const describe = (row: Dict): Dict =>
    new Dict(
      ['pattern', 'apply-to', 'definition', 'priority'].map((key) => [key.replace('-', '_'), asText(row.get(key))]),
    );
  return new Map(Array.from(rows, ([policy, row]) => [policy, describe(row)]));
}

async function find(rabbit: Rabbit, a: { readonly vhost: string; readonly name: string }): Promise<Dict | undefined> {
  return (await list(rabbit, a.vhost)).get(a.name);
}

function set(rabbit: Rabbit, a: Args<typeof setParams>): Promise<string> {
  const options = [`--vhost=${a.vhost}`, `--priority=${a.priority ?? 0}`, ...option('--apply-to', a.apply_to)];
  return rabbit.ctl('set_policy', [a.name, a.pattern, a.definition], { options });
}

function clear(rabbit: Rabbit, a: { readonly vhost: string; readonly name: string }): Promise<string> {
  return rabbit.ctl('clear_policy', [a.name], { options: [`--vhost=${a.vhost}`] });
}

export const policyFunctions: FunctionTable = {
  list_policies: rabbitFunction(
    "List a virtual host's policies, under its name.",
    { vhost: vhost.default('/') },
    async (rabbit, a) => {
      const policies = new Dict(await list(rabbit, a.vhost));
      return new Dict(policies.size > 0 ? [[a.vhost, policies]] : []);
    },
  ),
  policy_exists: rabbitFunction('Say whether a policy exists.', { vhost, name }, (rabbit, a, ctx) =>
    existence(ctx, find(rabbit, a)),
  ),
  set_policy: rabbitFunction('Add or replace a policy.', setParams, (rabbit, a) => said('Set', set(rabbit, a))),
  delete_policy: rabbitFunction('Remove a policy.', { vhost, name }, (rabbit, a) => said('Deleted', clear(rabbit, a))),
};

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a policy exists, as given.',
    params: { ...setParams, vhost: vhost.default('/') },
    plan: (a, ctx, site) => {
      const [rabbit, subject] = [new Rabbit(ctx, a.runas), `Policy ${a.vhost} ${a.name}`];
      const definition = parseJson(a.definition, "The argument 'definition'");
      return planObject(site, find(rabbit, a), (old) => {
        if (!old)
          return planCommand(`${subject} is set to be created`, dict({ old: new Dict(), new: a.name }), () =>
            set(rabbit, a),
          );
        const differs = {
          Pattern: old.get('pattern') !== a.pattern,
          Definition: !equal(parseJson(str(old.get('definition') ?? '')), definition),
          Applyto: a.apply_to !== null && old.get('apply_to') !== a.apply_to,
          Priority: old.get('priority') !== String(a.priority ?? 0),
        };
        const updates = Object.entries(differs).flatMap(([part, changed]) => (changed ? [part] : []));
        if (updates.length === 0) return settled(`${subject} is already present`);
        return planCommand(`${subject} is set to be updated`, dict({ old, new: updates }), () => set(rabbit, a));
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a policy does not exist.',
    params: { name, vhost: vhost.default('/'), runas },
    plan: (a, ctx, site) => {
      const [rabbit, subject] = [new Rabbit(ctx, a.runas), `Policy '${a.vhost} ${a.name}'`];
      return planObject(site, find(rabbit, a), (found) => {
        if (!found) return settled(`${subject} is not present.`);
        return planChange({
          would: `${subject} will be removed.`,
          did: 'Deleted',
          failure: `${subject} failed to be removed`,
          changes: dict({ old: a.name, new: '' }),
          predictsChanges: true,
          make: () => clear(rabbit, a),
        });
      });
    },
  }),
};
