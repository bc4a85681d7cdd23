import { statfs } from 'node:fs/promises';
import { HostFiles } from '../../system/host-files.js';
import { Dict, dict, Float, integer } from '../../value/value.js';
import { unescaped } from '../mount/fstab.js';

/** Linux reports times in hundredths of a second, whatever its own tick is. */
export const TICKS_PER_SECOND = 100;
const SECTOR_BYTES = 512n;
const SWAPPED_PAGE_BYTES = 4096;
const CPU_TIMES = ['user', 'nice', 'system', 'idle', 'iowait', 'irq', 'softirq', 'steal', 'guest', 'guest_nice'];

/** Each counter with its column in the kernel's table, counted from the first after the name. */
// biome-ignore format: the columns read best as rows.
const NETWORK_COLUMNS = {
  bytes_sent: 8, bytes_recv: 0, packets_sent: 9, packets_recv: 1, errin: 2, errout: 10, dropin: 3, dropout: 11,
};
// biome-ignore format: the columns read best as rows.
const DISK_COLUMNS = {
  read_count: 0, write_count: 4, read_bytes: 2, write_bytes: 6, read_time: 3, write_time: 7,
  read_merged_count: 1, write_merged_count: 5, busy_time: 9,
};

export function seconds(ticks: number): Float {
  return new Float(ticks / TICKS_PER_SECOND);
}

function percent(part: number, whole: number): Float {
  return new Float(whole > 0 ? Math.round((part / whole) * 1000) / 10 : 0);
}

function numberAfter(name: string, path: string, host: HostFiles): number {
  return Number(host.rows(path).find(([first]) => first === name)?.[1] ?? 0);
}

export function bootTime(): number {
  return numberAfter('btime', '/proc/stat', new HostFiles());
}

/** The ticks of each kind for each processor, or for all as one. */
export function cpuTicks(perCpu: boolean): number[][] {
  const rows = new HostFiles().rows('/proc/stat').filter(([name = '']) => (perCpu ? /^cpu\d/ : /^cpu$/).test(name));
  return rows.map((row) => row.slice(1).map(Number));
}

export function cpuTimes(ticks: readonly number[]): Dict {
  return new Dict(CPU_TIMES.map((name, at) => [name, seconds(ticks[at] ?? 0)]));
}

export function busyPercent(before: readonly number[], after: readonly number[]): Float {
  // The time of guests is already part of `user` and `nice`.
  const spent = after.slice(0, CPU_TIMES.indexOf('guest')).map((now, at) => Math.max(0, now - (before[at] ?? 0)));
  const all = spent.reduce((sum, ticks) => sum + ticks, 0);
  const [, , , idle = 0, iowait = 0] = spent;
  return percent(all - idle - iowait, all);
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

/** Each column added up over the rows. It is False if a device was named and has no row. */
function totals(columns: Readonly<Record<string, number>>, rows: readonly string[][], named: boolean): Dict | false {
  if (named && rows.length === 0) return false;
  const sums = Object.entries(columns).map(([name, at]) => {
    const sum = rows.reduce((so, row) => so + BigInt(row[at] ?? 0), 0n);
    return [name, integer(name.endsWith('_bytes') ? sum * SECTOR_BYTES : sum)] as const;
  });
  return new Dict(sums);
}

export function networkCounters(only: string | null): Dict | false {
  const lines = new HostFiles().fields('/proc/net/dev').filter(([name]) => !only || name === only);
  return totals(
    NETWORK_COLUMNS,
    lines.map(([, text]) => text.split(/\s+/)),
    Boolean(only),
  );
}

/** The total is of whole disks, as each already counts its partitions. */
export function diskCounters(only: string | null): Dict | false {
  const host = new HostFiles();
  const isCounted = (name = ''): boolean =>
    only ? name === only : host.exists(`/sys/block/${name.replaceAll('/', '!')}`);
  const rows = host.rows('/proc/diskstats').filter((row) => isCounted(row[2]));
  return totals(
    DISK_COLUMNS,
    rows.map((row) => row.slice(3)),
    Boolean(only),
  );
}
