import { expect, test } from 'vitest';
import { loopDisks } from '../support/loop-disks.js';
import { singleStates } from '../support/single-state.js';
import { sh } from '../support/throwaway-host.js';

async function withGroup(devices: string) {
  loopDisks(2, 'vgremove -qq --yes data');
  sh(`modprobe -a dm-mod dm-snapshot dm-thin-pool; vgcreate data ${devices}`);
  return singleStates();
}

test('a dry run adds no device to a group', async () => {
  const { state } = await withGroup('/dev/loop0');
  sh('pvcreate /dev/loop1');
  const predicted = await state('lvm.vg_present', 'data', { devices: '/dev/loop1', test: true });
  expect(predicted).toMatchObject({ result: null, changes: { '/dev/loop1': 'added to data' } });
  expect(sh('vgs --noheadings -o pv_count data')).toBe('1');
});

test('each kind of volume is made once, whatever LVM has rounded its size to', async () => {
  const { state } = await withGroup('/dev/loop0 /dev/loop1');
  for (const [name, kwargs] of [
    ['striped', { size: '9.5M', stripes: 2 }],
    ['striped', { size: '4M', snapshot: 'copy' }],
    ['pool', { size: '8M', thinpool: true }],
    ['thin', { size: '1G', thinvolume: true, vgname: 'data/pool' }],
  ] as const) {
    const apply = () => state('lvm.lv_present', name, { vgname: 'data', ...kwargs });
    expect((await apply()).comment).toMatch(/^Created Logical Volume/);
    expect((await apply()).comment).toMatch(/already present$/);
  }
  const sizes = sh('lvs --noheadings -o lv_name,lv_size data').split(/\s+/);
  expect(sizes).toEqual(['copy', '4.00m', 'pool', '8.00m', 'striped', '16.00m', 'thin', '1.00g']);
});

test("a volume grows with its file system, and a failure gives LVM's reason", async () => {
  const { state } = await withGroup('/dev/loop0');
  sh('lvcreate -n logs -L 8M data; mkfs.ext2 -q -b 1024 /dev/data/logs');
  expect((await state('lvm.lv_present', 'logs', { vgname: 'data', size: '16M', resizefs: true })).result).toBe(true);
  expect(sh('dumpe2fs -h /dev/data/logs')).toMatch(/^Block count: +16384$/m);
  const tooLarge = await state('lvm.lv_present', 'logs', { vgname: 'data', size: '1T' });
  expect(tooLarge).toMatchObject({ result: false, comment: expect.stringContaining('Insufficient free space') });
  expect((await state('lvm.lv_absent', '/', { vgname: 'data' })).comment).toContain('name of a logical volume');
});

test('nothing shrinks without force, and force unmounts nothing', async () => {
  const { call, state, work } = await withGroup('/dev/loop0');
  const lvpath = '/dev/data/logs';
  sh(`lvcreate -n logs -L 16M data; mkfs.ext2 -q ${lvpath}`);
  await expect(call('lvm.lvresize', ['8M', lvpath], { resizefs: true })).rejects.toThrow('not larger');
  sh(`lvchange -an ${lvpath}`);
  await expect(call('lvm.lvresize', ['8M', lvpath])).rejects.toThrow('not larger');
  sh(`lvchange -ay ${lvpath}; mkdir -p ${work}; mount ${lvpath} ${work}`);
  const shrunk = await state('lvm.lv_present', 'logs', { vgname: 'data', size: '8M', resizefs: true, force: true });
  sh(`umount ${work}`);
  expect(shrunk.result).toBe(false);
  expect(sh('lvs --noheadings -o lv_size data')).toBe('16.00m');
});
