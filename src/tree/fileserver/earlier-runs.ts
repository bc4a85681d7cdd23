import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { writeAtomic } from '../../core/atomic-write.js';
import { isExplained } from '../../core/errors.js';
import { type FileQuestion, readQuestion, writeQuestion } from '../../protocol/file-questions.js';

const MOST_KINDS_OF_RUN = 64;
const MOST_QUESTIONS_KEPT = 50_000;

/** What the last run of one kind asked the file server. It only guides guesses, so a file that cannot be used is ignored. */
export class EarlierRun {
  readonly questions: readonly FileQuestion[] = [];
  readonly #path: string;
  readonly #text: string = '';

  constructor(cachedir: string, kind: string) {
    this.#path = join(cachedir, 'files_asked', 'v1', createHash('sha256').update(kind).digest('hex'));
    try {
      this.#text = readFileSync(this.#path, 'utf8');
      const items: unknown = JSON.parse(this.#text);
      if (Array.isArray(items)) this.questions = items.flatMap((item) => readQuestion(item) ?? []);
    } catch (error) {
      if (!isExplained(error) && !(error instanceof SyntaxError)) throw error;
    }
  }

  async replaceWith(questions: readonly FileQuestion[]): Promise<void> {
    const text = JSON.stringify(questions.slice(0, MOST_QUESTIONS_KEPT).map(writeQuestion));
    if (text === this.#text) return;
    try {
      mkdirSync(dirname(this.#path), { recursive: true, mode: 0o700 });
      await writeAtomic(this.#path, text, { mode: 0o600, disposable: true });
      if (!this.#text) removeOldest(dirname(this.#path));
    } catch (error) {
      if (!isExplained(error)) throw error;
    }
  }
}

function removeOldest(folder: string): void {
  const files = readdirSync(folder).map((name) => ({
    path: join(folder, name),
    time: statSync(join(folder, name)).mtimeMs,
  }));
  for (const { path } of files.sort((a, b) => b.time - a.time).slice(MOST_KINDS_OF_RUN)) rmSync(path);
}
