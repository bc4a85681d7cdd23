import type { Context } from '../../plugin/context.js';
import type { MasterCall } from '../../plugin/fleet.js';
import { parseWireArgs, toWireArgs } from '../../plugin/wire-args.js';
import { truthy } from '../../value/value.js';

/** Each field has the value by which it limits nothing. */
const TARGET_FIELDS = { tgt: '*', match: '*', tgt_type: 'glob', expr_form: 'glob' } as const;

/** Many clients of salt-api send a target with every command. One that limits nothing is dropped where it is not taken. */
export async function withoutIdleTargets(call: MasterCall, { catalog }: Context): Promise<MasterCall> {
  const { args, kwargs } = parseWireArgs(call.arg);
  const idle = Object.entries(TARGET_FIELDS).filter(
    ([name, all]) => kwargs.has(name) && (kwargs.get(name) === all || !truthy(kwargs.get(name))),
  );
  if (idle.length === 0) return call;
  const spec = await catalog[call.client === 'wheel' ? 'wheel' : 'runners'].get(call.fun);
  if (Object.values(spec.params).some(({ kind }) => kind === 'extra')) return call;
  for (const [name] of idle) if (!Object.hasOwn(spec.params, name)) kwargs.delete(name);
  return { ...call, arg: toWireArgs({ args, kwargs }) };
}
