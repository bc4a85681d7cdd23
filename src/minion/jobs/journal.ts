import { type FileHandle, mkdir, open, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { jobFolder } from '../../config/job-folder.js';
import type { Opts } from '../../config/opts.js';
import { writeAtomic } from '../../core/atomic-write.js';
import { SaltError, undefinedIfMissing } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';

const FORMAT_VERSION = 1;
/** The journal remembers at least this many finished jobs. */
export const REMEMBERED_JOBS = 5000;

/** These facts are enough to report a job as interrupted. Its arguments may be secret, and are left out. */
export interface Beginning {
  readonly master: string;
  readonly fun: string | string[];
  readonly user?: string;
}

type Line = { readonly version: number } | ({ readonly begin: string } & Beginning) | { readonly end: string };

/** Records which jobs this minion has begun, and which still owe their master a result, as a JSON object a line. */
export class Journal {
  readonly #unfinished = new Map<string, Beginning>();
  /** The oldest job comes first. */
  readonly #finished = new Set<string>();
  #file: FileHandle | undefined;
  #linesAppended = 0;
  #batch: { readonly lines: Line[]; readonly written: Promise<void> } | undefined;
  #lastWrite: Promise<void> = Promise.resolve();
  #closed = false;

  private constructor(
    private readonly path: string,
    private readonly log: Logger,
  ) {}

  static async open(opts: Opts, log: Logger): Promise<Journal> {
    await mkdir(jobFolder(opts), { recursive: true, mode: 0o700 });
    const journal = new Journal(join(jobFolder(opts), 'journal'), log);
    const text = (await readFile(journal.path, 'utf8').catch(undefinedIfMissing)) ?? '';
    for (const line of text.split('\n')) journal.#replay(line);
    // A full disk must not keep the minion down: it is how the operator frees space.
    await journal.#rewrite().catch((error) => log.error(`Cannot write ${journal.path}`, error));
    return journal;
  }

  get unfinished(): ReadonlyMap<string, Beginning> {
    return this.#unfinished;
  }

  has(jid: string): boolean {
    return this.#unfinished.has(jid) || this.#finished.has(jid);
  }

  /** The job is known at once. The promise resolves when that would survive a power cut. */
  begin(jid: string, beginning: Beginning): Promise<void> {
    this.#unfinished.set(jid, beginning);
    return this.#append({ begin: jid, ...beginning });
  }

  /** Records that the master has the job's result. */
  async finish(jid: string): Promise<void> {
    this.#markFinished(jid);
    await this.#append({ end: jid }).catch((error) => this.log.error(`Cannot write ${this.path}`, error));
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#lastWrite;
    await this.#file?.close();
  }

  #markFinished(jid: string): void {
    this.#unfinished.delete(jid);
    this.#finished.add(jid);
    for (const oldest of this.#finished) {
      if (this.#finished.size <= REMEMBERED_JOBS) break;
      this.#finished.delete(oldest);
    }
  }

  #replay(text: string): void {
    const line = parseLine(text);
    if (!line) return;
    if ('end' in line) this.#markFinished(line.end);
    else if ('begin' in line) this.#unfinished.set(line.begin, { master: line.master, fun: line.fun, user: line.user });
    else if (line.version !== FORMAT_VERSION) {
      throw new SaltError(`${this.path} was written by a later release. Use that release, or remove the file.`);
    }
  }

  /** Lines that arrive during a write share the next one, and its flush. */
  #append(line: Line): Promise<void> {
    if (this.#closed) return Promise.reject(new SaltError('the minion is stopping'));
    if (!this.#batch) {
      const lines: Line[] = [];
      const written = this.#lastWrite.then(() => {
        this.#batch = undefined;
        return this.#write(lines);
      });
      this.#batch = { lines, written };
      this.#lastWrite = written.catch(() => {});
    }
    this.#batch.lines.push(line);
    return this.#batch.written;
  }

  async #write(lines: readonly Line[]): Promise<void> {
    const file = this.#file;
    if (!file || this.#linesAppended > 2 * REMEMBERED_JOBS) return this.#rewrite();
    try {
      this.#linesAppended += lines.length;
      await file.appendFile(textOf(lines));
      if (lines.some((line) => 'begin' in line)) await file.datasync();
    } catch (error) {
      // Half a line may have been written, so the next write starts the file afresh.
      this.#linesAppended = Number.POSITIVE_INFINITY;
      throw error;
    }
  }

  async #rewrite(): Promise<void> {
    const lines: Line[] = [
      { version: FORMAT_VERSION },
      ...Array.from(this.#finished, (end) => ({ end })),
      ...Array.from(this.#unfinished, ([begin, beginning]) => ({ begin, ...beginning })),
    ];
    await writeAtomic(this.path, textOf(lines), { mode: 0o600, durable: true });
    await this.#file?.close();
    this.#file = undefined;
    this.#file = await open(this.path, 'a');
    this.#linesAppended = 0;
  }
}

function textOf(lines: readonly Line[]): string {
  return lines.map((line) => `${JSON.stringify(line)}\n`).join('');
}

/** Returns undefined for a line that a crash cut short. No job had started on the strength of it. */
function parseLine(text: string): Line | undefined {
  try {
    return text.startsWith('{') ? (JSON.parse(text) as Line) : undefined;
  } catch {
    return undefined;
  }
}
