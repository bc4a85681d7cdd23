import { expect, test } from 'vitest';
import { compareApkVersions, comparePacmanVersions } from '../../../src/system/packages/versions.js';

test.each([
  ['pacman', comparePacmanVersions, '2.9-1 2.9-2 2.10b 2.10rc 2.10 2.10.a 2.10.1 2.10..1 1:0.1'],
  [
    'apk',
    compareApkVersions,
    '2.05 2.1 2.9 2.10_beta 2.10_rc2 2.10_rc10 2.10-r0 2.10-r11 2.10_git3 2.10_p1 2.10a 2.10.0',
  ],
])("%s's versions are in order", (_name, compare, text) => {
  const versions = text.split(' ');
  for (const [i, a] of versions.entries()) {
    expect(
      versions.map((b) => Math.sign(compare(a, b))),
      a,
    ).toEqual(versions.map((_, j) => Math.sign(i - j)));
  }
});

test('a version without a release stands for every release', () => {
  expect([comparePacmanVersions('1.2', '1.2-3'), compareApkVersions('1.2', '1.2-r3')]).toEqual([0, 0]);
});
