// A run's mark is a socket with an abstract name. Only one process can have the name, it goes when that process ends,
// and it needs no file, so it works on a disk that is full or read-only.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { resolve } from 'node:path';
import { errorCode, messageOf } from '../../core/errors.js';

/** Some versions of Node pad a shorter name, and would not see one another's marks. */
const NAME_LENGTH = 107;
/** The holder may end between our finding the name taken and our looking for it. */
const TRIES = 3;

type Claim = { readonly release: () => void } | { readonly holder: number } | { readonly unusable: string };

/** Takes the mark of the minion whose tickets are in this folder, or says which process has it. */
export async function claimRunMark(folder: string): Promise<Claim> {
  // Containers that share a network can have the same path for different folders.
  const { dev, ino } = statSync('/');
  const digest = createHash('sha512')
    .update(`${dev} ${ino} ${resolve(folder)}`)
    .digest('hex');
  const name = `saltpan-state-run-${digest}`.slice(0, NAME_LENGTH);
  for (let tries = 0; tries < TRIES; tries++) {
    const server = createServer((socket) => socket.destroy()).unref();
    const error = await new Promise((settle) =>
      server.on('error', settle).listen(`\0${name}`, () => settle(undefined)),
    );
    if (!error) return { release: () => void server.close() };
    if (errorCode(error) !== 'EADDRINUSE') return { unusable: `no socket can be made (${messageOf(error)})` };
    const holder = holderOf(name);
    if (holder) return { holder };
  }
  return { unusable: `another user has the socket @${name}` };
}

/** Any user can take an abstract name, so only a process of root or of our own user counts. */
function holderOf(name: string): number | undefined {
  const lines = orElse('', () => readFileSync('/proc/net/unix', 'latin1')).split('\n');
  const sockets = lines
    .filter((line) => line.endsWith(` @${name}`))
    .map((line) => `socket:[${line.trim().split(/ +/)[6]}]`);
  if (sockets.length === 0) return undefined;
  const holds = (pid: number): boolean =>
    [0, process.getuid?.()].includes(
      Number(/^Uid:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'latin1'))?.[1]),
    ) &&
    readdirSync(`/proc/${pid}/fd`).some((fd) =>
      sockets.includes(orElse('', () => readlinkSync(`/proc/${pid}/fd/${fd}`))),
    );
  // The holder is likely to be among the newest processes.
  const pids = readdirSync('/proc').map(Number).filter(Boolean).reverse();
  return pids.find((pid) => orElse(false, () => holds(pid)));
}

/** What /proc lists can vanish at any moment, or be closed to us. */
function orElse<T>(fallback: T, read: () => T): T {
  try {
    return read();
  } catch {
    return fallback;
  }
}
