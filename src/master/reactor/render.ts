import { readFileSync } from 'node:fs';
import { expandGlob } from '../../config/expand-glob.js';
import type { Context } from '../../plugin/context.js';
import type { RenderRequest } from '../../plugin/render.js';
import { parseSaltUrl } from '../../tree/fileserver/url.js';
import { fnmatch, isGlob } from '../../value/glob.js';
import { type Dict, deepCopy, dict } from '../../value/value.js';
import { Placeholders } from './placeholders.js';
import { readReactions } from './reactions.js';

type ReactorFile = Pick<RenderRequest, 'source' | 'file' | 'path' | 'saltenv'>;

/**
 * Returns the reactions to an event of the files at a path or `salt://` URL, which may be a glob. Faults go to the log.
 */
export async function renderReactions(ctx: Context, location: string, tag: string, data: Dict): Promise<Dict[]> {
  const { log, opts } = ctx;
  const files = await filesAt(ctx, location);
  if (files.length === 0) log.error(`The reactor file ${location}, for the event '${tag}', does not exist.`);
  const reactions: Dict[] = [];
  for (const file of files) {
    const placeholders = new Placeholders([tag, data]);
    try {
      const rendered = await ctx.render({
        ...file,
        pipe: opts.get('renderer'),
        honourShebang: true,
        variables: dict({ tag, data: deepCopy(data) }),
        screen: (value) => placeholders.screen(value),
      });
      const restored = { ...rendered, data: placeholders.restore(rendered.data) };
      for (const reaction of readReactions(restored, (message) => log.warn(`${file.file}: ${message}`))) {
        reactions.push(reaction.set('file', file.file));
      }
    } catch (error) {
      if (!ctx.signal.aborted) log.error(`The reactor file ${file.file} failed on the event '${tag}'`, error);
    }
  }
  return reactions;
}

async function filesAt({ files }: Context, location: string): Promise<ReactorFile[]> {
  const url = parseSaltUrl(location, 'base');
  if (!url) return expandGlob(location).map((file) => ({ file, source: readFileSync(file), saltenv: 'base' }));
  const { saltenv } = url;
  const paths = isGlob(url.path) ? (await files.files(saltenv)).filter((path) => fnmatch(path, url.path)) : [url.path];
  const found: ReactorFile[] = [];
  for (const path of paths) {
    const source = await files.read(saltenv, path);
    const file = `salt://${path}${saltenv === 'base' ? '' : `?saltenv=${saltenv}`}`;
    if (source) found.push({ file, path, saltenv, source });
  }
  return found;
}
