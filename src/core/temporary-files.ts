// A temporary name says which process made it, so whoever next writes in that folder can remove what a kill left behind.
import { randomBytes } from 'node:crypto';
import { lstatSync, readdirSync, rmSync, statSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { isExplained } from './errors.js';
import { isNamedByAProcess, pidNamespace, startOf } from './live-process.js';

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
    for (const name of readdirSync(folder)) {
      if (name.includes('.tmp')) ignoringFailure(() => removeIfAbandoned(folder, name));
    }
  });
}

function removeIfAbandoned(folder: string, name: string): void {
  const [matched, namespace, pid = '', start] = NAMES.map((pattern) => pattern.exec(name)).find(Boolean) ?? [];
  if (!matched) return;
  const path = join(folder, name);
  const stats = lstatSync(path);
  if (namespace === OWN_NAMESPACE) {
    const found = startOf(Number.parseInt(pid, 16));
    if (found === '' || (found !== undefined && digest(found, 6) === start)) return;
  } else if (Date.now() - stats.ctimeMs < ABANDONED_MS) return;
  if (isNamedByAProcess(name)) return;
  if (!stats.isDirectory()) unlinkSync(path);
  else if (stats.uid === process.geteuid?.() && isClosedToOthers(folder)) rmSync(path, { recursive: true });
}

/** Elsewhere another user could give one of our folders a temporary name, or swap it for a link, to have it emptied. */
function isClosedToOthers(folder: string): boolean {
  const { uid, mode } = statSync(folder);
  return [0, process.geteuid?.()].includes(uid) && ((mode & OTHERS_MAY_WRITE) === 0 || (mode & STICKY) !== 0);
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
