import { CommandError } from '../../core/errors.js';
import type { LookupContext } from '../../plugin/context.js';
import { Dict } from '../../value/value.js';
import { invalidConfig, VaultConfig } from './config.js';
import { askMaster } from './from-master.js';
import { CHOOSES_POLICIES, TokenIssuer } from './issue.js';
import { logIn } from './login.js';
import { part, VaultServer } from './server.js';
import { type Grant, VaultSession } from './session.js';

function createSlot(): { session?: VaultSession } {
  return {};
}

/** This job's session. Its token is kept nowhere else. */
export function vaultSession(ctx: LookupContext): VaultSession {
  const slot = ctx.memo.of(createSlot);
  slot.session ??= new VaultSession(tokenSource(ctx));
  return slot.session;
}

export function forgetVaultSession(ctx: LookupContext): void {
  ctx.memo.of(createSlot).session = undefined;
}

/** Whether a pillar is being compiled only to choose a minion's policies. */
export function isWithoutVault({ opts }: LookupContext): boolean {
  return opts.data.has('__without_vault');
}

function tokenSource(ctx: LookupContext): () => Promise<Grant> {
  const { opts, master, grains } = ctx;
  const config = VaultConfig.of(opts);
  if (isWithoutVault(ctx)) throw new CommandError(CHOOSES_POLICIES);
  if (opts.role === 'master' && opts.data.has('minion_id')) {
    // Pillar is read with the minion's own policies, and never with the master's.
    const issuer = new TokenIssuer(ctx, { id: opts.get('id'), grains });
    return async () => ({
      server: new VaultServer(ctx, config),
      auth: part((await issuer.issue(new Dict())).answer, 'auth'),
    });
  }
  const location = config.text('config_location') ?? (opts.get('file_client') === 'local' ? 'local' : 'master');
  if (opts.role === 'master' || location === 'local') return () => logIn(ctx);
  if (location !== 'master') throw invalidConfig('config_location must be either local or master');
  if (!master) throw new CommandError('The token for Vault comes from the master, and there is no connection to one');
  return () => askMaster(ctx, master);
}
