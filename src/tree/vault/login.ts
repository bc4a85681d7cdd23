import { CommandError } from '../../core/errors.js';
import type { LookupContext } from '../../plugin/context.js';
import { isSdbReference } from '../../value/sdb-reference.js';
import { numberField } from '../../value/shape.js';
import { dict } from '../../value/value.js';
import { invalidConfig, VaultConfig } from './config.js';
import { hasStatus, part, VaultServer } from './server.js';
import type { Grant } from './session.js';

/** Signs in with the credentials in this machine's own config. */
export async function logIn(ctx: LookupContext): Promise<Grant> {
  const config = VaultConfig.of(ctx.opts);
  const unsupported = config.unsupported();
  if (unsupported) throw invalidConfig(unsupported);
  const server = new VaultServer(ctx, config);
  const unresolved = ['auth:token', 'auth:role_id', 'auth:secret_id'].find((path) => isSdbReference(config.get(path)));
  if (unresolved) throw invalidConfig(`${unresolved} is an sdb:// reference that could not be looked up`);
  if (config.text('auth:method') === 'approle') {
    const payload = dict({ role_id: config.required('auth:role_id'), secret_id: config.text('auth:secret_id') });
    const path = `auth/${config.text('auth:approle_mount') ?? 'approle'}/login`;
    return { server, auth: part(await server.send({ method: 'POST', path, payload }), 'auth') };
  }
  const token = config.required('auth:token').trim();
  await renewIfDue(server, config, token);
  return { server, auth: dict({ client_token: token }) };
}

async function renewIfDue(server: VaultServer, config: VaultConfig, token: string): Promise<void> {
  const answer = await server.send({ method: 'GET', path: 'auth/token/lookup-self' }, token).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
    throw new CommandError('Configured token cannot be verified. It is most likely expired or invalid.');
  });
  const [about, increment] = [part(answer, 'data'), config.get('auth:token_lifecycle:renew_increment')];
  const isDue = (numberField(about, 'ttl') ?? 0) < config.number('auth:token_lifecycle:minimum_ttl', 10);
  if (!isDue || about.get('renewable') !== true || increment === false) return;
  await server.send({ method: 'POST', path: 'auth/token/renew-self', payload: dict({ increment }) }, token);
}
