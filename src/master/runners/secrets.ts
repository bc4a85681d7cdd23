import { Dict, type Value } from '../../value/value.js';

/** A private key from the wheel's `key.gen` is for its caller alone, also from within an orchestration's result. */
export function withoutPrivateKeys(value: Value): Value {
  if (Array.isArray(value)) return value.map(withoutPrivateKeys);
  return value instanceof Dict ? mappingWithoutPrivateKeys(value) : value;
}

export function mappingWithoutPrivateKeys(mapping: Dict): Dict {
  const shown = new Dict(Array.from(mapping, ([key, item]) => [key, withoutPrivateKeys(item)]));
  const priv = mapping.get('priv');
  return typeof priv === 'string' && priv.startsWith('-----BEGIN') ? shown.set('priv', 'REDACTED') : shown;
}
