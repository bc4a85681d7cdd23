import { readdirSync, readFileSync, statSync } from 'node:fs';
import { constants } from 'node:os';
import { errorCode } from './errors.js';

interface ProcessStatus {
  readonly pid: number;
  readonly exited: boolean;
  readonly parent: number;
  readonly group: number;
  readonly startTicks: string;
}

/**
 * Returns the boot and the clock tick at which a process or thread started, which tell it from a later one with the
 * same ID. The answer is undefined if it has ended, and empty if the system does not say when it started.
 */
export function startOf(pid: number): string | undefined {
  const status = statusOf(pid);
  if (!status) return pid > 0 && sendSignal(pid, 0) !== 'ESRCH' ? '' : undefined;
  return status.exited ? undefined : `${currentBoot()} ${status.startTicks}`;
}

/** Says whether a process lives. Given what `startOf` returned for it, a later process with its ID does not count. */
export function isAlive(pid: number, start?: string): boolean {
  const found = startOf(pid);
  return start === undefined ? found !== undefined : found === start;
}

/** Returns the milliseconds since a process started, or NaN if it has ended. */
export function ageOf(pid: number): number {
  if (!isAlive(pid)) return Number.NaN;
  // Linux counts 100 ticks a second. A container's own uptime may not be the one that they count from.
  const earlierBy = Number(statusOf(process.pid)?.startTicks) - Number(statusOf(pid)?.startTicks);
  return earlierBy * 10 + process.uptime() * 1000;
}

/** Returns an ID that changes each time the machine starts. */
export function currentBoot(): string {
  return readProc('sys/kernel/random/boot_id')?.trim() ?? '';
}

/** Returns a name that two processes share only if a process ID means the same to both. */
export function pidNamespace(): string {
  return `${currentBoot()} ${statSync('/proc/self/ns/pid', { throwIfNoEntry: false })?.ino}`;
}

/** The command line is empty unless the process lives. */
export function commandLineOf(pid: number): string {
  return readProc(`${pid}/cmdline`) ?? '';
}

/** Returns the user who started a process, which a set-user-ID program does not change. */
export function userOf(pid: number): number | undefined {
  const uid = /^Uid:\s+(\d+)/m.exec(readProc(`${pid}/status`) ?? '')?.[1];
  return uid === undefined ? undefined : Number(uid);
}

/** Returns the command lines and environments of all the processes that we may look at, as one text. */
export function givenToProcesses(): string {
  const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
  return pids.flatMap((pid) => ['cmdline', 'environ'].map((part) => readProc(`${pid}/${part}`) ?? '')).join('\0');
}

export function hasChildren(pid: number): boolean {
  const listed = readProc(`${pid}/task/${pid}/children`);
  return listed === undefined ? descendantsOf(pid).length > 0 : listed.trim() !== '';
}

/** Signals a process, everything that it started, and the process groups that those lead. */
export function signalTree(pid: number, signal: number, ownSignal: number = signal): void {
  const { SIGSTOP, SIGTSTP, SIGCONT } = constants.signals;
  // A process that is stopped cannot start another command while its descendants are being listed.
  if (pid !== process.pid) sendSignal(pid, SIGSTOP);
  let descendants: ProcessStatus[];
  try {
    descendants = descendantsOf(pid);
    sendSignal(pid, ownSignal);
  } finally {
    if (signal !== SIGSTOP && signal !== SIGTSTP) sendSignal(pid, SIGCONT);
  }
  const leaders = new Set(descendants.filter((one) => one.group === one.pid).map((one) => one.pid));
  for (const leader of leaders) sendSignal(-leader, signal);
  for (const one of descendants) if (!leaders.has(one.group)) sendSignal(one.pid, signal);
}

/** Lists a process and then all that it started. */
export function familyOf(pid: number): number[] {
  return [pid, ...descendantsOf(pid).map((one) => one.pid)];
}

function descendantsOf(pid: number): ProcessStatus[] {
  if (readProc('self/stat') === undefined) return [];
  const all = readdirSync('/proc')
    .flatMap((name) => (/^\d+$/.test(name) ? (statusOf(Number(name)) ?? []) : []))
    .filter(({ exited }) => !exited);
  const found = all.filter(({ parent }) => parent === pid);
  for (const ancestor of found) found.push(...all.filter(({ parent }) => parent === ancestor.pid));
  return found;
}

function statusOf(pid: number): ProcessStatus | undefined {
  const stat = readProc(`${pid}/stat`);
  if (!stat) return undefined;
  // The program's name comes in brackets, and may itself hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const exited = fields[0] === 'Z' || fields[0] === 'X';
  return { pid, exited, parent: Number(fields[1]), group: Number(fields[2]), startTicks: fields[19] ?? '' };
}

function readProc(path: string): string | undefined {
  try {
    return readFileSync(`/proc/${path}`, 'latin1');
  } catch (error) {
    if (['ENOENT', 'ESRCH', 'EACCES', 'EPERM'].includes(errorCode(error) ?? '')) return undefined;
    throw error;
  }
}

/** Returns the error's code if there is no such process, or if it is not ours to signal. */
export function sendSignal(pid: number, signal: number): 'ESRCH' | 'EPERM' | undefined {
  try {
    process.kill(pid, signal);
    return undefined;
  } catch (error) {
    const code = errorCode(error);
    if (code === 'ESRCH' || code === 'EPERM') return code;
    throw error;
  }
}
