import { since } from '../../core/logger.js';
import { originOfUrl } from '../../core/redact.js';
import type { Context } from '../../plugin/context.js';

/** Times one render, for the log and for `--out=profile`. */
export class RenderTimer {
  readonly #started = performance.now();
  readonly #name: string;
  readonly #steps: string[] = [];
  #stepStarted = this.#started;

  private constructor(
    private readonly ctx: Context,
    file: string,
    private readonly kind: string,
  ) {
    this.#name = safeName(file);
    ctx.log.at('debug')?.(`Rendering ${this.#subject}`);
  }

  /** Gives no timer if nobody would read it. */
  static start(ctx: Context, file: string, kind: string): RenderTimer | undefined {
    return ctx.renders || ctx.log.at('profile') ? new RenderTimer(ctx, file, kind) : undefined;
  }

  /** Notes that one of several renderers has ended. */
  step(renderer: string): void {
    this.#steps.push(`${renderer} ${since(this.#stepStarted)}`);
    this.#stepStarted = performance.now();
  }

  end(outcome: 'Rendered' | 'Failed to render' = 'Rendered'): void {
    const { ctx, kind } = this;
    ctx.renders?.add({ file: this.#name, kind, count: 1, ms: performance.now() - this.#started });
    const shares = this.#steps.length > 1 ? `: ${this.#steps.join(', ')}` : '';
    ctx.log.at('profile')?.(`${outcome} ${this.#subject} in ${since(this.#started)}${shares}`);
  }

  /** A master renders for several minions at once. */
  get #subject(): string {
    const { opts } = this.ctx;
    const forMinion = opts.role === 'master' && opts.data.has('minion_id');
    return `${this.#name} (${this.kind})${forMinion ? ` for ${opts.get('id')}` : ''}`;
  }
}

/** What is not a file is named after an argument, which may hold a secret. */
function safeName(file: string): string {
  if (/^https?:\/\//i.test(file)) return `a file from ${originOfUrl(file)}`;
  return /^(?:salt:\/\/|pillar:\/\/|file:\/\/|\/|<\w+>$)/.test(file) ? file : 'inline text';
}
