import { onTestFinished } from 'vitest';
import { tempFolder } from './folders.js';
import { sh } from './throwaway-host.js';

/** Empty disks from /dev/loop0 on, for the current test of a booted host. `release` is a script that ends their use. */
export function loopDisks(count: number, release = ':') {
  const folder = tempFolder();
  onTestFinished(() => void sh(`${release}; losetup -D`));
  sh(`modprobe loop; cd ${folder}; for n in {0..${count - 1}}; do truncate -s 64M $n; losetup /dev/loop$n $n; done`);
}
