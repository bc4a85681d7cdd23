import { expect, test } from 'vitest';
import { singleStates } from '../support/single-state.js';

test('a path outside /sys is refused, and so is a value that the kernel does not take', async () => {
  const { state, call, work } = await singleStates();
  await expect(call('sysfs.write', [`../${work}`, 1])).rejects.toThrow('is not in /sys');
  const refused = await state('sysfs.present', 'class/net/lo/mtu', { value: 'large' });
  expect(refused).toMatchObject({ result: false, comment: expect.stringContaining('did not take this value') });
  expect((await state('sysfs.present', 'class/net/lo/mtu', { value: '65536' })).changes).toEqual({});
});
