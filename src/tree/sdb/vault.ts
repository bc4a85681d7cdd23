import { ArgumentError } from '../../core/errors.js';
import { Dict, truthy, type Value } from '../../value/value.js';
import { Secret } from '../vault/secret.js';
import { undefinedIfAbsent } from '../vault/server.js';
import type { SdbDriver } from './drivers.js';

/** A key is `path/field`, or in the older form `path?field`. */
function split(key: string): readonly [path: string, field: string] {
  const at = key.lastIndexOf(key.includes('?') ? '?' : '/');
  if (at === -1) throw new ArgumentError(`Invalid key '${key}', must contain at least one path separator`);
  return [key.slice(0, at), key.slice(at + 1)];
}

export const vaultDriver: SdbDriver = {
  async get(ctx, { key }): Promise<Value> {
    const read = async (path: string): Promise<Dict | undefined> =>
      (await Secret.at(ctx, path)).read().catch(undefinedIfAbsent);
    const [path, field] = split(key);
    const secret = await read(path);
    // Where there is no secret at the path, the whole key may name one.
    return (secret ? secret.get(field) : await read(key)) ?? null;
  },
  async set(ctx, { key, profile }, value): Promise<Value> {
    const [path, field] = split(key);
    const [secret, data] = [await Secret.at(ctx, path), new Dict([[field, value]])];
    const patched = truthy(profile.get('patch')) ? await secret.patch(data).catch(undefinedIfAbsent) : undefined;
    if (patched === undefined) await secret.write(data);
    return true;
  },
};
