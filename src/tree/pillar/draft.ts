import type { Opts } from '../../config/opts.js';
import type { OptionValue } from '../../config/table.js';
import { isExplained } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import type { PillarObserver } from '../../plugin/pillar-observer.js';
import { aggregatedEntries } from '../../value/aggregate.js';
import { merge, updateInPlace } from '../../value/merge.js';
import { Dict, deepCopy } from '../../value/value.js';

const RECURSIVE_STRATEGIES: readonly string[] = ['smart', 'recurse', 'none'];

/** One minion's pillar while it is being compiled. Every source of pillar adds its data and its failures here. */
export class PillarDraft {
  /** The data of the sources so far, which the files of `pillar_roots` see as `pillar`. */
  readonly data: Dict = new Dict();
  readonly #errors = new Set<string>();

  constructor(
    private readonly opts: Opts,
    private readonly log: Logger,
    readonly observer?: PillarObserver,
  ) {}

  add(layer: Dict): void {
    this.mergeInto(this.data, layer);
  }

  /** This is `add` for a layer that `mergeInto` has built, and that its maker has no more use for. It may save a copy. */
  take(layer: Dict): void {
    const isPlain = !this.observer && this.data.size === 0 && RECURSIVE_STRATEGIES.includes(this.#strategy);
    if (isPlain) this.data.update(layer);
    else this.add(layer);
  }

  /** Merges by the configured strategy. Afterwards `target` shares nothing with `layer`. */
  mergeInto(target: Dict, layer: Dict): void {
    const strategy = this.#strategy;
    const mergeLists = strategy !== 'none' && this.opts.get('pillar_merge_lists');
    // The merge is in place where possible, since copying the whole pillar for each file takes quadratic time.
    if (RECURSIVE_STRATEGIES.includes(strategy)) updateInPlace(target, deepCopy(layer), { mergeLists });
    else if (strategy === 'overwrite') target.update(deepCopy(layer));
    else if (strategy === 'aggregate') target.update(aggregatedEntries(target, deepCopy(layer)));
    else target.update(merge(target, deepCopy(layer), { strategy, mergeLists }));
    this.observer?.merged(target, layer, mergeLists && RECURSIVE_STRATEGIES.includes(strategy));
  }

  /** Records a failure. Its detail may quote secrets, so a master keeps that in its own log. */
  fail(summary: string, detail: string): void {
    const hidden = this.opts.role === 'master' && this.opts.get('pillar_safe_render_error');
    this.log.error(`Pillar render error for ${this.opts.get('id')}: ${detail}`);
    this.#errors.add(hidden ? summary : detail);
  }

  /** Records that `subject`, such as `SLS 'users'`, could not be rendered. An error that is a bug is rethrown. */
  failToRender(subject: string, error: unknown): void {
    if (!isExplained(error)) throw error;
    const summary = `Rendering ${subject} failed. Please see master log for details.`;
    this.fail(summary, `Rendering ${subject} failed, render error:\n${error.message}`);
  }

  /** The override comes from the minion, so it is kept from targets and templates, where it could unlock secrets. */
  finish(override: Dict = new Dict()): Dict {
    const configured = this.opts.get('pillar');
    this.observer?.enter({ name: "the option 'pillar'" });
    const compiled = configured.size > 0 ? this.#stacked(configured, this.data) : this.data;
    // Salt's master puts the override's keys and list items in front. A masterless minion keeps the files' order.
    const bottom = this.opts.role === 'master' ? override : new Dict();
    const pillar = override.size > 0 ? this.#stacked(bottom, compiled, override) : compiled;
    return this.#errors.size > 0 ? pillar.set('_errors', [...this.#errors]) : pillar;
  }

  get #strategy(): OptionValue<'pillar_source_merging_strategy'> {
    const configured = this.opts.get('pillar_source_merging_strategy');
    return configured === 'smart' && /\|\s*yamlex$|^yamlex($|_)/.test(this.opts.get('renderer'))
      ? 'aggregate'
      : configured;
  }

  #stacked(bottom: Dict, ...layers: Dict[]): Dict {
    const stacked = deepCopy(bottom);
    this.observer?.nested(stacked, [], bottom);
    for (const layer of layers) this.mergeInto(stacked, layer);
    return stacked;
  }
}
