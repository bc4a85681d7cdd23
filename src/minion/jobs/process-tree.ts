import { readdirSync, readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { errorCode } from '../../core/errors.js';

interface ProcessFacts {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  readonly startTicks: string;
}

/** What tells a live process from a later one with the same ID, across reboots too. Undefined if it has ended. */
export function birthmarkOf(pid: number): string | undefined {
  const boot = readProc('sys/kernel/random/boot_id')?.trim();
  if (readProc('self/stat') === undefined) return send(pid, 0) ? '' : undefined;
  const facts = factsOf(pid);
  return facts && `${boot}/${facts.startTicks}`;
}

export function hasChildren(pid: number): boolean {
  const listed = readProc(`${pid}/task/${pid}/children`);
  return listed === undefined ? descendantsOf(pid).length > 0 : listed.trim() !== '';
}

/** Signals a process, everything that it started, and the process groups that those lead. */
export function signalTree(pid: number, signal: number): void {
  const { SIGSTOP, SIGTSTP, SIGCONT } = constants.signals;
  // Stopped first, it cannot start another command while its descendants are being listed.
  if (pid !== process.pid) send(pid, SIGSTOP);
  let descendants: ProcessFacts[];
  try {
    descendants = descendantsOf(pid);
    send(pid, signal);
  } finally {
    if (signal !== SIGSTOP && signal !== SIGTSTP) send(pid, SIGCONT);
  }
  const leaders = new Set(descendants.filter((one) => one.group === one.pid).map((one) => one.pid));
  for (const leader of leaders) send(-leader, signal);
  for (const one of descendants) if (!leaders.has(one.group)) send(one.pid, signal);
}

function descendantsOf(pid: number): ProcessFacts[] {
  if (readProc('self/stat') === undefined) return [];
  const all = readdirSync('/proc').flatMap((name) => (/^\d+$/.test(name) ? (factsOf(Number(name)) ?? []) : []));
  const found = all.filter(({ parent }) => parent === pid);
  for (const ancestor of found) found.push(...all.filter(({ parent }) => parent === ancestor.pid));
  return found;
}

function factsOf(pid: number): ProcessFacts | undefined {
  const stat = readProc(`${pid}/stat`);
  // The program's name comes in brackets, and may itself hold spaces and brackets.
  const fields = stat?.slice(stat.lastIndexOf(')') + 2).split(' ');
  if (!fields || fields[0] === 'Z' || fields[0] === 'X') return undefined;
  return { pid, parent: Number(fields[1]), group: Number(fields[2]), startTicks: fields[19] ?? '' };
}

function readProc(path: string): string | undefined {
  try {
    return readFileSync(`/proc/${path}`, 'latin1');
  } catch (error) {
    if (['ENOENT', 'ESRCH', 'EACCES', 'EPERM'].includes(errorCode(error) ?? '')) return undefined;
    throw error;
  }
}

/** False if there is no such process, or it is not ours to signal. */
function send(pid: number, signal: number): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    if (errorCode(error) === 'ESRCH' || errorCode(error) === 'EPERM') return false;
    throw error;
  }
}
