import type { Opts } from '../config/opts.js';
import { isExplained } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import { merge, updateInPlace } from '../value/merge.js';
import { Dict, deepCopy } from '../value/value.js';

const RECURSIVE_STRATEGIES: readonly string[] = ['smart', 'recurse', 'none'];

/** One minion's pillar while it is being compiled. Every source of pillar adds its data and its failures here. */
export class PillarDraft {
  /** What templates see as `pillar`: the data so far, under the override. */
  readonly data: Dict;
  readonly #errors = new Set<string>();

  constructor(
    private readonly opts: Opts,
    private readonly log: Logger,
    private readonly override: Dict = new Dict(),
  ) {
    this.data = deepCopy(override);
  }

  add(layer: Dict): void {
    this.mergeInto(this.data, layer);
    if (this.override.size > 0) this.mergeInto(this.data, this.override);
  }

  /** Merges by the configured strategy. Afterwards `target` shares nothing with `layer`. */
  mergeInto(target: Dict, layer: Dict): void {
    const strategy = this.opts.optionalStr('pillar_source_merging_strategy') ?? 'smart';
    const mergeLists = this.opts.bool('pillar_merge_lists');
    // In place where possible, since copying the whole pillar for each file takes quadratic time.
    if (RECURSIVE_STRATEGIES.includes(strategy)) updateInPlace(target, deepCopy(layer), { mergeLists });
    else target.update(merge(target, deepCopy(layer), { strategy, mergeLists }));
  }

  /** Records a failure. Its detail may quote secrets, so a master keeps that in its own log. */
  fail(summary: string, detail: string): void {
    const hidden = this.opts.data.get('__role') === 'master' && this.opts.bool('pillar_safe_render_error');
    this.log.error(`Pillar render error for ${this.opts.str('id')}: ${detail}`);
    this.#errors.add(hidden ? summary : detail);
  }

  /** Records that `subject`, such as `SLS 'users'`, could not be rendered. A bug is thrown on. */
  failToRender(subject: string, error: unknown): void {
    if (!isExplained(error)) throw error;
    const summary = `Rendering ${subject} failed. Please see master log for details.`;
    this.fail(summary, `Rendering ${subject} failed, render error:\n${error.message}`);
  }

  finish(): Dict {
    return this.#errors.size > 0 ? this.data.set('_errors', [...this.#errors]) : this.data;
  }
}
