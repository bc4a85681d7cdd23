import { CommandError } from '../core/errors.js';
import { traverse } from '../value/lookup.js';
import { isSdbReference } from '../value/sdb-reference.js';
import { Dict, deepCopy, dict, type Value } from '../value/value.js';
import type { Context } from './context.js';

export interface Omissions {
  readonly omit_opts?: boolean;
  readonly omit_grains?: boolean;
  readonly omit_pillar?: boolean;
  readonly omit_master?: boolean;
}

/** Where a setting can come from, strongest first: the config, grains, pillar, the master's config, and defaults. */
export function settingSources(ctx: Pick<Context, 'opts' | 'grains' | 'pillar'>, omit: Omissions = {}): Dict[] {
  const master = ctx.pillar.get('master');
  return [
    !omit.omit_opts && ctx.opts.data,
    !omit.omit_grains && ctx.grains,
    !omit.omit_pillar && ctx.pillar,
    !omit.omit_master && master,
    dict({ 'test.foo': 'unconfigured', 'hosts.file': '/etc/hosts', 'aliases.file': '/etc/aliases' }),
  ].filter((source) => source instanceof Dict);
}

/** A copy of the first value at this path, which may be an `sdb://` reference. */
export function storedSetting(sources: readonly Dict[], path: Value, delimiter = ':'): Value | undefined {
  for (const source of sources) {
    const found = traverse(source, path, delimiter);
    if (found !== undefined) return deepCopy(found);
  }
  return undefined;
}

/** A setting that the product itself reads, without waiting. The config's references have been looked up already. */
export function findSetting(sources: readonly Dict[], path: string): Value | undefined {
  const found = storedSetting(sources, path);
  if (isSdbReference(found))
    throw new CommandError(`The setting '${path}' can be an sdb:// reference only in the config`);
  return found;
}

/** One top-level setting with the config's, the master's and the pillar's mappings or lists combined. */
export function combinedSetting(ctx: Pick<Context, 'opts' | 'pillar'>, name: Value, omit: Omissions = {}): Value {
  const master = ctx.pillar.get('master');
  const sources = [!omit.omit_opts && ctx.opts.data, !omit.omit_master && master, !omit.omit_pillar && ctx.pillar];
  const values = sources.map((source) => (source instanceof Dict ? deepCopy(source.get(name) ?? null) : null));
  return values.reduce((stronger, weaker) => {
    if (stronger instanceof Dict && weaker instanceof Dict) return weaker.update(stronger);
    return Array.isArray(stronger) && Array.isArray(weaker) ? stronger.concat(weaker) : (stronger ?? weaker);
  });
}
