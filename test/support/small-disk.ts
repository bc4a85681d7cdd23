import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { sh } from './throwaway-host.js';

/** A file system that a test can fill. It lasts as long as the test. */
export class SmallDisk {
  readonly path = mkdtempSync('/srv/small-disk-');
  readonly filler = join(this.path, 'filler');

  constructor() {
    sh(`mount -t tmpfs -o size=8m,nr_inodes=500,mode=755 small ${this.path}`);
    onTestFinished(() => void sh(`while umount --lazy ${this.path}; do :; done`));
  }

  /** Takes all blocks but this many bytes. */
  fill(leaving = 0) {
    sh(`cat /dev/zero >>${this.filler} || true; truncate -s -${leaving} ${this.filler}`);
  }

  useUpInodes() {
    sh(`mkdir -p ${this.filler}; for n in $(seq 500); do : >${this.filler}/$n || true; done`);
  }

  /** The kernel refuses to remount a disk that has files open for writing, so a read-only view is laid over it. */
  makeReadOnly() {
    sh(`mount --bind -o ro ${this.path} ${this.path}`);
  }

  restore() {
    sh(`test -w ${this.path} || umount --lazy ${this.path}; rm -rf ${this.filler}`);
  }
}
