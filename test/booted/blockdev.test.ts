import { expect, test } from 'vitest';
import { loopDisks } from '../support/loop-disks.js';
import { singleStates } from '../support/single-state.js';
import { sh } from '../support/throwaway-host.js';

test("a failure to format gives mkfs's reason, and leaves the old file system", async () => {
  const { state } = await singleStates();
  loopDisks(1);
  sh('mkfs.ext2 -q /dev/loop0');
  expect(await state('blockdev.formatted', '/dev/loop0', { fs_type: 'xfs' })).toEqual({
    result: false,
    comment: expect.stringMatching(/^Failed to format \/dev\/loop0: .*(existing filesystem|larger than)/),
    changes: {},
  });
  expect((await state('blockdev.formatted', '/dev/loop0', { fs_type: 'ext2' })).comment).toContain('already formatted');
});

test('a dry run of tuned predicts only a real change, and False makes a device writable', async () => {
  const { state } = await singleStates();
  loopDisks(1, 'blockdev --setrw /dev/loop0');
  sh('blockdev --setro /dev/loop0');
  expect((await state('blockdev.tuned', '/dev/loop0', { 'read-only': true, test: true })).result).toBe(true);
  const { changes } = await state('blockdev.tuned', '/dev/loop0', { 'read-only': false });
  expect(changes).toEqual({ 'read-only': 'Changed from True to False' });
});

test('fat and msdos are vfat, so the device is formatted only once', async () => {
  const { state } = await singleStates();
  loopDisks(1);
  const apply = (fs_type: string) => state('blockdev.formatted', '/dev/loop0', { fs_type });
  expect(await apply('fat')).toMatchObject({ result: true, changes: { new: 'vfat' } });
  const made = sh('blkid -p /dev/loop0');
  for (const type of ['fat', 'msdos'])
    expect(await apply(type)).toEqual({
      result: true,
      comment: `/dev/loop0 already formatted with ${type}`,
      changes: {},
    });
  expect(sh('blkid -p /dev/loop0')).toBe(made);
});

test.each([
  ['start', '0 8 error\n8 131064 linear /dev/loop0 8'],
  ['end', '0 130944 linear /dev/loop0 0\n130944 128 error'],
])('a device whose %s cannot be read is not taken for blank', async (_, table) => {
  const { state, call } = await singleStates();
  loopDisks(2, 'dmsetup remove --noudevsync faulty');
  sh(`modprobe dm-mod; echo '${table}' | dmsetup create --noudevsync faulty; dmsetup mknodes`);
  const device = '/dev/mapper/faulty';
  for (const [fun, name, kwargs] of [
    ['blockdev.formatted', device, {}],
    ['raid.present', '/dev/md0', { level: 1, devices: [device, '/dev/loop1'] }],
    ['lvm.pv_present', device, {}],
    ['lvm.vg_present', 'data', { devices: device, force: true }],
  ] as const)
    expect(await state(fun, name, kwargs), fun).toMatchObject({
      result: false,
      comment: expect.stringContaining('not taken for blank'),
    });
  for (const fun of ['disk.blkid', 'disk.fstype'])
    await expect(call(fun, [device])).rejects.toThrow('not taken for blank');
  await expect(call('raid.examine', ['/dev/nothing'])).rejects.toThrow('cannot open');
  sh('cmp -n 64M /dev/zero /dev/loop0; cmp -n 64M /dev/zero /dev/loop1');
});
