import type { MasterCall } from '../../plugin/fleet.js';
import { parseWireArgs, toWireArgs } from '../../plugin/wire-args.js';
import { withoutJoinTokens } from '../../protocol/crypto/join-token.js';
import { Dict, type Value } from '../../value/value.js';

/** These functions take secrets. Their records keep only the argument that says what was changed or asked. */
const RECORDED_ARGUMENT: ReadonlyMap<string, { readonly name: string; readonly position: number }> = new Map([
  ['sdb.set', { name: 'uri', position: 0 }],
  ['http.query', { name: 'url', position: 0 }],
  ['pillar_roots.write', { name: 'path', position: 1 }],
]);

/** A call's arguments as the store and the event bus get them. */
export function recordedArguments({ fun, arg }: MasterCall): Value[] {
  const kept = RECORDED_ARGUMENT.get(fun);
  if (!kept) return arg.map(withoutPrivateKeys);
  const { args, kwargs } = parseWireArgs(arg);
  return toWireArgs({
    args: args.map((value, at) => (at === kept.position ? value : 'REDACTED')),
    kwargs: new Dict(Array.from(kwargs, ([name, value]) => [name, name === kept.name ? value : 'REDACTED'])),
  });
}

/** A join token, or a private key from `key.gen`, is for its caller alone, also from within an orchestration's result. */
export function withoutPrivateKeys(value: Value): Value {
  if (typeof value === 'string') return withoutJoinTokens(value);
  if (Array.isArray(value)) return value.map(withoutPrivateKeys);
  return value instanceof Dict ? mappingWithoutPrivateKeys(value) : value;
}

export function mappingWithoutPrivateKeys(mapping: Dict): Dict {
  const shown = new Dict(Array.from(mapping, ([key, item]) => [key, withoutPrivateKeys(item)]));
  const priv = mapping.get('priv');
  return typeof priv === 'string' && priv.startsWith('-----BEGIN') ? shown.set('priv', 'REDACTED') : shown;
}
