import { fstatSync } from 'node:fs';
import { type FileHandle, link, mkdir, open, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { jobFolder } from '../../config/job-folder.js';
import type { Opts } from '../../config/opts.js';
import { syncFolder, writeAtomic } from '../../core/atomic-write.js';
import { errorCode, messageOf, SaltError } from '../../core/errors.js';
import { locateNoRoom } from '../../core/full-disk.js';
import type { Logger } from '../../core/logger.js';
import { asideName, explainFileError, fileIdentity, LOSS_CHECK_MS, moveAside } from '../../core/own-files.js';

const FORMAT_VERSION = 1;
/** The journal remembers at least this many finished jobs. */
export const REMEMBERED_JOBS = 5000;
/** A second copy of a job may be on its way for this long after the job has finished. */
const IN_TRANSIT_MS = 600_000;
/** The file ends in up to this many spaces, and at least half as many, so that lines can be added on a full disk. */
const RESERVE_BYTES = 256 * 1024;

/** These facts are enough to report a job as interrupted. Its arguments may be secret, and are left out. */
export interface Beginning {
  readonly master: string;
  readonly fun: string | string[];
  readonly user?: string;
  /** A job that was turned away has here the failure that stands for its result. */
  readonly refusal?: string;
}

type Line = { readonly version: number } | ({ readonly begin: string } & Beginning) | { readonly end: string };

/** Records which jobs this minion has begun, and which still owe their master a result, as a JSON object a line. */
export class Journal {
  onFinish: (jid: string) => void = () => {};
  readonly #unfinished = new Map<string, Beginning>();
  /** The oldest job comes first. Each that a master sent to this daemon has the time when it finished. */
  readonly #finished = new Map<string, number | undefined>();
  /** The highest ID of the jobs that were forgotten soon after they finished, and until when that matters. */
  #forgotten = { jid: '', until: 0 };
  /** The file's lines stop at `end`, and its reserve at `size`. */
  #file: { readonly handle: FileHandle; readonly identity: string; end: number; size: number } | undefined;
  #linesAppended = 0;
  #batch: { readonly lines: Line[]; readonly written: Promise<void> } | undefined;
  #lastWrite: Promise<void> = Promise.resolve();
  #checking: NodeJS.Timeout | undefined;
  #closed = false;
  #hasGap = false;

  private constructor(
    private readonly path: string,
    private readonly log: Logger,
  ) {}

  static async open(opts: Opts, log: Logger): Promise<Journal> {
    const journal = new Journal(journalPath(opts), log);
    const text = await journal.#load();
    const lines = text.slice(0, text.lastIndexOf('\n') + 1);
    // A full disk must not keep the minion down: it is how the operator frees space.
    await journal
      .#rewrite()
      .catch((error) => (lines ? journal.#openAfter(lines) : Promise.reject(error)))
      .catch((error) => log.error(`Cannot write ${journal.path}`, error));
    journal.#checking = setInterval(() => journal.#checkFile(), LOSS_CHECK_MS).unref();
    return journal;
  }

  get unfinished(): ReadonlyMap<string, Beginning> {
    return this.#unfinished;
  }

  /** The file was missing or damaged at the start, so jobs from before then may have run without being listed. */
  get hasGap(): boolean {
    return this.#hasGap;
  }

  has(jid: string): boolean {
    return this.#unfinished.has(jid) || this.#finished.has(jid);
  }

  /** Says whether a flood may have pushed this job out of the journal while a second copy of it was on its way. */
  mayHaveForgotten(jid: string): boolean {
    return jid <= this.#forgotten.jid && performance.now() < this.#forgotten.until && !this.has(jid);
  }

  /** Says whether a job that finished no longer ago than this has been pushed out already. */
  hasForgottenWithin(ms: number): boolean {
    return this.#forgotten.until - IN_TRANSIT_MS >= performance.now() - ms;
  }

  /** The job is known at once. The promise resolves when that would survive a power cut. */
  begin(jid: string, beginning: Beginning): Promise<void> {
    this.#unfinished.set(jid, beginning);
    return this.#append({ begin: jid, ...beginning });
  }

  /** Forgets a job whose beginning could not be written, and that was neither run nor answered. */
  withdraw(jid: string): void {
    this.#unfinished.delete(jid);
    this.onFinish(jid);
  }

  /** Records that the master has the job's result. */
  async finish(jid: string): Promise<void> {
    this.#markFinished(jid, this.#unfinished.has(jid) ? performance.now() : undefined);
    this.onFinish(jid);
    await this.#append({ end: jid }).catch((error) => this.log.error(`Cannot write ${this.path}`, error));
  }

  async close(): Promise<void> {
    clearInterval(this.#checking);
    this.#checkFile();
    this.#closed = true;
    await this.#lastWrite;
    await this.#closeFile();
  }

  #markFinished(jid: string, at?: number): void {
    this.#unfinished.delete(jid);
    this.#finished.set(jid, at);
    for (const [oldest, finishedAt] of this.#finished) {
      if (this.#finished.size <= REMEMBERED_JOBS) break;
      this.#finished.delete(oldest);
      if (finishedAt === undefined) continue;
      const { jid: highest, until } = this.#forgotten;
      const stays = highest > oldest && performance.now() < until;
      this.#forgotten = { jid: stays ? highest : oldest, until: finishedAt + IN_TRANSIT_MS };
    }
  }

  /** Takes in every line that can be read, and returns the file's text. */
  async #load(): Promise<string> {
    const text = await readJournal(this.path);
    if (text === undefined) {
      this.#hasGap = true;
      return '';
    }
    const lines = text.split('\n').flatMap((line) => (line.trim() ? [parseLine(line.trim())] : []));
    for (const line of lines) if (line) this.#replay(line);
    // A last line that was cut short hides no job that started.
    this.#hasGap = !lines[0] || lines.slice(0, -1).includes(undefined);
    const unreadable = lines.filter((line) => !line).length;
    if (lines.length === 0) await this.#reportDamage('it is empty');
    else if (unreadable > 0) await this.#reportDamage(`${unreadable} of its ${lines.length} lines cannot be read`);
    return text;
  }

  /** The minion goes on, since one that stayed down could not be reached to be mended. */
  async #reportDamage(fault: string): Promise<void> {
    const aside = asideName(this.path);
    const kept = await link(this.path, aside).then(
      () => `The file is kept as ${aside}`,
      (error) => `The file cannot be kept (${messageOf(error)})`,
    );
    this.log.error(
      `The journal ${this.path} is damaged, as after a power cut or a disk fault: ${fault}. ${kept}. ` +
        'A job that it has lost may get no result. ' +
        'See those with salt-run jobs.list_jobs on the master, and check this disk.',
    );
  }

  /** Has the file written again if it is lost. A failure shows at the next job, which tries again. */
  #checkFile(): void {
    if (this.#file ? this.#isLost() : !fileIdentity(this.path)) this.#append().catch(() => {});
  }

  /** Says whether the open file has been removed, replaced or cut short. */
  #isLost(): boolean {
    const file = this.#file;
    if (!file) return false;
    return fileIdentity(this.path) !== file.identity || fstatSync(file.handle.fd).size < file.end;
  }

  async #replaceLost(): Promise<void> {
    const foreign = ![undefined, this.#file?.identity].includes(fileIdentity(this.path));
    const found = foreign ? ` What was in its place is now ${moveAside(this.path)}.` : '';
    this.log.warn(`${this.path} was removed or replaced while in use, and is written again from memory.${found}`);
    await this.#closeFile();
    await this.#rewrite();
  }

  #replay(line: Line): void {
    if ('end' in line) this.#markFinished(line.end);
    else if ('begin' in line) {
      const { begin, ...beginning } = line;
      this.#unfinished.set(begin, beginning);
    } else if (line.version !== FORMAT_VERSION) {
      throw new SaltError(`${this.path} was written by a later release. Use that release, or remove the file.`);
    }
  }

  /** Lines that arrive during a write share the next one, and its flush. */
  #append(...added: Line[]): Promise<void> {
    if (this.#closed) return Promise.reject(new SaltError('the minion is stopping'));
    if (!this.#batch) {
      const lines: Line[] = [];
      const written = this.#lastWrite.then(() => {
        this.#batch = undefined;
        return this.#writeAndCheck(lines);
      });
      this.#batch = { lines, written };
      this.#lastWrite = written.catch(() => {});
    }
    this.#batch.lines.push(...added);
    return this.#batch.written;
  }

  /** The file is looked at last, as it may be lost during the write. A new one has these lines too. */
  async #writeAndCheck(lines: readonly Line[]): Promise<void> {
    if (!this.#isLost()) await this.#write(lines);
    while (this.#isLost()) await this.#replaceLost();
  }

  async #write(lines: readonly Line[]): Promise<void> {
    if (this.#file && this.#linesAppended > 2 * REMEMBERED_JOBS) {
      try {
        return await this.#rewrite();
      } catch {
        // A full disk has no room for a second copy, but the reserve can still take these lines.
        this.#linesAppended = REMEMBERED_JOBS;
      }
    }
    const file = this.#file;
    if (!file) return this.#rewrite();
    try {
      this.#linesAppended += lines.length;
      for (let rest = Buffer.from(textOf(lines)); rest.length > 0; ) {
        const { bytesWritten } = await file.handle.write(rest, 0, rest.length, file.end);
        file.end += bytesWritten;
        rest = rest.subarray(bytesWritten);
      }
      await this.#reserve();
      if (lines.some((line) => 'begin' in line)) await file.handle.datasync();
    } catch (error) {
      // Half a line may have been written, so the next write starts the file afresh.
      await this.#closeFile();
      throw locateNoRoom(error, this.path);
    }
  }

  async #rewrite(): Promise<void> {
    const text = textOf([
      { version: FORMAT_VERSION },
      ...Array.from(this.#finished.keys(), (end) => ({ end })),
      ...Array.from(this.#unfinished, ([begin, beginning]) => ({ begin, ...beginning })),
    ]);
    await mkdir(dirname(this.path), { recursive: true, mode: 0o700 });
    await writeAtomic(this.path, text, { mode: 0o600 });
    await this.#closeFile();
    await syncFolder(dirname(this.path));
    await this.#openAfter(text);
    this.#linesAppended = 0;
  }

  /** Opens the file to add lines after this text, which it starts with. */
  async #openAfter(text: string): Promise<void> {
    const handle = await open(this.path, 'r+');
    const { size } = await handle.stat();
    this.#file = {
      handle,
      identity: fileIdentity(this.path) ?? '',
      end: Math.min(Buffer.byteLength(text), size),
      size,
    };
    await this.#reserve();
  }

  /** Takes as much of the reserve as the disk has room for. */
  async #reserve(): Promise<void> {
    const file = this.#file;
    if (!file || file.size - file.end >= RESERVE_BYTES / 2) return;
    const from = Math.max(file.size, file.end);
    const spaces = Buffer.alloc(file.end + RESERVE_BYTES - from, ' ');
    const { bytesWritten } = await file.handle.write(spaces, 0, spaces.length, from).catch(() => ({ bytesWritten: 0 }));
    file.size = from + bytesWritten;
  }

  async #closeFile(): Promise<void> {
    const file = this.#file;
    this.#file = undefined;
    await file?.handle.close();
  }
}

function textOf(lines: readonly Line[]): string {
  return lines.map((line) => `${JSON.stringify(line)}\n`).join('');
}

/** Returns undefined for a damaged line. If a crash cut it short, no job had started on the strength of it. */
function parseLine(text: string): Line | undefined {
  try {
    const line = JSON.parse(text);
    const isText = (field: unknown): boolean => typeof field === 'string';
    if ('end' in line) return isText(line.end) ? line : undefined;
    if (!('begin' in line)) return typeof line.version === 'number' ? line : undefined;
    const { begin, master, fun, user = '', refusal = '' } = line;
    return [begin, master, user, refusal, ...[fun].flat()].every(isText) ? line : undefined;
  } catch {
    return undefined;
  }
}

export function journalPath(opts: Opts): string {
  return join(jobFolder(opts), 'journal');
}

/** Returns undefined if there is no such file. */
export async function readJournal(path: string): Promise<string | undefined> {
  try {
    return await readFile(path, 'utf8');
  } catch (cause) {
    if (errorCode(cause) === 'ENOENT') return undefined;
    throw new SaltError(`Cannot read the journal ${path}: ${explainFileError(path, cause)}`, { cause });
  }
}
