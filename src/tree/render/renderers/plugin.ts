import type { Context } from '../../../plugin/context.js';
import type { RenderRequest } from '../../../plugin/render.js';
import { str } from '../../../value/repr.js';
import { Dict, dict, type Value } from '../../../value/value.js';
import type { CallablePlugin } from '../../extensions/plugin-call.js';
import { diskPathOf } from './variables.js';

/** Salt gives these to every renderer, so a variable cannot have their names. */
const RESERVED: readonly string[] = ['saltenv', 'sls', 'tmplpath', 'renderers', 'argline', 'context'];

interface Input {
  readonly data: Value;
  /** What follows the renderer's name in the pipe. */
  readonly options: string;
  /** Runs the renderer of this name, for one that builds on another. */
  readonly other: (name: string, data: Value, request: RenderRequest, ctx: Context) => Promise<Value>;
}

/** Calls `render` of a tree's renderer or of Salt's. */
export async function renderWithPlugin(
  plugin: CallablePlugin,
  { data, options, other }: Input,
  request: RenderRequest,
  ctx: Context,
): Promise<Value> {
  const { saltenv, sls = '', variables = new Dict(), isTemplate } = request;
  const kwargs = new Dict(isTemplate ? [] : [...variables].filter(([name]) => !RESERVED.includes(str(name))));
  const context = variables.size > 0 ? variables : undefined;
  kwargs.update(dict({ tmplpath: await diskPathOf(request, ctx), argline: options || undefined, context }));
  return plugin.call('render', { args: [data, saltenv, sls], kwargs }, (name, inner, given, current) => {
    const place = { saltenv: str(given.get('saltenv') ?? saltenv), sls: str(given.get('sls') ?? '') || sls };
    for (const key of Object.keys(place)) given.delete(key);
    return other(name, inner, { ...request, ...place, variables: given }, current);
  });
}
