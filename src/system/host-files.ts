import { closeSync, existsSync, openSync, readdirSync, readSync } from 'node:fs';
import { join } from 'node:path';

/** A router's kernel tables can run to hundreds of megabytes; what we look for is at their start. */
const READ_LIMIT = 4 * 1024 * 1024;
const CHUNK = 8192;

/** The small files in /proc, /sys and /etc that describe a machine. One that is missing or forbidden reads as empty. */
export class HostFiles {
  constructor(private readonly root: string = '/') {}

  exists(path: string): boolean {
    return existsSync(join(this.root, path));
  }

  /** The text has no white space at either end. */
  text(path: string): string {
    return this.bytes(path).toString('utf8').trim();
  }

  lines(path: string): string[] {
    const text = this.text(path);
    return text === '' ? [] : text.split(/\r?\n/);
  }

  /** Each line split at white space. */
  rows(path: string): string[][] {
    return this.lines(path).map((line) => line.trim().split(/\s+/));
  }

  /** Each `key: value` line, in order and with repeats. */
  fields(path: string): [string, string][] {
    return this.lines(path).flatMap((line): [string, string][] => {
      const colon = line.indexOf(':');
      return colon < 0 ? [] : [[line.slice(0, colon).trim(), line.slice(colon + 1).trim()]];
    });
  }

  list(folder: string): string[] {
    try {
      return readdirSync(join(this.root, folder));
    } catch {
      return [];
    }
  }

  bytes(path: string): Buffer {
    const chunks: Buffer[] = [];
    let file: number | undefined;
    try {
      file = openSync(join(this.root, path), 'r');
      for (let total = 0; total < READ_LIMIT; ) {
        const chunk = Buffer.allocUnsafe(CHUNK);
        const size = readSync(file, chunk);
        if (size === 0) break;
        chunks.push(chunk.subarray(0, size));
        total += size;
      }
      return Buffer.concat(chunks);
    } catch {
      return Buffer.alloc(0);
    } finally {
      if (file !== undefined) closeSync(file);
    }
  }
}
