import { expect, test } from 'vitest';
import { claimRunMark } from '../../../src/tree/state/run-mark.js';
import { tempFolder } from '../../support/folders.js';

test("of runs that start together one gets the mark, and another minion's run gets its own", async () => {
  const [folder, other] = [tempFolder(), tempFolder()];
  const claims = await Promise.all([folder, folder, folder, other].map(claimRunMark));
  const won = claims.filter((claim) => 'release' in claim);
  expect(won).toHaveLength(2);
  expect(won).toContain(claims[3]);
  expect(claims.filter((claim) => 'holder' in claim)).toEqual([{ holder: process.pid }, { holder: process.pid }]);
  for (const { release } of won) release();
  const next = await claimRunMark(folder);
  expect(next).toHaveProperty('release');
  if ('release' in next) next.release();
});
