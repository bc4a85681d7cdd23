import { list, number, record, type Shape, type TypeOf, text } from '../value/shape.js';
import type { Value } from '../value/value.js';

/** A job reports this many of its slowest renders. */
const MOST_REPORTED = 1000;

const RENDER_TIME = record({
  file: text,
  /** The renderers, such as `jinja|yaml`, or `import` for a template that another one ran. */
  kind: text,
  count: number,
  /** The sum over all `count` renders, including what each imported and called. */
  ms: number,
});
export type RenderTime = TypeOf<typeof RENDER_TIME>;
export const RENDER_TIMES: Shape<readonly RenderTime[]> = list(RENDER_TIME);

/** Adds up how long each file of a job took to render, for `--out=profile`. */
export class RenderTimes {
  /** What minions returned to an orchestration, whose own result leaves out those that changed nothing. */
  readonly directed: { readonly id: string; readonly value: Value; readonly renders?: readonly RenderTime[] }[] = [];
  readonly #times = new Map<string, RenderTime>();

  constructor(times: readonly RenderTime[] = []) {
    for (const time of times) this.add(time);
  }

  add(time: RenderTime): void {
    const key = JSON.stringify([time.kind, time.file]);
    const { count = 0, ms = 0 } = this.#times.get(key) ?? {};
    this.#times.set(key, { ...time, count: count + time.count, ms: ms + time.ms });
  }

  slowest(): RenderTime[] {
    return [...this.#times.values()].sort((a, b) => b.ms - a.ms).slice(0, MOST_REPORTED);
  }
}
