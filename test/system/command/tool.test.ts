import { expect, test } from 'vitest';
import { OUTPUT_LIMIT } from '../../../src/core/process.js';
import { safe, tryTool } from '../../../src/system/command/tool.js';
import { masterless } from '../../support/masterless.js';

test("a program's output is whole, or is refused with the limit", async () => {
  const { ctx } = await masterless();
  const zeros = (count: number) => tryTool(ctx, ['head', '-c', String(count), '/dev/zero']);
  expect((await zeros(OUTPUT_LIMIT - 1)).bytes.length).toBe(OUTPUT_LIMIT - 1);
  await expect(zeros(OUTPUT_LIMIT + 1)).rejects.toThrow('The output of head reached the limit of 64 MiB');
});

test.each([
  'https://s3cret@gems.test/me/',
  'git+HTTPS://s3cret@git.test/a.git',
  'a@http://s3cret@b',
  'ftp://me:s3cret@b',
])('the location %s is refused without being quoted', (url) => {
  expect(() => safe.location('').coerce(url)).toThrow(/^(?!.*s3cret).*has no password or token$/);
});

test.each(['git+ssh://git@git.test/a.git', 'https://npm.test/@scope/a', '@scope/a@1.2'])(
  'the location %s is taken',
  (url) => {
    expect(safe.location('').coerce(url)).toBe(url);
  },
);
