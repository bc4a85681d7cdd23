import { join } from 'node:path';
import { loadConfig } from '../../src/config/load.js';
import { silentLogger } from '../../src/core/logger.js';
import { localContext } from '../../src/runtime/local.js';
import { applyPlugins } from '../../src/tree/config-plugins.js';
import { Fleet } from './fleet.js';
import { type Tree, writeTree } from './folders.js';
import { toDict, toPlain, toValue } from './values.js';

interface Setup {
  /** In both trees, `@WORK@` stands for the work folder. */
  states?: Tree;
  pillar?: Tree;
  /** What the work folder holds at first. */
  files?: Tree;
  grains?: object;
  config?: object;
  command?: 'salt-call';
}

/** A masterless minion called web1, in this process, that lasts for the current test. */
export async function masterless({
  states = {},
  pillar = {},
  files = {},
  grains = {},
  config = {},
  command,
}: Setup = {}) {
  const fleet = Fleet.forTest();
  const work = join(fleet.dir, 'work');
  const placed = (tree: Tree) =>
    Object.fromEntries(
      Object.entries(tree).map(([name, text]) => [
        name,
        typeof text === 'string' ? text.replaceAll('@WORK@', work) : text,
      ]),
    );
  writeTree(fleet.states, placed(states));
  writeTree(fleet.pillar, placed(pillar));
  writeTree(work, files);
  const node = fleet.masterless('web1', { grains, ...config });
  const { opts } = await loadConfig('minion', node.configDir, undefined, { applyPlugins });
  const warnings: string[] = [];
  const log = { ...silentLogger, warn: (message: string) => void warnings.push(message) };
  const ctx = await localContext({ opts, command, log, signal: new AbortController().signal });
  /** Calls a function with plain data, and gives plain data. */
  const call = async (fun: string, args: unknown[] = [], kwargs: object = {}) =>
    toPlain(await ctx.call(fun, args.map(toValue), toDict(kwargs)));
  return { ctx, call, work, warnings, fleet, node };
}
