import { readFile } from 'node:fs/promises';
import { CommandError, undefinedIfMissing } from '../../core/errors.js';
import { SourceError } from '../../core/source-error.js';
import { decodeSource } from '../../core/text.js';
import { loadYaml } from '../../languages/yaml/load.js';
import { bind } from '../../plugin/bind.js';
import type { LookupContext } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { traverse } from '../../value/lookup.js';
import { merge } from '../../value/merge.js';
import { Dict, type Value } from '../../value/value.js';
import type { SdbDriver } from './drivers.js';

const PROFILE = {
  driver: p.str('The driver'),
  files: p.strings('The files, of which a later one wins').default(null),
  merge: p.dict('How they are merged').default(new Dict()),
  gpg: p.bool('Decrypt PGP messages').default(false),
};
const MERGE = {
  strategy: p.str('The strategy').default('smart'),
  merge_lists: p.bool('Join lists').default(false),
};

export const yamlDriver: SdbDriver = {
  async get(ctx, { key, profile }): Promise<Value> {
    const policy = {
      warn: (message: string): void => ctx.log.warn(`An sdb profile: ${message}`),
      toleratesUnknown: true,
    };
    const settings = bind(PROFILE, { args: [], kwargs: profile }, policy);
    const { strategy, merge_lists } = bind(MERGE, { args: [], kwargs: settings.merge }, policy);
    let data = new Dict();
    for (const file of settings.files)
      data = merge(data, await readMapping(ctx, file), { strategy, mergeLists: merge_lists });
    const value = traverse(data, key) ?? null;
    if (!settings.gpg) return value;
    return (await import('../render/renderers/gpg.js')).decryptAll(value, settings.files.join(', '), ctx);
  },
};

async function readMapping({ log }: LookupContext, file: string): Promise<Dict> {
  const bytes = await readFile(file).catch(undefinedIfMissing);
  if (!bytes) log.warn(`The sdb file ${file} does not exist.`);
  try {
    const data = (bytes && loadYaml(decodeSource(bytes, file), file)) ?? new Dict();
    if (data instanceof Dict) return data;
    throw new CommandError(`The sdb file ${file} does not hold a mapping.`);
  } catch (error) {
    if (!(error instanceof SourceError)) throw error;
    // The parser's message would quote the line, which may hold a secret.
    throw new CommandError(`The sdb file ${file} is not valid YAML, at line ${error.place.line}.`);
  }
}
