import { join } from 'node:path';
import { CommandError } from '../../core/errors.js';
import type { LookupContext, MasterLink } from '../../plugin/context.js';
import { toWireArgs } from '../../plugin/wire-args.js';
import { readKeyPair } from '../../protocol/crypto/keys.js';
import { DEFAULT_SIG_ALGORITHM, sign } from '../../protocol/crypto/rsa.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import { VaultConfig } from './config.js';
import { part, VaultServer } from './server.js';
import type { Grant } from './session.js';

/** Asks the master's `vault` runner for Vault's address and a token, as saltext.vault's minion does. */
export async function askMaster(ctx: LookupContext, master: MasterLink): Promise<Grant> {
  const own = VaultConfig.of(ctx.opts);
  const reply = await requestConfig(ctx, master, own.mapping('issue_params'));
  const sent = new VaultConfig(reply);
  if (sent.text('auth:method') !== 'token') {
    throw new CommandError(`The master issues ${sent.text('auth:method')} credentials. Only tokens are supported`);
  }
  const server = new VaultServer(ctx, withOwnSettings(sent, own));
  const token = sent.get('auth:token');
  if (!(token instanceof Dict)) throw new CommandError('The master sent no token for Vault');
  return {
    server,
    auth: token.has('wrap_info') ? await unwrap(server, str(part(token, 'wrap_info').get('token') ?? '')) : token,
  };
}

async function requestConfig({ opts, signal }: LookupContext, master: MasterLink, wished: Dict): Promise<Dict> {
  const minion_id = opts.get('id');
  const { privateKey } = readKeyPair(join(opts.get('pki_dir'), 'minion.pem'));
  const signature = (await sign(privateKey, Buffer.from(minion_id), DEFAULT_SIG_ALGORITHM)).toString('base64');
  const run = (fun: string, more: Dict): Promise<Value> => {
    const arg = toWireArgs({ args: [], kwargs: dict({ minion_id, signature }).update(more) });
    return master.request('minion_runner', dict({ fun, arg, no_parse: ['minion_id', 'signature'] }), signal);
  };
  let reply = await run('vault.get_config', dict({ issue_params: wished }));
  // A `peer_run` that was written for Salt's own Vault module allows only this runner.
  const older = dict({ ttl: wished.get('explicit_max_ttl'), uses: wished.get('num_uses'), upgrade_request: true });
  if (!truthy(reply)) reply = await run('vault.generate_token', older);
  if (!truthy(reply))
    throw new CommandError("The master gave no token for Vault. Its 'peer_run' must allow vault.get_config");
  if (reply instanceof Dict && !reply.has('error')) return reply;
  throw new CommandError(
    `The master gave no token for Vault: ${str((reply instanceof Dict && reply.get('error')) || reply)}`,
  );
}

/** A minion may choose among the master's addresses, and has the last word on TLS and on waiting. */
function withOwnSettings(sent: VaultConfig, own: VaultConfig): VaultConfig {
  const url = own.text('server:url');
  const chosen = url !== undefined && sent.list('server:url_alts')?.includes(url) ? url : undefined;
  return new VaultConfig(
    dict({
      server: sent.mapping('server').update(dict({ url: chosen, verify: own.get('server:verify') })),
      client: sent.mapping('client').update(own.mapping('client')),
    }),
  );
}

/** Someone who had opened the wrapping could have wrapped the token again, but not at the same path. */
async function unwrap(server: VaultServer, wrapping: string): Promise<Dict> {
  const about = part(await server.send({ method: 'POST', path: 'sys/wrapping/lookup' }, wrapping), 'data');
  const path = str(about.get('creation_path') ?? '');
  if (!/^auth\/token\/create(\/[^/]+)?$/.test(path)) {
    throw new CommandError(`The master's token was wrapped at ${path}, so it may have been tampered with`);
  }
  return part(await server.send({ method: 'POST', path: 'sys/wrapping/unwrap' }, wrapping), 'auth');
}
