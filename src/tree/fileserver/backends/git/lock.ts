import { mkdir, rm, stat, utimes } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorCode } from '../../../../core/errors.js';

const HEARTBEAT_MS = 2000;
const ABANDONED_MS = 15_000;
const RETRY_MS = 50;

/** Does the work while no other process or thread does. The holder keeps touching its lock, so a dead one's lapses. */
export async function withLock<T>(path: string, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  while (!(await take(path))) await sleep(RETRY_MS, undefined, { signal });
  // A missed beat only lets another in early, and git guards its own files.
  const heartbeat = setInterval(() => utimes(path, new Date(), new Date()).catch(() => {}), HEARTBEAT_MS);
  try {
    return await work();
  } finally {
    clearInterval(heartbeat);
    await rm(path, { recursive: true, force: true });
  }
}

async function take(path: string): Promise<boolean> {
  try {
    await mkdir(path);
    return true;
  } catch (error) {
    if (errorCode(error) !== 'EEXIST') throw error;
  }
  await removeIfAbandoned(path);
  return false;
}

export async function removeIfAbandoned(path: string): Promise<boolean> {
  const held = await stat(path).catch(() => undefined);
  if (!held || Math.abs(Date.now() - held.mtimeMs) <= ABANDONED_MS) return false;
  await rm(path, { recursive: true, force: true });
  return true;
}
