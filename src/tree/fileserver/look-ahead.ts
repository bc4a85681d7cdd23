import { MOST_FILES_AT_ONCE } from '../../protocol/extensions.js';
import type { Value } from '../../value/value.js';
import type { SaltLocation } from './url.js';

const FIRST_BATCH = 4;
const LONGEST_KEPT_MS = 500;

/**
 * Asks the master about the files that a state run will use next, many in one round trip. An answer is used once, and
 * only while the run has changed nothing since, so the run sees what it would have seen by asking a moment sooner.
 */
export class LookAhead {
  #upcoming: readonly SaltLocation[] = [];
  #positions = new Map<string, number>();
  #answers = new Map<string, Value>();
  #askedAt = 0;
  #batch = FIRST_BATCH;

  constructor(private readonly ask: (files: readonly SaltLocation[]) => Promise<readonly Value[]>) {}

  expect(files: readonly SaltLocation[]): void {
    this.#upcoming = [...new Map(files.map((file) => [keyOf(file), file])).values()];
    this.#positions = new Map(this.#upcoming.map((file, at) => [keyOf(file), at]));
    this.forget();
  }

  /** Batches start small again, as a run that changes one thing tends to change the next. */
  forget(): void {
    this.#answers = new Map();
    this.#batch = FIRST_BATCH;
  }

  /** Gives the master's answer about a file, or undefined if the file was not expected or was already taken. */
  async take(file: SaltLocation): Promise<Value | undefined> {
    const key = keyOf(file);
    const position = this.#positions.get(key);
    if (position === undefined) return undefined;
    this.#positions.delete(key);
    const known = this.#answers.get(key);
    if (known !== undefined && performance.now() - this.#askedAt < LONGEST_KEPT_MS) return known;
    const files = this.#upcoming.slice(position, position + this.#batch);
    // `forget` replaces the map, so answers that were on their way by then land in one that nobody reads.
    const answers = new Map<string, Value>();
    [this.#answers, this.#askedAt] = [answers, performance.now()];
    this.#batch = Math.min(this.#batch * 4, MOST_FILES_AT_ONCE);
    const replies = await this.ask(files);
    for (const [at, asked] of files.entries()) answers.set(keyOf(asked), replies[at] ?? null);
    return answers.get(key);
  }
}

function keyOf({ saltenv, path }: SaltLocation): string {
  return `${saltenv}\0${path}`;
}
