import { CommandError } from '../../../core/errors.js';
import { decodeSource } from '../../../core/text.js';
import type { Context } from '../../../plugin/context.js';
import { type Args, p } from '../../../plugin/params.js';
import type { StateSite } from '../../../plugin/state.js';
import { fileParam } from '../../../system/files/arguments.js';
import { resolveChecksum } from '../../../system/files/checksums.js';
import { readWhole } from '../../../system/files/content.js';
import { MissingSourceError, Source } from '../../../system/files/sources.js';
import { renderSource, templateVariableParams, variablesOf } from '../../../system/files/templates.js';
import { truthy } from '../../../value/value.js';

/** The parameters of the states that can take their text from other files. */
export const textSourceParams = {
  source: p.any('A salt://, HTTP(S) or local file that holds the text').default(null),
  source_hash: fileParam.text('Its checksum'),
  template: fileParam.text('The engine that renders it', 'jinja'),
  sources: p.strings('Several such files, used one after another').default(null),
  source_hashes: p.strings('Their checksums').default(null),
  ...templateVariableParams,
};

/** The rendered text of each source. */
export async function sourceTexts(
  a: Args<typeof textSourceParams>,
  ctx: Context,
  { saltenv }: StateSite,
): Promise<string[]> {
  if (truthy(a.source) && a.sources.length > 0) throw new CommandError('source and sources are mutually exclusive');
  if (a.source_hash !== null && a.source_hashes.length > 0) {
    throw new CommandError('source_hash and source_hashes are mutually exclusive');
  }
  const sources = truthy(a.source)
    ? [await Source.choose(ctx, a.source, saltenv, a.source_hash)]
    : a.sources.map((url, at) => new Source(ctx, url, saltenv, a.source_hashes[at]));
  const texts: string[] = [];
  for (const source of sources) {
    const hash = source.served ? null : source.hash;
    const checksum = hash ? await resolveChecksum(ctx, hash, { source: source.url }, { saltenv }) : undefined;
    const raw = await source.read({ checksum }).catch((error: unknown) => {
      throw error instanceof MissingSourceError
        ? new CommandError(`Failed to load template file ${source.shown}`)
        : error;
    });
    const content = a.template === null ? raw : await renderSource(ctx, source, raw, a.template, variablesOf(a));
    texts.push(decodeSource(readWhole(content), source.shown));
  }
  return texts;
}
