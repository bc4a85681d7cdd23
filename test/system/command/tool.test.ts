import { expect, test } from 'vitest';
import { OUTPUT_LIMIT } from '../../../src/core/process.js';
import { tryTool } from '../../../src/system/command/tool.js';
import { masterless } from '../../support/masterless.js';

test("a program's output is whole, or is refused with the limit", async () => {
  const { ctx } = await masterless();
  const zeros = (count: number) => tryTool(ctx, ['head', '-c', String(count), '/dev/zero']);
  expect((await zeros(OUTPUT_LIMIT - 1)).bytes.length).toBe(OUTPUT_LIMIT - 1);
  await expect(zeros(OUTPUT_LIMIT + 1)).rejects.toThrow('The output of head reached the limit of 64 MiB');
});
