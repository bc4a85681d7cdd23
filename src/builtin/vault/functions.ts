import { CommandError, isExplained } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { forgetVaultSession, vaultSession } from '../../tree/vault/access.js';
import { Secret } from '../../tree/vault/secret.js';
import { hasStatus } from '../../tree/vault/server.js';
import { repr, str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';

/** This stands for a default that was not given, as None is a possible one. */
const NOT_SET = '<Constant.NOT_SET>';
const path = p.str("The secret's path, with its mount");
const fallback = p.any('The answer when it cannot be read. Without it, that is an error').default(NOT_SET);

async function orDefault(
  ctx: Context,
  a: { readonly path: string; readonly default: Value },
  failure: string,
  read: (secret: Secret) => Promise<Value>,
): Promise<Value> {
  try {
    return await read(await Secret.at(ctx, a.path));
  } catch (error) {
    if (!isExplained(error)) throw error;
    if (a.default === NOT_SET) throw new CommandError(`${failure} ${error.message}`);
    const isAbsent = hasStatus(error, 404) || error instanceof MissingKey;
    if (!isAbsent) ctx.log.warn(`The default stands in for ${a.path}. ${failure} ${error.message}`);
    return a.default;
  }
}

class MissingKey extends CommandError {}

/** As in saltext.vault, a failure is logged and gives False. */
async function orFalse(
  ctx: Context,
  at: string,
  verb: string,
  act: (secret: Secret) => Promise<Value>,
): Promise<Value | Outcome> {
  try {
    return await act(await Secret.at(ctx, at));
  } catch (error) {
    if (!isExplained(error)) throw error;
    ctx.log.error(`Failed to ${verb} secret! ${error.message}`);
    return new Outcome(false, 1);
  }
}

function changing(how: 'write' | 'patch', summary: string): FunctionTable {
  return {
    [`${how}_secret`]: defineFunction({
      summary,
      params: { path, kwargs: p.extra('The keys and their values') },
      run: (a, ctx) => {
        const data = new Dict([...a.kwargs].filter(([key]) => !str(key).startsWith('__')));
        return orFalse(ctx, a.path, how, (secret) => secret[how](data));
      },
    }),
    [`${how}_raw`]: defineFunction({
      summary: `As \`vault.${how}_secret\`, with the data in one mapping.`,
      params: { path, raw: p.dict('The data') },
      run: (a, ctx) => orFalse(ctx, a.path, how, (secret) => secret[how](a.raw)),
    }),
  };
}

function removing(how: 'delete' | 'destroy', summary: string): FunctionSpec {
  return defineFunction({
    summary,
    params: {
      path,
      args: p.rest('The versions, if not the latest'),
      all_versions: p.bool('Take every version').default(false),
    },
    run: (a, ctx) =>
      orFalse(ctx, a.path, how, (secret) =>
        secret.remove(how, a.args.map(p.int('').coerce), a.all_versions).then(() => true),
      ),
  });
}

export const functions: FunctionTable = {
  read_secret: defineFunction({
    summary: 'Read a secret from Vault, or one of its keys.',
    params: {
      path,
      key: p.str('The only key to give').optional(),
      metadata: p.bool("Give the version's metadata too").default(false),
      default: fallback,
      version: p.int('The version, if not the latest').optional(),
    },
    examples: ["{{ salt['vault.read_secret']('secret/db', 'password') }}"],
    run: (a, ctx) =>
      orDefault(ctx, a, 'Failed to read secret!', async (secret) => {
        const data = await secret.read({ version: a.version ?? 0, withMetadata: a.metadata && a.key === null });
        const value = a.key === null ? data : data.get(a.key);
        if (value === undefined) throw new MissingKey(`KeyError: ${repr(a.key)}`);
        return value;
      }),
  }),
  read_secret_meta: defineFunction({
    summary: "Give a secret's metadata and versions.",
    params: { path },
    run: (a, ctx) => orFalse(ctx, a.path, 'read', (secret) => secret.metadata()),
  }),
  list_secrets: defineFunction({
    summary: 'List the secrets under a path.',
    params: { path, default: fallback, keys_only: p.bool('Give the list itself, and not under `keys`').default(false) },
    run: (a, ctx) =>
      orDefault(ctx, a, 'Failed to list secrets!', async (secret) =>
        a.keys_only ? secret.list() : dict({ keys: await secret.list() }),
      ),
  }),
  ...changing('write', 'Replace a secret with these keys.'),
  ...changing('patch', 'Change some keys of a secret. None removes a key.'),
  delete_secret: removing('delete', 'Delete a secret. A store that keeps versions can bring it back.'),
  destroy_secret: removing('destroy', 'Remove versions of a secret for good.'),
  wipe_secret: defineFunction({
    summary: 'Remove a secret for good, with all its versions and its metadata.',
    params: { path },
    run: (a, ctx) => orFalse(ctx, a.path, 'wipe', (secret) => secret.wipe().then(() => true)),
  }),
  query: defineFunction({
    summary: "Send any request to Vault's API, with this minion's token.",
    params: {
      method: p.oneOf('The HTTP method', ['GET', 'LIST', 'POST', 'PUT', 'PATCH', 'DELETE']),
      endpoint: p.str('The path after `/v1/`'),
      payload: p.dict('The body or, for GET, LIST and DELETE, the query').optional(),
    },
    examples: ["salt '*' vault.query GET auth/token/lookup-self"],
    run: async ({ method, endpoint, payload }, ctx) => {
      const [, at = '', query] = /^([^?]*)\??(.*)$/s.exec(endpoint) ?? [];
      const fields = new Dict(new URLSearchParams(query)).update(payload ?? []);
      const answer = await vaultSession(ctx).send({ method, path: at, payload: fields });
      return answer.size === 0 || answer;
    },
  }),
  clear_cache: defineFunction({
    summary: "Forget this job's token. The answer is False, as there is never one on disk to remove.",
    params: { connection: p.bool('Changes nothing').default(true), session: p.bool('Changes nothing').default(false) },
    run: (_, ctx) => {
      forgetVaultSession(ctx);
      return false;
    },
  }),
};
