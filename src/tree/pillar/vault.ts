import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { merge } from '../../value/merge.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { isWithoutVault } from '../vault/access.js';
import { expandPattern } from '../vault/patterns.js';
import { Secret } from '../vault/secret.js';
import { undefinedIfAbsent, VaultError } from '../vault/server.js';
import { bindSettings } from './settings.js';

const PARAMS = {
  path: p.str('The secret, which may hold `{minion}` and `{pillar[key]}`').optional(),
  nesting_key: p.str('The key under which the data goes').optional(),
  merge_strategy: p.str('How several secrets are merged').optional(),
  merge_lists: p.bool('Join their lists').optional(),
  conf: p.str('The older form, `path=…`').optional(),
};

/** A secret that does not exist adds nothing. Any other failure, a refusal too, fails the pillar. */
export async function vaultPillar(ctx: Context, settings: Value): Promise<Dict> {
  if (isWithoutVault(ctx)) return new Dict();
  const { opts, pillar } = ctx;
  const a = bindSettings(PARAMS, settings, ctx);
  const given = a.conf ?? a.path ?? '';
  const pattern = /(?:^|\s)path=(\S*)/.exec(given)?.[1] ?? given.trim();
  if (pattern === '') throw new CommandError('Need a Vault path to include in the pillar');
  const options = {
    strategy: a.merge_strategy ?? opts.get('pillar_source_merging_strategy'),
    mergeLists: a.merge_lists ?? opts.get('pillar_merge_lists'),
  };
  let data = new Dict();
  for (const path of expandPattern(pattern, dict({ minion: opts.get('id'), pillar }))) {
    try {
      data = merge(data, (await (await Secret.at(ctx, path)).read().catch(undefinedIfAbsent)) ?? new Dict(), options);
    } catch (error) {
      throw error instanceof VaultError ? new CommandError(`${path}: ${error.message}`) : error;
    }
  }
  return a.nesting_key ? new Dict([[a.nesting_key, data]]) : data;
}
