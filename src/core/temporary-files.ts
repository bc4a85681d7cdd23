// A temporary name says which process made it, so whoever next writes in that folder can remove what a kill left behind.
import { randomBytes } from 'node:crypto';
import { lstatSync, readdirSync, realpathSync, rmSync, statSync, unlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isExplained } from './errors.js';
import { givenToProcesses, pidNamespace, startOf } from './live-process.js';

/** The tag is the maker's boot and PID namespace, its ID, its start, and a random part. Earlier releases had only the last. */
const TAG = '([0-9a-f]{8})([0-9a-f]{6})([0-9a-f]{6})[0-9a-f]{12}';
const NAMES = [
  new RegExp(`^\\.saltpan-(?:${TAG}|[0-9a-f]{16})\\.tmp(?:-journal)?$`),
  new RegExp(`^saltpan-[a-z]+-${TAG}\\.tmp$`),
  new RegExp(`^__salt\\.tmp\\.${TAG}`),
];
/** A maker in another boot, container or machine cannot be asked, so its file must have been idle for this long. */
const ABANDONED_MS = 24 * 3_600_000;
/** A folder of this size has about 500 names. A larger one is listed only now and then, so a write costs no more there. */
const SMALL_FOLDER_BYTES = 16 * 1024;
/** In a burst of writes to one folder the first has listed it, so few of the others do. */
const [BURST_MS, SHARE_IN_A_BURST] = [15, 0.05];
const [STICKY, OTHERS_MAY_WRITE] = [0o1000, 0o022];

/** Neither part changes while the process lives. */
const OWN_NAMESPACE = digest(pidNamespace(), 8);
const OWN_TAG = OWN_NAMESPACE + process.pid.toString(16).padStart(6, '0') + digest(startOf(process.pid) ?? '', 6);

/** An unused name in a folder for which the caller has already called `removeAbandoned`. */
export function temporaryIn(folder: string): string {
  return join(folder, `.saltpan-${newTag()}.tmp`);
}

/** An unused name for a file that is handed to a program. It starts as Salt's do, as rules such as sudo's may name those. */
export function temporaryForProgram(folder: string, suffix: string): string {
  removeAbandoned(folder);
  return join(folder, `__salt.tmp.${newTag()}${suffix}`);
}

/** An unused name for a folder. `purpose` is one word. */
export function temporaryFolderIn(parent: string, purpose: string): string {
  removeAbandoned(parent);
  return join(parent, `saltpan-${purpose}-${newTag()}.tmp`);
}

/** Removes the temporary files and folders whose maker has ended, unless a program that it started still has their name. */
export function removeAbandoned(folder: string): void {
  ignoringFailure(() => {
    const { size, mtimeMs } = statSync(folder);
    const share = Math.abs(Date.now() - mtimeMs) < BURST_MS ? SHARE_IN_A_BURST : 1;
    if (Math.random() > share * Math.min(1, SMALL_FOLDER_BYTES / size)) return;
    const abandoned = readdirSync(folder).filter((name) => name.includes('.tmp') && isAbandoned(folder, name));
    if (abandoned.length === 0) return;
    const [given, realFolder] = [givenToProcesses(), realpathSync.native(folder)];
    for (const name of abandoned) if (!given.includes(name)) ignoringFailure(() => remove(realFolder, name));
  });
}

function isAbandoned(folder: string, name: string): boolean {
  if (name.includes(OWN_TAG)) return false;
  const [matched, namespace, pid = '', start] = NAMES.map((pattern) => pattern.exec(name)).find(Boolean) ?? [];
  const stats = matched && lstatSync(join(folder, name), { throwIfNoEntry: false });
  if (!stats || (stats.isDirectory() && stats.uid !== process.geteuid?.())) return false;
  if (namespace !== OWN_NAMESPACE) return Date.now() - stats.ctimeMs >= ABANDONED_MS;
  const found = startOf(Number.parseInt(pid, 16));
  return found === undefined || (found !== '' && digest(found, 6) !== start);
}

function remove(realFolder: string, name: string): void {
  const path = join(realFolder, name);
  const stats = lstatSync(path);
  if (!stats.isDirectory()) unlinkSync(path);
  else if (stats.uid === process.geteuid?.() && isClosedToOthers(realFolder)) rmSync(path, { recursive: true });
}

/**
 * Says whether no other user can rename anything on this path. One who could might give a folder of ours a temporary
 * name, or swap a part of the path for a link, to have something else emptied.
 */
function isClosedToOthers(realFolder: string): boolean {
  const { uid, mode } = lstatSync(realFolder);
  const isClosed = [0, process.geteuid?.()].includes(uid) && ((mode & OTHERS_MAY_WRITE) === 0 || (mode & STICKY) !== 0);
  return isClosed && (realFolder === '/' || isClosedToOthers(dirname(realFolder)));
}

/** What cannot be cleared away must not keep the caller from writing. */
function ignoringFailure(work: () => void): void {
  try {
    work();
  } catch (error) {
    if (!isExplained(error)) throw error;
  }
}

function newTag(): string {
  return OWN_TAG + randomBytes(6).toString('hex');
}

/** This is FNV-1a. Every command loads this file, and the first use of a real hash would slow its start. */
function digest(text: string, length: number): string {
  const hash = Buffer.from(text).reduce((sum, byte) => Math.imul(sum ^ byte, 0x01000193) >>> 0, 0x811c9dc5);
  return hash.toString(16).padStart(8, '0').slice(-length);
}
