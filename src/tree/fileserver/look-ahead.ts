import { type FileQuestion, MOST_QUESTIONS, STAT } from '../../protocol/file-questions.js';
import type { Value } from '../../value/value.js';
import type { SaltLocation } from './url.js';

const SMALLEST_BATCH = 16;
const LONGEST_KEPT_MS = 500;

/** Asks several questions at once. An answer is null or missing where the question must be asked alone. */
export interface BatchAsker {
  readonly largestBatch: number;
  askMany(questions: readonly FileQuestion[]): Promise<readonly Value[]>;
}

interface Answer {
  readonly value: Value;
  readonly at: number;
}

/**
 * Asks the master what one run will ask next, many questions in one round trip. An answer serves for half a second, and
 * only while the run has changed nothing since, so the run sees what it would have seen by asking a moment sooner.
 */
export class LookAhead {
  /** What the run has asked, in the order in which it first did. */
  readonly asked: Map<string, FileQuestion> = new Map();
  readonly #upcoming: FileQuestion[] = [];
  readonly #positions = new Map<string, number>();
  #answers = new Map<string, Answer>();
  /** This is where the run has got to among the upcoming questions. */
  #position = 0;
  #batch = MOST_QUESTIONS;
  #askedSinceBatch = 0;

  /** `earlier` is what the last such run asked, which is the best guess at what this one will. */
  constructor(
    private readonly master: BatchAsker,
    earlier: readonly FileQuestion[],
  ) {
    for (const question of earlier) this.#add(question);
  }

  expect(files: readonly SaltLocation[]): void {
    for (const { saltenv, path } of files) this.#add({ command: STAT, saltenv, path });
    this.#batch = Math.max(this.#batch, files.length);
  }

  /** Batches start small again, as a run that changes one thing tends to change the next. */
  forget(): void {
    this.#answers = new Map();
    [this.#batch, this.#askedSinceBatch] = [SMALLEST_BATCH, 0];
  }

  /** Returns null if the question must be asked alone. */
  async take(question: FileQuestion): Promise<Value> {
    const key = keyOf(question);
    if (!this.asked.has(key)) {
      this.asked.set(key, { ...question, content: false });
      this.#position = this.#positions.get(key) ?? this.#position;
      this.#askedSinceBatch++;
    }
    const known = this.#known(key);
    if (known !== undefined) return known;
    const size = Math.min(Math.max(this.#batch, this.#askedSinceBatch * 4), this.master.largestBatch);
    const batch = [question];
    for (const [next, nextKey] of this.#coming(size)) if (this.#known(nextKey) === undefined) batch.push(next);
    [this.#batch, this.#askedSinceBatch] = [SMALLEST_BATCH, 0];
    // `forget` replaces the map, so answers that were on their way by then land in one that nobody reads.
    const answers = this.#answers;
    const values = await this.master.askMany(batch.slice(0, size));
    const at = performance.now();
    for (const [index, asked] of batch.slice(0, values.length).entries()) {
      answers.set(keyOf(asked), { value: values[index] ?? null, at });
    }
    return values[0] ?? null;
  }

  /** Yields the files that the run is expected to ask about next, with what the master last said of each. */
  *comingFiles(): Generator<[FileQuestion, Value]> {
    for (const [question, key] of this.#coming(MOST_QUESTIONS)) {
      const answer = question.command === STAT ? this.#answers.get(key) : undefined;
      if (answer) yield [question, answer.value];
    }
  }

  *#coming(count: number): Generator<[FileQuestion, string]> {
    for (const question of this.#upcoming.slice(this.#position, this.#position + count)) {
      const key = keyOf(question);
      if (!this.asked.has(key)) yield [question, key];
    }
  }

  #known(key: string): Value | undefined {
    const answer = this.#answers.get(key);
    return answer && performance.now() - answer.at < LONGEST_KEPT_MS ? answer.value : undefined;
  }

  #add(question: FileQuestion): void {
    const key = keyOf(question);
    if (!this.#positions.has(key)) this.#positions.set(key, this.#upcoming.push(question) - 1);
  }
}

function keyOf({ command, saltenv, path }: FileQuestion): string {
  return `${command}\0${saltenv}\0${path}`;
}
