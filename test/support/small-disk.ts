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
    onTestFinished(() => void sh(`umount --lazy ${this.path}; rmdir ${this.path}`));
  }

  /** Takes all blocks but this many bytes. */
  fill(leaving = 0) {
    sh(`cat /dev/zero >>${this.filler} || true; truncate -s -${leaving} ${this.filler}`);
  }

  useUpInodes() {
    sh(`mkdir -p ${this.filler}; for n in $(seq 500); do : >${this.filler}/$n || true; done`);
  }

  /** As after an error of the disk, this works although files are open for writing. */
  remount(mode: 'ro' | 'rw') {
    sh(`mount -o remount,${mode} ${this.path}`);
  }

  restore() {
    this.remount('rw');
    sh(`rm -rf ${this.filler}`);
  }
}
