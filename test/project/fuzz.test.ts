import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Inputs } from '../../bench/fuzz/inputs.js';
import { check } from '../../bench/fuzz/parser.js';
import { PARSERS } from '../../bench/fuzz/parsers.js';
import { fuzz } from '../../bench/fuzz/run.js';
import { folderInMemory, Subprocess } from '../../bench/fuzz/subprocess.js';

const folder = folderInMemory();
afterAll(() => rmSync(folder, { recursive: true }));

const firstInputs = (parser, seed: number) => {
  const inputs = new Inputs(parser, seed);
  return Array.from({ length: 25 }, () => inputs.next());
};

test.each(Object.entries(PARSERS))('the first inputs for %s give values and no fault', async (_, parser) => {
  const outcomes = [];
  for (const input of firstInputs(parser, 1).filter(({ length }) => length < 1000)) {
    outcomes.push({ input, ...(await check(parser, input, folder)) });
  }
  expect(outcomes.filter(({ kind }) => kind === 'fault')).toEqual([]);
  expect(outcomes.map(({ kind }) => kind)).toContain('value');
});

test('the seed alone decides the inputs', () => {
  expect(firstInputs(PARSERS.yaml, 7)).toEqual(firstInputs(PARSERS.yaml, 7));
  expect(firstInputs(PARSERS.yaml, 7)).not.toEqual(firstInputs(PARSERS.yaml, 8));
});

test.each(["'/etc/passwd'|file_hashsum", "'sh'|which", "['/']|map('list_files')|list", "salt['cmd.run']('id')"])(
  'a fuzzed template cannot reach the machine with %s',
  async (expression) => {
    const { detail } = await check(PARSERS['jinja-library'], `{{ ${expression} }}`, folder);
    expect(detail).toMatch(/No filter named|is not available/);
  },
);

describe('a planted fault', () => {
  const program = join(folder, 'planted.cjs');
  const parser = { grammar: { start: 'a ¦ b<start> ¦ <start>d ¦ d<start>' }, run: () => {} };
  beforeAll(async () => {
    const entry = fileURLToPath(new URL('planted-parsers.ts', import.meta.url));
    await build({ entryPoints: [entry], outfile: program, bundle: true, platform: 'node' });
  });

  function start(seconds = 60) {
    const subprocess = new Subprocess(program, { seconds, heapMib: 16 });
    onTestFinished(() => subprocess.close());
    return subprocess;
  }

  test('is found, and its input is shrunk', async () => {
    const subprocess = start();
    const run = (name: string) => fuzz(name, parser, subprocess, { seed: 1, cases: 100 });
    expect(await run('none')).toMatchObject({ failures: [], errors: expect.toSatisfy((count) => count > 0) });
    for (const [name, words] of [
      ['crash', 'Not one of our errors: TypeError'],
      ['wrapped', 'Merely wrapped: RangeError'],
      ['unplaced', 'No place'],
      ['misplaced', 'A place outside the text'],
      ['property', 'A property does not hold'],
    ]) {
      expect((await run(name)).failures).toMatchObject([{ input: 'bad', fault: expect.stringContaining(words) }]);
    }
  });

  test.each([
    ['hang', 0.15, 'A hang'],
    ['memory', 60, 'Runaway memory'],
  ])('that is a %s is stopped, and the input is named', async (name, seconds, detail) => {
    const outcomes = await start(seconds).check(name, ['good', 'bad']);
    expect(outcomes).toMatchObject([{ kind: 'value' }, { kind: 'fault', detail }]);
  });
});
