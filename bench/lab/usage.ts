import type { ChildProcess } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';

const TICKS_A_SECOND = 100;

interface Daemon {
  readonly process: ChildProcess | undefined;
}

function read(pid: string, name: string) {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}

/** The fields of /proc/PID/stat after the program's name. */
function statOf(pid: string) {
  const text = read(pid, 'stat');
  return text.slice(text.lastIndexOf(')') + 2).split(' ');
}

/** A daemon and every process that descends from it. */
function familyOf(node: Daemon) {
  const parents = readdirSync('/proc').flatMap((pid) => (/^\d+$/.test(pid) ? [[pid, statOf(pid)[1]]] : []));
  const family = [String(node.process?.pid)];
  for (const member of family) family.push(...parents.flatMap(([pid, parent]) => (parent === member ? [pid] : [])));
  return family;
}

function sum(node: Daemon, measure: (pid: string) => number) {
  return familyOf(node).reduce((total, pid) => total + (measure(pid) || 0), 0);
}

/** `Pss` shares pages between the processes that map them; `Rss` counts them whole, so other processes cannot move it. */
export function memoryMib(node: Daemon, kind: 'Pss' | 'Rss' = 'Pss') {
  return sum(node, (pid) => Number(new RegExp(`^${kind}: +(\\d+)`, 'm').exec(read(pid, 'smaps_rollup'))?.[1])) / 1024;
}

/** With that of children that have ended. */
export function cpuSeconds(node: Daemon) {
  return (
    sum(node, (pid) =>
      statOf(pid)
        .slice(11, 15)
        .reduce((ticks, field) => ticks + Number(field), 0),
    ) / TICKS_A_SECOND
  );
}

export function openFiles(node: Daemon) {
  return readdirSync(`/proc/${node.process?.pid}/fd`).length;
}

export function median(figures: readonly number[]) {
  return figures.toSorted((a, b) => a - b)[Math.floor(figures.length / 2)];
}
