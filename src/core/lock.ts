import {
  closeSync,
  existsSync,
  fstatSync,
  linkSync,
  mkdirSync,
  openSync,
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
import { currentBoot, isAlive, pidNamespace, startOf } from './live-process.js';

const FORMAT_VERSION = 1;
const POLL_MS = 50;
export const HEARTBEAT_MS = 2000;
const ABANDONED_MS = 15_000;
/** A claim waits this long for a holder to show that it still has the lock. */
const ANSWER_MS = 3 * HEARTBEAT_MS;
/** A label's name begins with the inode of the empty ticket that it describes. */
const LABEL = /^\d+\{/;

/** What a ticket's file holds. The names of the fields are part of the stored format. */
export type Holder<Note> = Note & {
  readonly version: number;
  readonly pid: number;
  /** This is what `startOf` returned for the holder. */
  readonly birth: string;
  /** Only a holder that touches its file names its PID namespace. */
  readonly namespace?: string;
  /** A claim names the inode of the lock's folder, which tells its ticket from one in a copy of that folder. */
  readonly inode?: string;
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
    const heartbeat = setInterval(() => this.#touch(ticket), HEARTBEAT_MS);
    try {
      await this.wait(ticket, signal);
      return await work();
    } finally {
      clearInterval(heartbeat);
      this.release(ticket);
    }
  }

  /** Takes the lock without queueing, or returns its holder. Whoever gets a ticket calls `renew` every HEARTBEAT_MS. */
  async claim(note: Note, signal: AbortSignal): Promise<Ticket<Note> | { readonly heldBy: Holder<Note> }> {
    this.#makeFolder();
    const inode = String(statSync(this.folder, { bigint: true }).ino);
    const ticket = this.draw({ ...note, namespace: pidNamespace(), inode });
    let won = false;
    try {
      for (const number of this.#numbers().filter((other) => other < ticket.number)) {
        const holder = this.#holder(number);
        if (holder && (await this.#isStillHeld({ number, holder }, ticket.holder, signal))) return { heldBy: holder };
        this.#remove(number);
      }
      won = true;
      return ticket;
    } finally {
      if (!won) this.release(ticket);
    }
  }

  /**
   * Answers anyone who has tried to claim the lock, and returns false if the ticket's file has been deleted. It writes
   * nothing while nobody asks, so that an idle holder leaves the disk alone.
   */
  renew(ticket: Ticket<Note>): boolean {
    if (!this.#isIntact(ticket)) return false;
    if (this.#numbers().length > 1) this.#touch(ticket);
    return true;
  }

  /** Joins the end of the queue. */
  draw(note: Note): Ticket<Note> {
    const holder = holderOf(note, threadId());
    return this.#withDraft(holder, (draft) => {
      for (;;) {
        const number = (this.#numbers().at(-1) ?? 0) + 1;
        if (!tryLink(draft, this.#pathOf(number))) continue;
        // A higher number means that ours came free meanwhile, and its holder may already have the lock.
        if (this.#numbers().at(-1) === number) return { number, holder };
        this.#remove(number);
      }
    });
  }

  /** Lists the live tickets in order: all of them, or only those ahead of the given one. */
  tickets(aheadOf?: Ticket<Note>): Ticket<Note>[] {
    const numbers = this.#numbers().filter((number) => !aheadOf || number < aheadOf.number);
    return numbers.flatMap((number) => {
      const holder = this.#liveHolder(number);
      // Only a number below a live ticket's cannot be drawn again meanwhile, and so is safe to clear away.
      if (!holder && aheadOf) this.#remove(number);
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
  async wait(ticket: Ticket<Note>, signal: AbortSignal, beforeLooking?: () => void): Promise<void> {
    for (; ; await sleep(POLL_MS, undefined, { signal })) {
      beforeLooking?.();
      if (this.tickets(ticket).length === 0) return;
    }
  }

  hasFile({ number }: Ticket<Note>): boolean {
    return existsSync(this.#pathOf(number));
  }

  /** Writes a removed ticket again, unless its number has been taken meanwhile. */
  restore({ number, holder }: Ticket<Note>): void {
    this.#withDraft(holder, (draft) => tryLink(draft, this.#pathOf(number)));
  }

  /** Makes another process the ticket's holder, at the same place in the queue. */
  transfer({ number, holder }: Ticket<Note>, pid: number): Ticket<Note> {
    const next = holderOf(holder, pid);
    this.#withDraft(next, (draft) => renameSync(draft, this.#pathOf(number)));
    return { number, holder: next };
  }

  /** Leaves the queue. A ticket that was released already is left alone, as its number may be another's by now. */
  release(ticket: Ticket<Note>): void {
    if (this.#isIntact(ticket)) this.#remove(ticket.number);
  }

  /** Removes the files of holders that were killed, and says whether there were any. */
  clearDead(note: Note): boolean {
    if (this.#numbers().every((number) => this.#liveHolder(number))) return false;
    const last = this.draw(note);
    this.tickets(last);
    this.release(last);
    return true;
  }

  #makeFolder(): void {
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
  }

  /** A ticket is written under another name first, so that nobody sees it half written. */
  #withDraft<T>(holder: Holder<Note>, place: (draft: string) => T): T {
    this.#makeFolder();
    const draft = temporaryBeside(this.#pathOf(0));
    try {
      this.#write(draft, JSON.stringify(holder));
      return place(draft);
    } finally {
      rmSync(draft, { force: true });
    }
  }

  /** A full disk still has room for names. There the ticket is empty, and a second name, its label, has the text. */
  #write(draft: string, text: string): void {
    try {
      writeFileSync(draft, text, { mode: 0o600 });
    } catch (error) {
      if (!['ENOSPC', 'EDQUOT'].includes(errorCode(error) ?? '')) throw error;
      writeFileSync(draft, '', { mode: 0o600 });
      const { ino } = statSync(draft, { bigint: true });
      linkSync(draft, join(this.folder, `${ino}${text.replaceAll('/', '\\u002f')}`));
    }
  }

  #read(number: number): string {
    const file = openSync(this.#pathOf(number), 'r');
    try {
      const text = readFileSync(file, 'utf8');
      if (text) return text;
      const inode = String(fstatSync(file, { bigint: true }).ino);
      const label = this.#names(LABEL).find((name) => name.startsWith(`${inode}{`));
      return label?.slice(inode.length) ?? '';
    } finally {
      closeSync(file);
    }
  }

  #remove(number: number): void {
    rmSync(this.#pathOf(number), { force: true });
    for (const label of this.#names(LABEL).map((name) => join(this.folder, name))) {
      if (statSync(label, { throwIfNoEntry: false })?.nlink === 1) rmSync(label, { force: true });
    }
  }

  #touch({ number }: Ticket<Note>): void {
    utimes(this.#pathOf(number), new Date(), new Date()).catch(() => {});
  }

  #touchedAt(number: number): number | undefined {
    return statSync(this.#pathOf(number), { throwIfNoEntry: false })?.mtimeMs;
  }

  #isIntact({ number, holder }: Ticket<Note>): boolean {
    return JSON.stringify(this.#liveHolder(number)) === JSON.stringify(holder);
  }

  /** A holder in another container, or one whose ticket may be a copy, must answer by touching the ticket's file. */
  async #isStillHeld({ number, holder }: Ticket<Note>, claimant: Holder<Note>, signal: AbortSignal): Promise<boolean> {
    if (!isInOtherNamespace(holder)) {
      // A folder that was put back from a backup can have an earlier ticket of the claimant itself.
      if (holder.pid === claimant.pid || !isAlive(holder.pid, holder.birth)) return false;
      if (holder.inode === claimant.inode) return true;
    } else if (!holder.birth.startsWith(`${currentBoot()} `)) return false;
    const [before, deadline] = [this.#touchedAt(number), performance.now() + ANSWER_MS];
    while (performance.now() < deadline) {
      await sleep(POLL_MS, undefined, { signal });
      const touched = this.#touchedAt(number);
      if (touched !== before) return touched !== undefined;
    }
    return false;
  }

  #pathOf(number: number): string {
    return join(this.folder, String(number));
  }

  #numbers(): number[] {
    return this.#names(/^\d+$/)
      .map(Number)
      .sort((a, b) => a - b);
  }

  #names(pattern: RegExp): string[] {
    try {
      return readdirSync(this.folder).filter((name) => pattern.test(name));
    } catch (error) {
      if (errorCode(error) === 'ENOENT') return [];
      throw error;
    }
  }

  #liveHolder(number: number): Holder<Note> | undefined {
    const holder = this.#holder(number);
    if (!holder) return undefined;
    const lives = isInOtherNamespace(holder)
      ? Math.abs(Date.now() - (this.#touchedAt(number) ?? 0)) <= ABANDONED_MS
      : isAlive(holder.pid, holder.birth);
    return lives ? holder : undefined;
  }

  #holder(number: number): Holder<Note> | undefined {
    try {
      return JSON.parse(this.#read(number)) as Holder<Note>;
    } catch (error) {
      // A power cut can leave the file empty.
      if (error instanceof SyntaxError || errorCode(error) === 'ENOENT') return undefined;
      throw error;
    }
  }
}

export function isInOtherNamespace({ namespace }: Holder<object>): boolean {
  return namespace !== undefined && namespace !== pidNamespace();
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
