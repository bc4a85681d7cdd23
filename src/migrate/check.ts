import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import type { Role } from '../config/options/option.js';
import type { Opts } from '../config/opts.js';
import { CommandError, isExplained } from '../core/errors.js';
import { withTemporaryFolder } from '../core/temporary-folder.js';
import { type Context, Memo } from '../plugin/context.js';
import { Outcome } from '../plugin/function.js';
import { namedProviders } from '../plugin/providers.js';
import { str } from '../value/repr.js';
import { type Dict, dict } from '../value/value.js';
import { checkConfigured } from './automation.js';
import { type CheckedConfig, checkConfig, checkDataPlugins } from './config.js';
import { findFallbacks } from './fallback.js';
import { Families } from './families.js';
import { type MigrationFinding, MigrationFindings, unjudged } from './findings.js';
import { checkOwnModules, declareOwnModules } from './own-modules.js';
import { Plugins } from './plugins.js';
import { DeclaredStates } from './requisites.js';
import { cachedGrains } from './salt-cache.js';
import { checkRosters } from './salt-itself.js';
import { syncedModules, TreeSources } from './sources.js';
import { loadSupport } from './support.js';
import { type Inspection, TreeCheck } from './tree.js';
import type { TreeFile } from './tree-file.js';

export interface CheckRequest {
  readonly states: readonly string[];
  readonly pillar: readonly string[];
  readonly saltenvs: readonly string[];
  readonly salt_installed: boolean | null;
  readonly only?: Role;
}

export async function checkInstallation(request: CheckRequest, ctx: Context): Promise<Outcome> {
  const findings = new MigrationFindings();
  const files = await inspect(request, ctx, findings);
  const blockers = findings.list('blocker');
  const report = { files, blockers, warnings: findings.list('warning'), unjudged: findings.list('unjudged') };
  return new Outcome(dict(report), Number(blockers.length > 0), 'migration');
}

/** Returns the blockers in what one daemon on this machine reads and runs itself. */
export async function blockersOf(role: Role, ctx: Context): Promise<Dict[]> {
  const findings = new MigrationFindings();
  await inspect({ states: [], pillar: [], saltenvs: [], salt_installed: null, only: role }, ctx, findings);
  return findings.list('blocker');
}

/** The result is the number of files that were read. */
async function inspect(request: CheckRequest, ctx: Context, findings: MigrationFindings): Promise<number> {
  const { only } = request;
  const folder = dirname(ctx.opts.get('conf_file'));
  const master = await checkConfig('master', folder, only === 'minion' ? new MigrationFindings() : findings);
  const hasMinion = only ? only === 'minion' : ['minion', 'minion.d'].some((name) => existsSync(join(folder, name)));
  const minion = hasMinion ? await checkConfig('minion', folder, findings) : undefined;
  const masters = only === 'minion' ? [] : [master];
  const servers = [...masters, ...(minion?.opts.get('file_client') === 'local' ? [minion] : [])];
  const fallbacks = await findFallbacks(master.opts, minion?.opts ?? master.opts, request.salt_installed, ctx);
  const support = await loadSupport(fallbacks, {
    master: new Plugins(ctx.derive({ opts: master.opts, memo: new Memo() }), fallbacks.runners.salt),
    minion: new Plugins(ctx.derive({ opts: (minion ?? master).opts, memo: new Memo() }), fallbacks.modules.salt),
  });
  const providers = namedProviders(...(minion ? [minion.opts.get('providers')] : []));
  for (const [module, name] of providers) support.functions.addProvider(module, name);
  const [read, names] = [new Set<string>(), new Set<string>()];
  const [declared, families] = [new DeclaredStates(), new Families()];
  await learnFromCache(master, families, declared);
  if (minion && !providers.has('pkg')) {
    const family = str(minion.opts.get('grains').get('os_family') ?? ctx.grains.get('os_family') ?? null);
    const note = (finding: MigrationFinding | undefined): Promise<void> => minion.noteOption(finding, 'grains');
    families.add(family, { reason: 'This minion is of that family.', isCertain: true, note });
  }
  // Copies of git remotes go here, and not to the cache that Salt still uses.
  await withTemporaryFolder('check', async (cachedir) => {
    for (const served of servers) {
      const host = ctx.derive({ opts: withRoots(served.opts, request).with(dict({ cachedir })) });
      const inspection = { ctx: host, support, findings, declared, families, saltInstalled: fallbacks.modules.isThere };
      const sources = new TreeSources(host, served.noteOption);
      for (const { shown, name } of await checkTrees(sources, request, inspection)) {
        read.add(shown);
        names.add(name);
      }
    }
  });
  if (minion && servers.length === 0) {
    const inspection = { ctx, support, findings, declared, families, saltInstalled: fallbacks.modules.isThere };
    const synced = syncedModules(minion.opts);
    declareOwnModules(synced, inspection);
    checkOwnModules(synced, inspection);
  }
  if (only !== 'master') {
    declared.check(names);
    await families.check(support.functions, declared);
  }
  // Salt's own salt-ssh stays in place when a daemon is switched.
  if (!only) checkRosters(master.opts, findings);
  if (read.size === 0)
    await master.noteOption(unjudged('file', 'The state and pillar trees have no files.'), 'file_roots');
  for (const config of minion ? [...masters, minion] : masters) {
    await checkConfigured(config, support);
    await checkDataPlugins(config, support);
  }
  for (const plugins of Object.values(support.plugins)) await plugins.settle();
  for (const [module, name] of providers)
    await minion?.noteOption(support.functions.judgeProvider(module, name), 'providers');
  return read.size;
}

async function learnFromCache(
  { opts, noteOption }: CheckedConfig,
  families: Families,
  declared: DeclaredStates,
): Promise<void> {
  const note = (finding: MigrationFinding | undefined): Promise<void> => noteOption(finding, 'cachedir');
  try {
    for (const [id, grains] of cachedGrains(opts.get('cachedir'))) {
      const [family, version] = [grains.get('os_family'), grains.get('saltversion')];
      if (family) families.add(str(family), { reason: `The minion '${id}' is of that family.`, isCertain: true, note });
      if (version) declared.hasOlderMinions ||= Number.parseInt(str(version), 10) < 3008;
    }
  } catch (error) {
    if (!isExplained(error)) throw error;
    await note(unjudged('file', `The grains that Salt has cached were not read. ${error.message}`));
  }
}

function withRoots(opts: Opts, { states, pillar }: CheckRequest): Opts {
  const missing = [...states, ...pillar].find((folder) => !existsSync(folder));
  if (missing !== undefined) throw new CommandError(`There is no folder ${missing}.`);
  const roots = (folders: readonly string[]): Dict | undefined =>
    folders.length > 0 ? dict({ base: folders.map((folder) => resolve(folder)) }) : undefined;
  const fileserver_backend = states.length > 0 ? ['roots'] : undefined;
  return opts.with(dict({ fileserver_backend, file_roots: roots(states), pillar_roots: roots(pillar) }));
}

/** The result is the files that were looked at. */
async function checkTrees(sources: TreeSources, request: CheckRequest, inspection: Inspection): Promise<TreeFile[]> {
  const { signal } = inspection.ctx;
  const [served, pillar] = [await sources.states(request.saltenvs), await sources.pillar(request.pillar.length === 0)];
  const servedPaths = new Set(served.flat().map(({ path }) => path));
  const all = [...served, sources.reactors().filter(({ path }) => !servedPaths.has(path))];
  for (const files of all) declareOwnModules(files, inspection);
  const states = request.only === 'master' ? all.map((files) => sources.runByMaster(files)) : all;
  const pillarPaths = new Set(pillar.flat().map(({ shown }) => shown));
  // A pillar folder is often kept inside the state tree.
  const withoutPillar = states.map((files) => files.filter(({ shown }) => !pillarPaths.has(shown)));
  const checks = [
    ...withoutPillar.map((files) => new TreeCheck(files, 'states', inspection)),
    ...pillar.map((files) => new TreeCheck(files, 'pillar', inspection)),
  ];
  for (const check of checks) {
    await setImmediate(undefined, { signal });
    check.run();
  }
  for (const files of states) checkOwnModules(files, inspection);
  return [...states, ...pillar].flat();
}
