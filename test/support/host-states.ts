import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { Fleet, OUR_TOOLS, saltTools } from './fleet.js';
import { type Tree, writeTree } from './folders.js';

interface StateResult {
  result: boolean | null;
  comment: string;
  changes: Record<string, unknown>;
  warnings?: string[];
}

/** With RECORD_SALT set to a series such as 3008, and `--update`, real Salt runs and its answers become the fixtures. */
const hostTools = process.env.RECORD_SALT ? saltTools(process.env.RECORD_SALT) : OUR_TOOLS;

/** `salt-call --local` on the throwaway host, for the current test. `under` is a command to run it with. */
export function hostMinion({ config = {}, files = {} as Tree, under = '' } = {}) {
  const fleet = Fleet.forTest({ states: files });
  const tools = join(fleet.dir, 'bin');
  writeTree(tools, { 'salt-call': `#!/bin/sh\nexec ${under} ${hostTools}/salt-call "$@"\n` });
  chmodSync(join(tools, 'salt-call'), 0o755);
  const node = fleet.masterless('web1', config, { tools });
  const call = async (...args: string[]) => (await node.json('salt-call', ...args)).local;

  /** Each state's result by its ID, in the order in which they ran. */
  async function apply(sls: string, ...args: string[]): Promise<Record<string, StateResult>> {
    writeTree(fleet.states, { 'under-test.sls': sls });
    const run = await call('state.apply', 'under-test', ...args);
    if (Array.isArray(run) || typeof run === 'string') throw new Error(String(run));
    const states = Object.values<StateResult & { __id__: string; __run_num__: number }>(run);
    return Object.fromEntries(
      states
        .sort((a, b) => a.__run_num__ - b.__run_num__)
        .map(({ __id__, result, comment, changes }) => [__id__, { result, comment, changes }]),
    );
  }

  /**
   * Applies each SLS as a dry run and then for real, and compares the results with Salt's.
   * Where our dry run differs on purpose, the state's ID ends in `-applied`.
   */
  async function expectAsSalt(fixture: string, ...rounds: string[]) {
    const lines: string[] = [];
    for (const sls of rounds) {
      for (const mode of ['test=True', 'test=False']) {
        const compared = ([id]: [string, unknown]) => mode === 'test=False' || !id.endsWith('-applied');
        const results = Object.entries(await apply(sls, mode)).filter(compared);
        lines.push(...results.map(([id, result]) => `${id} ${mode} ${JSON.stringify(result, withSortedKeys)}\n`));
      }
    }
    await expect(lines.join('')).toMatchFileSnapshot(`../fixtures/packages/${fixture}.txt`);
  }
  return { call, apply, expectAsSalt };
}

function withSortedKeys(_key: string, value: unknown) {
  const isMapping = typeof value === 'object' && value !== null && !Array.isArray(value);
  return isMapping ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
}
