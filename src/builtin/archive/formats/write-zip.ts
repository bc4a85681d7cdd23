import { statSync, writeFileSync } from 'node:fs';
import { Zip, ZipDeflate, ZipPassThrough } from 'fflate';
import { replaceAtomic } from '../../../core/atomic-write.js';
import { CommandError } from '../../../core/errors.js';
import { chunksOf } from '../../../system/files/content.js';
import { defaultFileMode } from '../../../system/files/replace-file.js';

const UNIX = 3;
const [MOST_BYTES, MOST_ENTRIES] = [2 ** 31, 0xffff];
const EARLIEST_ZIP_TIME = '1980-01-02';

/** Writes files and folders, given by their names in the archive, with their modes. */
export async function writeZip(path: string, entries: ReadonlyMap<string, string>): Promise<void> {
  const size = [...entries.values()].reduce((sum, source) => sum + statSync(source).size, 0);
  if (size > MOST_BYTES || entries.size > MOST_ENTRIES) {
    throw new CommandError('This is over 2 GiB or 65,535 files, which needs ZIP64. Use archive.cmd_zip.');
  }
  const fill = async ({ fd }: { fd: number }): Promise<void> => {
    const failures: unknown[] = [];
    const zip = new Zip((error, chunk) => (error ? failures.push(error) : writeFileSync(fd, chunk)));
    for (const [name, source] of entries) {
      const stats = statSync(source);
      const entry = stats.isDirectory() ? new ZipPassThrough(name) : new ZipDeflate(name);
      const mtime = Math.max(stats.mtimeMs, Date.parse(EARLIEST_ZIP_TIME));
      zip.add(Object.assign(entry, { os: UNIX, attrs: stats.mode << 16, mtime }));
      for (const chunk of stats.isFile() ? chunksOf({ path: source }) : []) entry.push(chunk);
      entry.push(new Uint8Array(), true);
      if (failures.length > 0) throw failures[0];
    }
    zip.end();
  };
  await replaceAtomic(path, fill, { mode: defaultFileMode() });
}
