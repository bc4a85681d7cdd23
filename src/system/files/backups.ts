import { mkdirSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import type { Opts } from '../../config/opts.js';
import { localFields, SHORT_MONTHS, strftime } from '../../value/strftime.js';
import { namesIn } from './inspect.js';
import { accessOf, replaceFile } from './replace-file.js';

/** Copies a file, with its owner and mode. */
export async function copyWithAccess(path: string, copy: string): Promise<void> {
  await replaceFile(copy, { path }, accessOf(statSync(path)));
}

function backupFolder(opts: Opts, path: string): string {
  return join(opts.get('cachedir'), 'file_backup', dirname(resolve(path)));
}

/** Keeps a copy under the minion's cache, where and as Salt names it: `hosts_Mon_Jan_05_09:30:00_123456_2026`. */
export async function backUpToCache(opts: Opts, path: string): Promise<void> {
  const instant = performance.timeOrigin + performance.now();
  const now = localFields(new Date(instant), Math.floor((instant % 1000) * 1000));
  const folder = backupFolder(opts, path);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  await copyWithAccess(path, join(folder, basename(path) + strftime(now, '_%a_%b_%d_%H:%M:%S_%f_%Y')));
}

interface Backup {
  readonly location: string;
  /** The time is written as `Mon Jan 05 2026 09:30:00.123456`. */
  readonly time: string;
}

/** The copies of a file in the minion's cache, newest first. */
export function cachedBackups(opts: Opts, path: string): Backup[] {
  const folder = backupFolder(opts, path);
  const stamped = /^(.*)_(Sun|Mon|Tue|Wed|Thu|Fri|Sat)_(\w{3})_(\d\d)_([\d:]{8})_(\d{6})_(\d{4})$/s;
  return namesIn(folder)
    .flatMap((name) => {
      const [, original, day, month = '', date, time, microseconds, year] = stamped.exec(name) ?? [];
      if (original !== basename(path) || !SHORT_MONTHS.includes(month)) return [];
      return {
        location: join(folder, name),
        time: `${day} ${month} ${date} ${year} ${time}.${microseconds}`,
        order: [year, 100 + SHORT_MONTHS.indexOf(month), date, time, microseconds].join(),
      };
    })
    .sort((a, b) => (a.order < b.order ? 1 : -1));
}
