import { storedData } from '../../client/fleet-calls.js';
import { DeniedError, isExplained } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { VaultConfig } from '../../tree/vault/config.js';
import { TokenIssuer } from '../../tree/vault/issue.js';
import { part } from '../../tree/vault/server.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';

const ASKER = {
  minion_id: p.str("The minion's own ID"),
  signature: p.any("Is not needed, as the minion's connection proves who it is"),
  impersonated_by_master: p.unsupported('The master makes the tokens for pillar without a runner.', false),
};
const issue_params = p.dict("The minion's wishes for the token, which count only if the config allows").optional();

async function issuerFor(ctx: Context, id: string, refresh = false): Promise<TokenIssuer> {
  const stored = async (kind: 'grains' | 'pillar'): Promise<Dict | undefined> => {
    const data = (await storedData(ctx, kind, { expression: [id], type: 'list' })).get(id);
    return data instanceof Dict && data.size > 0 && !data.has('_errors') ? data : undefined;
  };
  const [grains = dict({ id }), pillar] = [await stored('grains'), refresh ? undefined : await stored('pillar')];
  return new TokenIssuer(ctx, { id, grains, pillar, jid: ctx.job.jid });
}

/** A signature could be copied and sent again, so only the sender that the master has verified counts. */
async function forAsker(
  ctx: Context,
  { minion_id }: Args<typeof ASKER>,
  answer: (config: VaultConfig) => Promise<Dict>,
): Promise<Value | Outcome> {
  const config = VaultConfig.of(ctx.opts);
  try {
    if (ctx.job.peer !== minion_id)
      throw new DeniedError(`Only the minion ${minion_id} may ask for its token, through peer_run`);
    if (truthy(config.get('issue:block_minion_requests')))
      throw new DeniedError("Minions' requests have been disabled in the config");
    return await answer(config);
  } catch (error) {
    if (!isExplained(error)) throw error;
    ctx.log.warn(`No Vault token was made for ${minion_id}: ${error.message}`);
    return new Outcome(dict({ error: error.message }), 1);
  }
}

/** Gives `wrap_info` or `auth`, and the number of uses, in the forms that saltext.vault's minion reads. */
async function newToken(
  ctx: Context,
  id: string,
  wished: Dict | null,
  wrap: Value,
): Promise<{ readonly token: Dict; readonly uses: number }> {
  const { answer, uses } = await (await issuerFor(ctx, id)).issue(
    wished ?? new Dict(),
    truthy(wrap) ? str(wrap) : undefined,
  );
  const only = (given: Dict, ...names: string[]): Dict =>
    new Dict(names.map((name) => [name, given.get(name) ?? null]));
  if (truthy(wrap))
    return {
      uses,
      token: dict({ wrap_info: only(part(answer, 'wrap_info'), 'token', 'ttl', 'creation_time', 'creation_path') }),
    };
  return {
    uses,
    token: only(part(answer, 'auth'), 'client_token', 'renewable', 'lease_duration').set('num_uses', uses),
  };
}

function wrapOf(config: VaultConfig): Value {
  return config.get('issue:wrap') ?? '30s';
}

function serverOf(config: VaultConfig): Dict {
  const [url, url_alts] = [config.required('server:url'), config.get('server:url_alts')];
  return dict({
    url,
    url_alts,
    namespace: config.get('server:namespace') ?? null,
    verify: config.get('server:verify') ?? null,
  });
}

async function minionConfig(
  ctx: Context,
  config: VaultConfig,
  id: string,
  wished: Dict | null,
  withToken: boolean,
): Promise<Dict> {
  const { token, uses } = withToken ? await newToken(ctx, id, wished, wrapOf(config)) : {};
  const isWrapped = token?.has('wrap_info');
  return dict({
    auth: dict({ method: 'token', token_lifecycle: config.mapping('auth:token_lifecycle'), token }),
    cache: config.mapping('cache'),
    client: config.mapping('client'),
    server: serverOf(config),
    wrap_info_nested: isWrapped ? ['auth:token'] : [],
    misc_data: isWrapped ? dict({ 'token:num_uses': uses }) : undefined,
  });
}

export const runners: FunctionTable = {
  get_config: defineFunction({
    summary: "Give the minion that asks Vault's address and a token.",
    params: { ...ASKER, issue_params, config_only: p.bool('Make no token').default(false) },
    run: (a, ctx) =>
      forAsker(ctx, a, (config) => minionConfig(ctx, config, a.minion_id, a.issue_params, !a.config_only)),
  }),
  generate_new_token: defineFunction({
    summary: 'Give the minion that asks another token.',
    params: { ...ASKER, issue_params },
    run: (a, ctx) =>
      forAsker(ctx, a, async (config) => {
        const { token, uses } = await newToken(ctx, a.minion_id, a.issue_params, wrapOf(config));
        if (!token.has('wrap_info')) return dict({ server: serverOf(config), auth: token });
        return dict({ server: serverOf(config), auth: new Dict(), misc_data: dict({ num_uses: uses }) }).update(token);
      }),
  }),
  generate_token: defineFunction({
    summary: "Give the minion that asks a token, in the form that Salt 3006's own Vault module reads.",
    params: {
      ...ASKER,
      ttl: p.any("The minion's wish for `explicit_max_ttl`").default(null),
      uses: p.any("The minion's wish for `num_uses`").default(null),
      upgrade_request: p.bool('Answer as `vault.get_config` does').default(false),
    },
    run: (a, ctx) =>
      forAsker(ctx, a, async (config) => {
        const wished = dict({ explicit_max_ttl: a.ttl, num_uses: a.uses });
        if (a.upgrade_request) return minionConfig(ctx, config, a.minion_id, wished, true);
        const { token, uses } = await newToken(ctx, a.minion_id, wished, false);
        const token_backend = config.get('auth:token_backend') ?? config.get('cache:backend') ?? 'session';
        const issued = Math.floor(Date.now() / 1000);
        return serverOf(config)
          .update(token)
          .update(dict({ token: token.get('client_token'), issued, uses, token_backend }));
      }),
  }),
  show_policies: defineFunction({
    summary: "List the policies that a minion's token gets.",
    params: {
      minion_id: p.str('Its ID'),
      refresh_pillar: p.bool('Compile its pillar afresh').default(false),
      expire: p.ignored('Policies are never cached.'),
    },
    examples: ['salt-run vault.show_policies web1'],
    run: async (a, ctx) => (await issuerFor(ctx, a.minion_id, a.refresh_pillar)).policies(),
  }),
};
