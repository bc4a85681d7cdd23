import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { RenderRequest } from '../../plugin/render.js';
import { str } from '../../value/repr.js';
import type { Dict } from '../../value/value.js';

/** The environment that a function uses when its caller names none. */
export function defaultSaltenv(ctx: Context, given: string | null = null): string {
  return given || (ctx.opts.get('saltenv') ?? 'base');
}

/** Renders a function's argument, or a file that it fetched, with the engine that its `template` argument names. */
export async function renderText(ctx: Context, request: RenderRequest): Promise<string> {
  if (request.pipe !== 'jinja' && request.pipe !== 'py') {
    throw new CommandError(`The template engine '${request.pipe}' is not available; only jinja and py are`);
  }
  return str((await ctx.render({ keepsMark: true, ...request })).data);
}

/** A context that sees another environment's pillar, or additions to it. */
export async function withPillar(ctx: Context, pillarenv: string | null, override: Dict | null): Promise<Context> {
  return pillarenv === null && override === null
    ? ctx
    : ctx.derive({ pillar: await freshPillar(ctx, pillarenv, override) });
}

export function freshPillar(
  ctx: Context,
  pillarenv: string | null,
  override: Dict | null,
  saltenv: string | null = null,
): Promise<Dict> {
  return ctx.node.compilePillar({
    grains: ctx.grains,
    saltenv: saltenv ?? ctx.opts.get('saltenv') ?? null,
    pillarenv: pillarenv ?? ctx.opts.get('pillarenv') ?? null,
    override: override ?? undefined,
  });
}
