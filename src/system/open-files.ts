import { readdir, readlink } from 'node:fs/promises';

/**
 * What each process holds open, by rising process ID: its program, and the paths, sockets and pipes of its descriptors.
 * A process that ends meanwhile, or belongs to another user, holds nothing.
 */
export async function openFilesByProcess(): Promise<Map<number, Set<string>>> {
  const pids = (await readdir('/proc')).filter((name) => /^\d+$/.test(name)).map(Number);
  const held = new Map<number, Set<string>>();
  for (const pid of pids.sort((a, b) => a - b)) {
    const links = ['exe', ...(await readdir(`/proc/${pid}/fd`).catch(() => [])).map((fd) => `fd/${fd}`)];
    const targets = await Promise.all(links.map((link) => readlink(`/proc/${pid}/${link}`).catch(() => [])));
    held.set(pid, new Set(targets.flat()));
  }
  return held;
}
