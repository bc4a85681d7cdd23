import { statfs } from 'node:fs/promises';
import { HostFiles } from '../../system/host-files.js';
import { type Dict, dict, Float, integer } from '../../value/value.js';
import { unescaped } from '../mount/fstab.js';

const SWAPPED_PAGE_BYTES = 4096;

function percent(part: number, whole: number): Float {
  return new Float(whole > 0 ? Math.round((part / whole) * 1000) / 10 : 0);
}

function numberAfter(name: string, path: string, host: HostFiles): number {
  return Number(host.rows(path).find(([first]) => first === name)?.[1] ?? 0);
}

function memoryReader(host: HostFiles): (name: string) => number {
  const figures = new Map(host.fields('/proc/meminfo'));
  return (name) => Number.parseInt(figures.get(name) ?? '0', 10) * 1024;
}

export function virtualMemory(host: HostFiles = new HostFiles()): Dict {
  const bytes = memoryReader(host);
  const [total, available] = [bytes('MemTotal'), bytes('MemAvailable')];
  return dict({
    total,
    available,
    percent: percent(total - available, total),
    used: total - available,
    free: bytes('MemFree'),
    active: bytes('Active'),
    inactive: bytes('Inactive'),
    buffers: bytes('Buffers'),
    cached: bytes('Cached') + bytes('SReclaimable'),
    shared: bytes('Shmem'),
    slab: bytes('Slab'),
  });
}

export function swapMemory(host: HostFiles = new HostFiles()): Dict {
  const bytes = memoryReader(host);
  const [total, free] = [bytes('SwapTotal'), bytes('SwapFree')];
  const [sin, sout] = ['pswpin', 'pswpout'].map((name) => numberAfter(name, '/proc/vmstat', host) * SWAPPED_PAGE_BYTES);
  return dict({ total, used: total - free, free, percent: percent(total - free, total), sin, sout });
}

export function partitions(all: boolean): Dict[] {
  const host = new HostFiles();
  const onDevices = host.rows('/proc/filesystems').flatMap((row) => (row[0] === 'nodev' ? [] : row));
  return host
    .rows('/proc/self/mounts')
    .map((row) => row.map(unescaped))
    .filter(([device, , fstype = '']) => all || (device !== 'none' && [...onDevices, 'zfs'].includes(fstype)))
    .map(([device, mountpoint, fstype, opts]) =>
      dict({ device: device === 'none' ? '' : device, mountpoint, fstype, opts }),
    );
}

/** As in `df`, `free` and `percent` are of the space that an ordinary user can have. */
export async function diskUsage(path: string): Promise<Dict> {
  const { blocks, bfree, bavail, bsize } = await statfs(path, { bigint: true });
  const [total, used, free] = [blocks, blocks - bfree, bavail].map((count) => integer(count * bsize));
  return dict({ total, used, free, percent: percent(Number(used), Number(used) + Number(free)) });
}
