import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { dumpJson } from '../../src/value/json.js';
import { traverse } from '../../src/value/lookup.js';
import type { Dict, Value } from '../../src/value/value.js';
import type { Case, CaseFile } from './case-files.js';
import type { CaseHost } from './case-host.js';
import { fleetStage, localStage, type Stage } from './case-stage.js';
import { OUR_TOOLS, saltTools } from './fleet.js';
import { toDict } from './values.js';

/** Declares a test for each case of the file, which runs it with our commands and compares the outcome with Salt's. */
export function replayCases(file: CaseFile) {
  forEachCase(file, OUR_TOOLS, async (stage, played, exact) => {
    const left = await stage.play(played, async ({ seen, stderr }, at) => {
      const step = played.steps[at];
      const recorded = traverse(exact, `steps:${at}:${step.differs ? 'differs:expect' : 'expect'}`);
      const wanted = step.live ? (await stage.run(step, saltTools(file.salt))).seen : recorded;
      // The later steps run even after a difference, as they may undo what the case did to the machine.
      expect.soft(asText(seen), `${step.run.join(' ')}\n${stderr}`).toBe(asText(wanted ?? 'not recorded yet'));
    });
    expect(left).toEqual({ tree: played.tree, pushed: played.pushed ?? {} });
  });
}

/** Declares a test for each case of the file, which runs it with Salt's commands and writes the outcome into the file. */
export function recordCases(file: CaseFile) {
  forEachCase(file, saltTools(file.salt), async (stage, played, exact) => {
    const { tree, pushed } = await stage.play(played, ({ seen, stderr }, at) => {
      const step = played.steps[at];
      expect(asText(seen), `Salt's own output lacks a word of: ${step.run.join(' ')}\n${stderr}`).not.toMatch(
        /"words_missing": \[\s*"/,
      );
      if (!step.live) (traverse(exact, `steps:${at}`) as Dict).set('expect', seen);
    });
    exact.set('tree', toDict(tree)).delete('pushed');
    if (Object.keys(pushed).length > 0) exact.set('pushed', toDict(pushed));
    writeFileSync(file.path, `${dumpJson(file.exact, { indent: 2, ensureAscii: false })}\n`);
  });
}

function asText(value: Value) {
  return dumpJson(value, { indent: 1 });
}

function forEachCase(file: CaseFile, tools: string, run: (stage: Stage, played: Case, exact: Dict) => Promise<void>) {
  describe(file.name, () => {
    let shared: Stage | undefined;
    let host: CaseHost | undefined;
    let umask = 0;
    beforeAll(async () => {
      umask = process.umask(0o022);
      // Importing these refuses any other kind of machine.
      if (file.mode === 'booted') await import('./booted-host.js');
      if (file.mode === 'host' || file.mode === 'booted')
        host = await (await import('./case-host.js')).prepareHost(file);
      if (file.mode === 'fleet') shared = await fleetStage(file, tools);
    });
    afterAll(async () => {
      process.umask(umask);
      await shared?.fleet.close();
      await host?.close();
    });
    for (const [at, played] of file.cases.entries()) {
      const exact = traverse(file.exact, `cases:${at}`) as Dict;
      test(played.name, () => {
        const stage = shared ?? localStage(file, at, tools);
        host?.begin(stage);
        return run(stage, played, exact);
      });
    }
  });
}
