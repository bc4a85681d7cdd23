// A run's mark is a socket with an abstract name. It goes when its process ends and needs no file, so it works on a disk
// that is full or read-only. Any user can take any such name, so a run makes a new one and then looks for the others'.
import { createHash, randomBytes, randomInt } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../core/errors.js';
import { userOf } from '../../core/live-process.js';

/** Two runs that start together see each other and both step back, so each tries again after a pause of its own. */
const [TRIES, LONGEST_PAUSE_MS] = [5, 30];

type Claim = { readonly release: () => void } | { readonly holder: number } | { readonly unusable: string };

/** Marks a run of the minion whose tickets are in this folder, or says which process has one in progress. */
export async function claimRunMark(folder: string): Promise<Claim> {
  // Containers that share a network can have the same path for different folders.
  const { dev, ino } = statSync('/');
  const digest = createHash('sha256')
    .update(`${dev} ${ino} ${resolve(folder)}`)
    .digest('hex');
  const prefix = `saltpan-state-run-${digest.slice(0, 32)}`;
  for (let tries = 1; ; tries++) {
    const claim = await tryClaim(prefix);
    if (!('holder' in claim) || tries === TRIES) return claim;
    await sleep(randomInt(LONGEST_PAUSE_MS));
  }
}

async function tryClaim(prefix: string): Promise<Claim> {
  const server = createServer((socket) => socket.destroy()).unref();
  // A connection that cannot be accepted does the mark no harm.
  server.on('error', () => {});
  const release = (): void => void server.close();
  try {
    // Others look this process up in /proc, where a container may show it under another ID than its own.
    const name = `${prefix}-${readlinkSync('/proc/self')}-${randomBytes(8).toString('hex')}`;
    await once(server.listen(`\0${name}`), 'listening');
    const holder = otherHolder(prefix, name);
    if (holder === undefined) return { release };
    release();
    return { holder };
  } catch (error) {
    release();
    return { unusable: messageOf(error) };
  }
}

function otherHolder(prefix: string, ownName: string): number | undefined {
  const marks = new RegExp(` (\\d+) @(${prefix}-(\\d+)-[0-9a-f]+)`, 'g');
  for (const [, inode, name, pid] of readFileSync('/proc/net/unix', 'latin1').matchAll(marks)) {
    if (name !== ownName && isMarkOfOurs(Number(pid), `socket:[${inode}]`)) return Number(pid);
  }
  return undefined;
}

/** Only root and our own user count. The socket's maker must be one too, as a set-user-ID program inherits sockets. */
function isMarkOfOurs(pid: number, socket: string): boolean {
  const trusted = (uid: number | undefined): boolean => uid === 0 || uid === process.geteuid?.();
  const isMark = (path: string): boolean => readlinkSync(path) === socket && trusted(statSync(path).uid);
  const holds = (): boolean =>
    readdirSync(`/proc/${pid}/fd`).some((fd) => orFalse(() => isMark(`/proc/${pid}/fd/${fd}`)));
  return trusted(userOf(pid)) && orFalse(holds);
}

/** What /proc lists can vanish at any moment, or be closed to us. */
function orFalse(test: () => boolean): boolean {
  try {
    return test();
  } catch {
    return false;
  }
}
