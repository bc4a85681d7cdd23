import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { RenderRequest } from '../../plugin/render.js';
import { str } from '../../value/repr.js';
import type { Dict } from '../../value/value.js';

/** The environment that a function uses when its caller names none. */
export function defaultSaltenv(ctx: Context, given: string | null = null): string {
  return given || (ctx.opts.get('saltenv') ?? 'base');
}

/** The engines that only an installed Salt has. Each needs the Python library of its name. */
export const SALT_TEMPLATE_ENGINES: readonly string[] = ['mako', 'cheetah', 'genshi', 'wempy'];

/** Why `template` cannot have this value. As in Salt, it does not take just any renderer. */
export function templateEngineFault(name: string): string | undefined {
  const engines = ['jinja', 'py', ...SALT_TEMPLATE_ENGINES];
  if (engines.includes(name)) return undefined;
  return `The template engine '${name}' is not available. The engines are ${engines.join(', ')}.`;
}

/** Renders a function's argument, or a file that it fetched, with the engine that its `template` argument names. */
export async function renderText(ctx: Context, request: RenderRequest): Promise<string> {
  const fault = templateEngineFault(request.pipe);
  if (fault) throw new CommandError(fault);
  return str((await ctx.render({ keepsMark: true, ...request, isTemplate: true })).data);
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
