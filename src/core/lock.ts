import {
  linkSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { utimes } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { temporaryBeside } from './atomic-write.js';
import { errorCode } from './errors.js';
import { isAlive, pidNamespace, startOf } from './live-process.js';

const FORMAT_VERSION = 1;
const POLL_MS = 50;
const HEARTBEAT_MS = 2000;
const ABANDONED_MS = 15_000;

/** What a ticket's file holds. The names of the fields are part of the stored format. */
export type Holder<Note> = Note & {
  readonly version: number;
  readonly pid: number;
  /** This is what `startOf` returned for the holder. */
  readonly birth: string;
  /** Only a holder that keeps touching its file names its PID namespace. */
  readonly namespace?: string;
};

/** A place in a lock's queue. The lock belongs to the ticket that has none ahead of it. */
export interface Ticket<Note> {
  readonly number: number;
  readonly holder: Holder<Note>;
}

/**
 * A lock between the processes and threads of one machine, which they get in the order that they asked. Each keeps a
 * numbered file in the lock's folder. A file counts only while its holder lives, so a killed holder frees the lock.
 */
export class Lock<Note extends object = object> {
  constructor(private readonly folder: string) {}

  /**
   * Does the work once everyone who asked earlier has finished. A process in another container cannot tell whether
   * this one lives, so it goes by how lately the ticket's file was touched.
   */
  async hold<T>(note: Note, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    const ticket = this.draw({ ...note, namespace: pidNamespace() });
    const touch = (): Promise<void> => utimes(this.#pathOf(ticket.number), new Date(), new Date()).catch(() => {});
    const heartbeat = setInterval(touch, HEARTBEAT_MS);
    try {
      await this.wait(ticket, signal);
      return await work();
    } finally {
      clearInterval(heartbeat);
      this.release(ticket);
    }
  }

  /** Joins the end of the queue. */
  draw(note: Note): Ticket<Note> {
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    const holder = holderOf(note, threadId());
    return this.#withDraft(holder, (draft) => {
      for (;;) {
        const number = (this.#numbers().at(-1) ?? 0) + 1;
        if (!tryLink(draft, this.#pathOf(number))) continue;
        // A higher number means that ours came free meanwhile, and its holder may already have the lock.
        if (this.#numbers().at(-1) === number) return { number, holder };
        rmSync(this.#pathOf(number), { force: true });
      }
    });
  }

  /** Lists the live tickets in order: all of them, or only those ahead of the given one. */
  tickets(aheadOf?: Ticket<Note>): Ticket<Note>[] {
    const numbers = this.#numbers().filter((number) => !aheadOf || number < aheadOf.number);
    return numbers.flatMap((number) => {
      const holder = this.#liveHolder(number);
      // Only a number below a live ticket's cannot be drawn again meanwhile, and so is safe to clear away.
      if (!holder && aheadOf) rmSync(this.#pathOf(number), { force: true });
      return holder ? [{ number, holder }] : [];
    });
  }

  /** Says whether anyone holds the lock, or has drawn or released a ticket within this many milliseconds. */
  wasUsedWithin(ms: number): boolean {
    if (this.tickets().length > 0) return true;
    const folder = statSync(this.folder, { throwIfNoEntry: false });
    return folder !== undefined && Math.abs(Date.now() - folder.mtimeMs) <= ms;
  }

  /** Resolves once the ticket has the lock. */
  async wait(ticket: Ticket<Note>, signal: AbortSignal): Promise<void> {
    while (this.tickets(ticket).length > 0) await sleep(POLL_MS, undefined, { signal });
  }

  /** Makes another process the ticket's holder, at the same place in the queue. */
  transfer({ number, holder }: Ticket<Note>, pid: number): Ticket<Note> {
    const next = holderOf(holder, pid);
    this.#withDraft(next, (draft) => renameSync(draft, this.#pathOf(number)));
    return { number, holder: next };
  }

  /** Leaves the queue. A ticket that was released already is left alone, as its number may be another's by now. */
  release({ number, holder }: Ticket<Note>): void {
    if (JSON.stringify(this.#liveHolder(number)) === JSON.stringify(holder))
      rmSync(this.#pathOf(number), { force: true });
  }

  /** Removes the files of holders that were killed, and says whether there were any. */
  clearDead(note: Note): boolean {
    if (this.#numbers().every((number) => this.#liveHolder(number))) return false;
    const last = this.draw(note);
    this.tickets(last);
    this.release(last);
    return true;
  }

  /** A ticket is written under another name first, so that nobody sees it half written. */
  #withDraft<T>(holder: Holder<Note>, place: (draft: string) => T): T {
    const draft = temporaryBeside(this.#pathOf(0));
    try {
      writeFileSync(draft, JSON.stringify(holder), { mode: 0o600 });
      return place(draft);
    } finally {
      rmSync(draft, { force: true });
    }
  }

  #pathOf(number: number): string {
    return join(this.folder, String(number));
  }

  #numbers(): number[] {
    try {
      const names = readdirSync(this.folder).filter((name) => /^\d+$/.test(name));
      return names.map(Number).sort((a, b) => a - b);
    } catch (error) {
      if (errorCode(error) === 'ENOENT') return [];
      throw error;
    }
  }

  #liveHolder(number: number): Holder<Note> | undefined {
    const path = this.#pathOf(number);
    try {
      const holder = JSON.parse(readFileSync(path, 'utf8')) as Holder<Note>;
      const lives =
        holder.namespace && holder.namespace !== pidNamespace()
          ? Math.abs(Date.now() - statSync(path).mtimeMs) <= ABANDONED_MS
          : isAlive(holder.pid, holder.birth);
      return lives ? holder : undefined;
    } catch (error) {
      // A power cut can leave the file empty.
      if (error instanceof SyntaxError || errorCode(error) === 'ENOENT') return undefined;
      throw error;
    }
  }
}

function holderOf<Note>(note: Note, pid: number): Holder<Note> {
  return { ...note, version: FORMAT_VERSION, pid, birth: startOf(pid) ?? 'ended' };
}

/** A worker thread can be ended while its process lives on. The main thread's ID is that of the process. */
function threadId(): number {
  try {
    return Number(basename(readlinkSync('/proc/thread-self')));
  } catch {
    return process.pid;
  }
}

function tryLink(existing: string, path: string): boolean {
  try {
    linkSync(existing, path);
    return true;
  } catch (error) {
    if (errorCode(error) === 'EEXIST') return false;
    throw error;
  }
}
