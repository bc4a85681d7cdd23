import type { LookupContext } from '../../plugin/context.js';
import { str } from '../../value/repr.js';
import { isSdbReference } from '../../value/sdb-reference.js';
import { Dict, type Value } from '../../value/value.js';
import { type SdbDriver, type SdbEntry, sdbDriver } from './drivers.js';

export interface Reference extends SdbEntry {
  readonly driver: SdbDriver;
}

/** What `sdb://profile/key` names, or Salt's words for why it names nothing. A profile is in the config or in pillar. */
export async function parseReference(ctx: LookupContext, uri: Value): Promise<Reference | string> {
  if (!isSdbReference(uri)) return 'SDB uri must start with "sdb://"';
  const [, name, key] = /^sdb:\/\/([^/]*)\/(.+)$/s.exec(uri) ?? [];
  if (name === undefined || key === undefined) {
    return 'SDB uri must have a profile name as a first part of the uri before the /';
  }
  const profile = ctx.opts.data.get(name) ?? ctx.pillar.get(name);
  const driver = profile instanceof Dict ? profile.get('driver') : undefined;
  if (!(profile instanceof Dict) || driver === undefined) {
    return `SDB profile "${name}" wasnt found in the minion configuration`;
  }
  return { key, profile, driver: await sdbDriver(str(driver), ctx) };
}

/** The value that a reference stands for. As in Salt, one that names no profile stands for itself. */
export async function lookUp(ctx: LookupContext, uri: string): Promise<Value> {
  const reference = await parseReference(ctx, uri);
  if (typeof reference !== 'string') return reference.driver.get(ctx, reference);
  ctx.log.warn(`${uri} is not looked up, as it does not name a profile with a driver, and a key.`);
  return uri;
}
