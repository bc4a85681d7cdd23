import { isUtf8 } from 'node:buffer';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { renderText } from '../../tree/render/templates.js';
import { Dict, deepCopy, truthy } from '../../value/value.js';
import { type Content, looksBinary, readWhole } from './content.js';
import type { Source } from './sources.js';

export const templateVariableParams = {
  context: p.any('Variables for the template, which override defaults').default(null),
  defaults: p.any('Variables for the template').default(null),
};

export type TemplateVariables = Args<typeof templateVariableParams>;

/** The result is a copy, since a template may change its variables and a state may be planned more than once. */
export function variablesOf({ context, defaults }: TemplateVariables): Dict {
  if (truthy(context) && !(context instanceof Dict)) throw new CommandError('Context must be formed as a dict');
  if (truthy(defaults) && !(defaults instanceof Dict)) throw new CommandError('Defaults must be formed as a dict');
  const layers = [defaults, context].filter((layer) => layer instanceof Dict);
  return deepCopy(new Dict(layers.flatMap((layer) => [...layer])));
}

/** A binary file passes through, so that a tree of templates can hold images too. */
export async function renderSource(
  ctx: Context,
  source: Source,
  content: Content,
  engine: string,
  variables: Dict,
): Promise<Content> {
  if (looksBinary(content) && !isUtf8(readWhole(content))) return content;
  const text = await renderText(ctx, {
    source: readWhole(content),
    file: source.shown,
    path: source.served?.path,
    saltenv: source.saltenv,
    pipe: engine,
    variables,
  });
  return Buffer.from(text);
}
