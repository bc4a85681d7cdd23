import { getHeapStatistics } from 'node:v8';
import { expect, test } from 'vitest';
import { IdleShrinker } from '../../src/core/idle-shrink.js';

test('the memory that work left behind is given back after it, even if it failed', async () => {
  const held = () => getHeapStatistics().total_physical_size;
  const shrinker = new IdleShrinker();
  // Otherwise the garbage of earlier tests would count as what the process needs.
  shrinker.afterStart();
  const garbage = [Array.from({ length: 1_000_000 }, (_, at) => ({ at }))];
  const peak = held();
  const work = Promise.reject(new Error(`failed with ${garbage.pop()?.length}`));
  await expect(shrinker.during(work)).rejects.toThrow('failed with 1000000');
  await expect.poll(held).toBeLessThan(peak - 30 * 1024 * 1024);
});
