import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import type { Opts } from '../../../config/opts.js';
import { CommandError } from '../../../core/errors.js';
import { Roots } from '../../../fileserver/roots.js';
import type { Context } from '../../../plugin/context.js';
import { Outcome } from '../../../plugin/function.js';
import { dict } from '../../../value/value.js';
import { checkConfig, mineFunctionsOf } from './config.js';
import { Findings, unjudged } from './findings.js';
import { checkOwnModules, declareOwnModules } from './own-modules.js';
import { loadSupport } from './support.js';
import { type Inspection, TreeCheck, type TreeFile } from './tree.js';

export interface CheckRequest {
  readonly states: readonly string[];
  readonly pillar: readonly string[];
  readonly salt_installed: boolean;
}

export async function checkInstallation(request: CheckRequest, ctx: Context): Promise<Outcome> {
  const findings = new Findings();
  const folder = dirname(ctx.opts.str('conf_file'));
  const master = await checkConfig('master', folder, findings);
  const hasMinion = ['minion', 'minion.d'].some((name) => existsSync(join(folder, name)));
  const minion = hasMinion ? await checkConfig('minion', folder, findings) : undefined;
  const servers = [master.opts, ...(minion?.opts.str('file_client') === 'local' ? [minion.opts] : [])];
  const support = await loadSupport();
  const read = new Set<string>();
  for (const served of servers) {
    const opts = withRoots(served, request);
    const inspection = { ctx: ctx.derive({ opts }), support, findings, saltInstalled: request.salt_installed };
    for (const { path } of await checkTrees(inspection)) read.add(path);
  }
  if (read.size === 0)
    await master.noteOption(unjudged('file', 'The state and pillar trees have no files.'), 'file_roots');
  for (const name of minion ? mineFunctionsOf(minion.opts) : []) {
    await minion?.noteOption(support.functions.judge(name), 'mine_functions');
  }
  const blockers = findings.list('blocker');
  const report = {
    files: read.size,
    blockers,
    warnings: findings.list('warning'),
    unjudged: findings.list('unjudged'),
  };
  return new Outcome(dict(report), Number(blockers.length > 0), 'migration');
}

function withRoots(opts: Opts, { states, pillar }: CheckRequest): Opts {
  const missing = [...states, ...pillar].find((folder) => !existsSync(folder));
  if (missing !== undefined) throw new CommandError(`There is no folder ${missing}.`);
  const roots = (folders: readonly string[]): ReturnType<typeof dict> | undefined =>
    folders.length > 0 ? dict({ base: folders.map((folder) => resolve(folder)) }) : undefined;
  return opts.with(dict({ file_roots: roots(states), pillar_roots: roots(pillar) }));
}

/** Gives the files that it looked at. */
async function checkTrees(inspection: Inspection): Promise<TreeFile[]> {
  const { opts, signal } = inspection.ctx;
  const [states, pillar] = [await environmentsOf(opts, 'file_roots'), await environmentsOf(opts, 'pillar_roots')];
  for (const files of states) declareOwnModules(files, inspection);
  const pillarPaths = new Set(pillar.flat().map(({ path }) => path));
  const checks = [
    // A pillar folder is often kept inside the state tree.
    ...states.map(
      (files) =>
        new TreeCheck(
          files.filter(({ path }) => !pillarPaths.has(path)),
          'states',
          inspection,
        ),
    ),
    ...pillar.map((files) => new TreeCheck(files, 'pillar', inspection)),
  ];
  for (const check of checks) {
    await setImmediate(undefined, { signal });
    check.run();
  }
  for (const files of states) checkOwnModules(files, inspection);
  return [...states, ...pillar].flat();
}

async function environmentsOf(opts: Opts, option: 'file_roots' | 'pillar_roots'): Promise<TreeFile[][]> {
  const roots = new Roots(opts, option);
  const environments: TreeFile[][] = [];
  for (const saltenv of roots.envs()) {
    const names = (await roots.listing(saltenv)).files.filter((name) => !/(?:^|\/)\.(?:git|hg|svn)\//.test(name));
    environments.push(
      names.flatMap((name) => {
        const found = roots.find(saltenv, name);
        return found ? [{ name, path: found.path, size: found.stats.size }] : [];
      }),
    );
  }
  return environments;
}
