import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { SUBJECTS } from '../../src/migrate/subjects.js';
import { type Kind, modulesOf } from '../../src/plugin/catalog.js';
import { type Case, caseFiles } from '../support/case-files.js';

interface NotCompared {
  kind: Kind;
  names: string[];
  test: string;
  why: string;
}

const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');
const notCompared: NotCompared[] = JSON.parse(read('test/fixtures/not-compared.json'));

async function declared(kind: Kind) {
  const names = new Set<string>();
  for (const [module, { load }] of modulesOf(SUBJECTS, kind)) {
    for (const member of Object.keys(await load())) names.add(`${module}.${member}`);
  }
  return [...names].sort();
}

/** The names whose results a case compares with Salt's. */
function comparedIn({ states, pillar, files, steps }: Case): Record<Kind, string[]> {
  const comparing = steps.filter((step) => !step.words && (step.live || step.expect));
  const calls = comparing.map(({ run: [tool, ...words] }) => {
    const [fun] = words.filter((word) => /^\w+\.\w+(,\w+\.\w+)*$/.test(word));
    return { tool, funs: fun?.split(',') ?? [], wheel: words[words.indexOf('saltutil.wheel') + 1], words };
  });
  const runBy = (...tools: string[]) => calls.filter(({ tool }) => tools.includes(tool)).flatMap(({ funs }) => funs);
  const templates = comparing.length > 0 ? JSON.stringify([states, pillar, files]) : '';
  const recorded = JSON.stringify(comparing.map((step) => step.expect));
  return {
    functions: [
      ...runBy('salt', 'salt-call'),
      ...Array.from(templates.matchAll(/\bsalt(?:\['|\.)(\w+\.\w+)(?:'\])?\(/g), ([, name]) => name),
    ],
    states: Array.from(
      recorded.matchAll(/"key":"(\w+)_\|-.*?_\|-.*?_\|-(\w+)"/g),
      ([, module, fun]) => `${module}.${fun}`,
    ),
    runners: runBy('salt-run'),
    wheel: calls.filter(({ words }) => words.includes('saltutil.wheel')).map(({ wheel }) => wheel),
  };
}

const compared = caseFiles().flatMap(({ cases }) => cases.map(comparedIn));

describe.each(['functions', 'states', 'runners', 'wheel'] as const)('%s', (kind) => {
  const inCases = new Set(compared.flatMap((names) => names[kind]));
  const listed = notCompared.filter((entry) => entry.kind === kind);
  const excused = listed.flatMap(({ names }) => names);

  test('each has its result compared with Salt, or is listed with a test of its own', async () => {
    expect((await declared(kind)).filter((name) => !inCases.has(name) && !excused.includes(name))).toEqual([]);
  });

  test('each that is listed exists, is in no case, and is named by its test', async () => {
    const names = await declared(kind);
    expect(excused.filter((name) => !names.includes(name) || inCases.has(name))).toEqual([]);
    expect(listed.flatMap((entry) => entry.names.filter((name) => !read(entry.test).includes(name)))).toEqual([]);
    expect(listed.filter(({ why }) => !why)).toEqual([]);
  });
});
