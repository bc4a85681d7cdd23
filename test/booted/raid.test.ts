import { expect, test } from 'vitest';
import { loopDisks } from '../support/loop-disks.js';
import { singleStates } from '../support/single-state.js';
import { sh } from '../support/throwaway-host.js';

const CONFIG = '/etc/mdadm/mdadm.conf';

test('a named array is made once, assembled by the same state, and leaves the rest of mdadm.conf alone', async () => {
  const { state, call } = await singleStates();
  // Without udev a stopped array stays among the machine's disks until its module goes.
  loopDisks(3, "mdadm --stop --scan; timeout 60 sh -c 'until modprobe -r raid0 raid1 md-mod; do sleep 0.2; done'");
  const others = 'MAILADDR root\nARRAY /dev/md9\n  UUID=1:2:3:4';
  sh(`modprobe -a md-mod raid0; echo '${others}' >${CONFIG}`);
  const apply = () =>
    state('raid.present', '/dev/md/data', { level: 0, devices: ['/dev/loop0', '/dev/loop1'], chunk: 64 });
  expect((await apply()).comment).toBe('Raid /dev/md/data created.');
  expect((await apply()).comment).toBe('Raid /dev/md/data already present.');
  expect(await call('raid.stop')).toBe(true);
  expect((await apply()).comment).toBe('Raid /dev/md/data assembled.');
  expect(sh(`grep -c /dev/md/data ${CONFIG}`)).toBe('1');
  const saved = sh(`cat ${CONFIG}`);
  const renamed = saved.replace('ARRAY /dev/md/data', 'ARRAY /dev/md5');
  sh(`echo '${renamed}' >${CONFIG}`);
  await call('raid.save_config');
  expect(sh(`cat ${CONFIG}`)).toBe(renamed);
  sh(`echo '${saved}' >${CONFIG}`);
  expect((await state('raid.absent', '/dev/md/data')).result).toBe(true);
  expect(sh(`cat ${CONFIG}`)).toBe(others);
});

test('an inactive array is not present, and can be stopped and assembled, or destroyed', async () => {
  const { state } = await singleStates();
  loopDisks(2, "mdadm --stop --scan; timeout 60 sh -c 'until modprobe -r raid0 raid1 md-mod; do sleep 0.2; done'");
  const halfAssemble = 'mdadm --stop /dev/md0; mdadm --incremental /dev/loop0 || true; grep inactive /proc/mdstat';
  sh(`modprobe -a md-mod raid0; mdadm --create /dev/md0 --run -l 0 -n 2 /dev/loop0 /dev/loop1; ${halfAssemble}`);
  const apply = () => state('raid.present', '/dev/md0', { level: 0, devices: ['/dev/loop0', '/dev/loop1'] });
  expect(await apply()).toMatchObject({ result: false, comment: expect.stringContaining('is inactive') });
  sh('mdadm --stop /dev/md0');
  expect((await apply()).comment).toBe('Raid /dev/md0 assembled.');
  sh(halfAssemble);
  expect(await state('raid.absent', '/dev/md0')).toMatchObject({ result: true, changes: { destroyed: '/dev/md0' } });
});
