import { CommandError } from '../../core/errors.js';
import type { LookupContext } from '../../plugin/context.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, truthy } from '../../value/value.js';
import { VaultConfig } from './config.js';
import { logIn } from './login.js';
import { expandPattern } from './patterns.js';
import { VaultSession } from './session.js';

const TOKEN_PARAMS = ['ttl', 'period', 'explicit_max_ttl', 'num_uses', 'no_default_policy', 'renewable'];

export const CHOOSES_POLICIES = "Vault's policies are chosen by this pillar, so it cannot use Vault";

/** The minion that a master has a token made for. */
export interface TokenHolder {
  readonly id: string;
  readonly grains: Dict;
  /** The pillar that the master has stored. Without it the pillar is compiled, if a pattern needs it. */
  readonly pillar?: Dict;
  readonly jid?: string;
}

/** Makes tokens for one minion, with the master's own credentials. */
export class TokenIssuer {
  readonly #config: VaultConfig;
  readonly #session: VaultSession;
  #pillar: Promise<Dict> | undefined;

  constructor(
    private readonly ctx: LookupContext,
    private readonly holder: TokenHolder,
  ) {
    this.#config = VaultConfig.of(ctx.opts);
    this.#session = new VaultSession(() => logIn(ctx));
  }

  async policies(): Promise<string[]> {
    const policies: string[] = [];
    for (const pattern of this.#config.list('policies:assign') ?? ['saltstack/minions', 'saltstack/{minion}']) {
      policies.push(...(await this.#expand(str(pattern))).map((policy) => policy.toLowerCase()));
    }
    return policies;
  }

  /** Gives Vault's answer, and how often the token can be used. `wished` counts only if the config allows it. */
  async issue(wished: Dict, wrap?: string): Promise<{ readonly answer: Dict; readonly uses: number }> {
    const config = this.#config;
    const overrides = truthy(config.get('issue:allow_minion_override_params')) ? wished : new Dict();
    const configured = dict({ num_uses: 1 }).update(config.mapping('issue:token:params'));
    const payload = new Dict();
    for (const name of TOKEN_PARAMS) {
      const value = overrides.get(name) ?? configured.get(name) ?? null;
      if (value !== null) payload.set(name, value);
    }
    const policies = await this.policies();
    // Given no policies, Vault would hand on all of the master's. It drops blank names first.
    if (policies.every((name) => name.trim() === '')) throw new CommandError('No policies matched minion.');
    payload.set('policies', policies).set('meta', await this.#metadata());
    const path = `auth/token/create/${config.text('issue:token:role_name') ?? ''}`;
    const answer = await this.#session.send({ method: 'POST', path, payload, wrap });
    return { answer, uses: Number(payload.get('num_uses') ?? 0) };
  }

  /** What Vault's audit log shows of the token. */
  async #metadata(): Promise<Dict> {
    const patterns = dict({ 'saltstack-jid': '{jid}', 'saltstack-minion': '{minion}', 'saltstack-user': '{user}' });
    const metadata = new Dict();
    for (const [key, pattern] of patterns.update(this.#config.mapping('metadata:secret'))) {
      metadata.set(key, (await this.#expand(str(pattern))).sort().join());
    }
    return metadata;
  }

  async #expand(pattern: string): Promise<string[]> {
    const { id, grains, jid = '<no jid set>' } = this.holder;
    const pillar = pattern.includes('{pillar') ? await this.#holdersPillar() : new Dict();
    return expandPattern(pattern, dict({ minion: id, grains, pillar, jid, user: this.ctx.opts.get('user') }));
  }

  async #holdersPillar(): Promise<Dict> {
    const { pillar } = this.holder;
    if (pillar && this.#config.get('policies:refresh_pillar') !== true) return pillar;
    this.#pillar ??= this.#compilePillar();
    return this.#pillar;
  }

  /** A file that failed may be the one that takes a role away, or adds a policy that denies. */
  async #compilePillar(): Promise<Dict> {
    const [{ id, grains }, { node, opts, log }] = [this.holder, this.ctx];
    const request = { id, grains, saltenv: null, pillarenv: opts.get('pillarenv') ?? null, withoutVault: true };
    const pillar = (await node?.compilePillar(request)) ?? new Dict();
    const errors = (sequenceOf(pillar.get('_errors')) ?? []).map(str).filter((one) => !one.includes(CHOOSES_POLICIES));
    if (errors.length > 0) {
      log.error(`The pillar that chooses the Vault policies of ${id} failed: ${errors.join('\n')}`);
      throw new CommandError(
        `The pillar that chooses the Vault policies of ${id} failed. Please see master log for details.`,
      );
    }
    // The details may quote secrets, and a pattern could name them.
    pillar.delete('_errors');
    return pillar;
  }
}
