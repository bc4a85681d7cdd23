import { linkSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { CompileError } from './high.js';

const TICKET_VERSION = 1;
const POLL_MS = 50;

/** A state run's place in the queue: a numbered file that counts only while the process that wrote it lives. */
interface Ticket {
  readonly version: number;
  readonly pid: number;
  /** Tells the process from a later one with the same ID. */
  readonly birth: string;
  readonly fun: string;
  readonly jid: string;
  readonly started: string;
}

export interface Turn {
  /** How many runs may be ahead for this one to wait rather than be refused. */
  readonly mostAhead: number;
  /** Start at once, whatever else is running. */
  readonly concurrent: boolean;
}

function jobsHold(): { held: boolean } {
  return { held: false };
}

/** Calls `run` once every earlier state run on this minion has ended, in any process. A refusal is a CompileError. */
export async function takeTurn<T>(ctx: Context, turn: Turn, run: () => Promise<T>): Promise<T> {
  const hold = ctx.memo.of(jobsHold);
  // A state that starts a run of its own would otherwise wait for itself.
  if (hold.held) return run();
  const folder = ticketFolder(ctx);
  const number = drawTicket(folder, ctx);
  try {
    let ahead = turn.concurrent ? [] : ticketsAhead(folder, number);
    if (ahead.length > turn.mostAhead) throw new CompileError(ahead.map(describe));
    for (; ahead.length > 0; ahead = ticketsAhead(folder, number)) await sleep(POLL_MS, null, { signal: ctx.signal });
    hold.held = true;
    return await run();
  } finally {
    hold.held = false;
    rmSync(join(folder, String(number)), { force: true });
  }
}

/** A line for each state run of another job that is running or waiting. */
export function describeRuns(ctx: Context): string[] {
  return liveTickets(ctx)
    .filter(({ pid, jid }) => pid !== process.pid || jid !== ctx.job.jid)
    .map(describe);
}

/** The jobs whose state runs are in progress or waiting. */
export function runningJids(ctx: Context): string[] {
  return liveTickets(ctx).map(({ jid }) => jid);
}

function liveTickets(ctx: Context): Ticket[] {
  const folder = ticketFolder(ctx);
  return ticketNumbers(folder).flatMap((number) => liveTicket(join(folder, String(number))) ?? []);
}

function describe({ fun, pid, started, jid }: Ticket): string {
  return `The function "${fun}" is running as PID ${pid} and was started at ${started} with jid ${jid}`;
}

function ticketFolder({ opts }: Context): string {
  const folder = join(opts.get('cachedir'), 'state_runs');
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  return folder;
}

function ticketNumbers(folder: string): number[] {
  const names = readdirSync(folder).filter((name) => /^\d+$/.test(name));
  return names.map(Number).sort((a, b) => a - b);
}

/** Takes a number above all others. The ticket is linked into place, so that nobody sees it half written. */
function drawTicket(folder: string, { job: { fun, jid } }: Context): number {
  const { pid } = process;
  const ticket: Ticket = { version: TICKET_VERSION, pid, birth: birthOf(pid) ?? '', fun, jid, started: startTime() };
  const draft = join(folder, `.${pid}`);
  rmSync(draft, { force: true });
  writeFileSync(draft, JSON.stringify(ticket), { mode: 0o600 });
  try {
    for (;;) {
      const number = (ticketNumbers(folder).at(-1) ?? 0) + 1;
      if (!tryLink(draft, join(folder, String(number)))) continue;
      // A higher number means that ours came free meanwhile, and its holder may already have started.
      if (ticketNumbers(folder).at(-1) === number) return number;
      rmSync(join(folder, String(number)));
    }
  } finally {
    rmSync(draft);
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

/** Also clears away the tickets of runs that crashed. */
function ticketsAhead(folder: string, own: number): Ticket[] {
  const paths = ticketNumbers(folder).flatMap((number) => (number < own ? [join(folder, String(number))] : []));
  return paths.flatMap((path) => {
    const ticket = liveTicket(path);
    if (!ticket) rmSync(path, { force: true });
    return ticket ?? [];
  });
}

function liveTicket(path: string): Ticket | undefined {
  try {
    const ticket = JSON.parse(readFileSync(path, 'utf8')) as Ticket;
    return birthOf(ticket.pid) === ticket.birth ? ticket : undefined;
  } catch (error) {
    // A power cut can leave the file empty.
    if (error instanceof SyntaxError || errorCode(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** The boot and the clock tick at which a process started, or undefined if it has ended. */
function birthOf(pid: number): string | undefined {
  try {
    if (process.platform !== 'linux') return String(process.kill(pid, 0));
    const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    const [state, startTick] = [fields[0], fields[19]];
    if (state === 'Z') return undefined;
    return `${readFileSync('/proc/sys/kernel/random/boot_id', 'latin1').trim()} ${startTick}`;
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ESRCH') return undefined;
    throw error;
  }
}

/** As Salt prints a job's time: `2026, Dec 25 03:45:50.123000`, in UTC. */
function startTime(): string {
  const now = new Date();
  const [, day, month, year] = now.toUTCString().split(' ');
  return `${year}, ${month} ${day} ${now.toISOString().slice(11, 23)}000`;
}
