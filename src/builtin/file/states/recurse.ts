import type { Awaitable } from '../../../core/awaitable.js';
import { isExplained, messageOf } from '../../../core/errors.js';
import { bind } from '../../../plugin/bind.js';
import type { Context } from '../../../plugin/context.js';
import { type Args, type Params, p } from '../../../plugin/params.js';
import {
  defineState,
  failed,
  impossible,
  type Plan,
  pending,
  type Report,
  type StateSite,
  type StateSpec,
} from '../../../plugin/state.js';
import { fileParam } from '../../../system/files/arguments.js';
import { isDirectory, lstatOf, statOf } from '../../../system/files/inspect.js';
import { requireAbsolute } from '../../../system/files/paths.js';
import { makeFolders, Permissions } from '../../../system/files/permissions.js';
import { templateVariableParams } from '../../../system/files/templates.js';
import { removeTree } from '../../../system/files/trees.js';
import { Dict, dict } from '../../../value/value.js';
import { CLEAN_DOC, findUnmanaged, outermost } from './clean.js';
import { directoryParams, planDirectory } from './directory.js';
import { planSymlink, symlinkParams } from './links.js';
import { managedParams, planManaged } from './managed.js';
import { listServedTree, type ServedTree, treeParams } from './served-tree.js';
import { olderOwnerParam, ownerParams, warnOfUnused, windowsParams } from './shared-params.js';

const recurseParams = {
  ...treeParams,
  clean: p.bool(CLEAN_DOC).default(false),
  ...ownerParams,
  dir_mode: fileParam.mode('The mode of the folders'),
  file_mode: fileParam.modeOrKeep("The mode of the files, or 'keep' for each source's own"),
  sym_mode: fileParam.mode('The mode of the folders that are made for links'),
  force_symlinks: p.bool("Remove whatever is in a link's place").default(false),
  template: managedParams.template,
  ...templateVariableParams,
  replace: managedParams.replace,
  backup: managedParams.backup,
  keep_source: managedParams.keep_source,
  makedirs: p.bool('Makes no difference: missing parent folders are always created').default(true),
  ...olderOwnerParam,
  ...windowsParams,
  kwargs: p.extra('Further arguments of file.managed, such as show_changes, and variables for the templates'),
};

type RecurseArgs = Args<typeof recurseParams>;

/** One folder, file or link of the tree. */
interface Step {
  readonly path: string;
  readonly plan: () => Awaitable<Plan>;
}

export const recurse: StateSpec = defineState({
  summary: 'Keep a copy of a salt:// folder.',
  params: recurseParams,
  async plan(a, ctx, site) {
    if (a.kwargs.has('mode'))
      return impossible("'mode' is not allowed in 'file.recurse'. Please use 'file_mode' and 'dir_mode'.");
    requireAbsolute(a.name);
    const tree = await listServedTree(ctx, a, site.saltenv);
    if (statOf(a.name) && !isDirectory(a.name)) return impossible(`The path ${a.name} exists and is not a directory`);
    const steps = stepsFor(a, tree, ctx, site);
    const unmanaged = async (): Promise<string[]> =>
      a.clean
        ? outermost(await findUnmanaged(ctx, site, a.name, { managed: tree.paths(), exclude: a.exclude_pat }))
        : [];
    // Each step is planned just before it runs, so that it sees the earlier ones and only one file is in memory.
    return {
      predicted: { result: null, comment: `The directory ${a.name} would be checked`, changes: new Dict() },
      async predict() {
        const results = await runSteps(steps, ctx, ({ predicted }) => predicted);
        const removed = await unmanaged();
        if (removed.length > 0)
          results.add('removed', { result: null, comment: removed.join('\n'), changes: new Dict() });
        return results.report(a.name);
      },
      async apply() {
        makeFolders(a.name, await Permissions.of(a.user ?? a.owner, a.group, a.dir_mode));
        const results = await runSteps(steps, ctx, (plan) => plan.apply());
        const removed = await unmanaged();
        for (const path of removed) removeTree(path);
        if (removed.length > 0) results.changes.set('removed', removed);
        return results.report(a.name);
      },
    };
  },
});

function stepsFor(a: RecurseArgs, tree: ServedTree, ctx: Context, site: StateSite): Step[] {
  const owner = { user: a.user ?? a.owner, group: a.group, makedirs: true };
  const defaultsOf = <P extends Params>(params: P, kwargs: Dict): Args<P> => bind(params, { args: [], kwargs }, site);
  const folder = { ...defaultsOf(directoryParams, dict({ name: a.name })), ...owner, dir_mode: a.dir_mode };
  const link = { ...defaultsOf(symlinkParams, dict({ name: a.name, target: '' })), ...owner, mode: a.sym_mode };
  const { template, context, defaults, replace, backup, keep_source, dir_mode, file_mode: mode } = a;
  const passed = { template, context, defaults, replace, backup, keep_source, dir_mode, mode };
  const file = { ...defaultsOf(managedParams, dict({ name: a.name }).update(a.kwargs)), ...owner, ...passed };
  if (template === null) warnOfUnused(file.kwargs, recurseParams, site);
  const folderPlan = (name: string): Awaitable<Plan> => {
    const plan = (): Promise<Plan> => planDirectory({ ...folder, name }, ctx, site);
    const isObstructed = a.clean && lstatOf(name) && !isDirectory(name);
    return isObstructed ? planReplacement(name, `${name} with a directory`, plan) : plan();
  };
  const filePlan = (name: string, source: string): Awaitable<Plan> => {
    const plan = (): Promise<Plan> => planManaged({ ...file, name, source }, ctx, site);
    const isObstructed = a.clean && replace && isDirectory(name);
    return isObstructed ? planReplacement(name, `directory ${name} with a file`, plan) : plan();
  };
  const linkPlan = (name: string, target: string): Promise<Plan> =>
    planSymlink({ ...link, name, target, force: a.force_symlinks }, ctx);
  return [
    ...[...tree.folders].sort().map((path) => ({ path, plan: () => folderPlan(path) })),
    ...Array.from(tree.files, ([path, source]) => ({ path, plan: () => filePlan(path, source) })),
    ...Array.from(tree.links, ([path, target]) => ({ path, plan: () => linkPlan(path, target) })),
  ];
}

function planReplacement(path: string, what: string, plan: Step['plan']): Plan {
  return pending(`Replacing ${what}`, new Dict(), async () => {
    removeTree(path);
    return (await plan()).apply();
  });
}

/** The results of a tree's steps, as one state's. */
class StepResults {
  readonly changes = new Dict();
  readonly #notes: string[] = [];
  #result: boolean | null = true;

  add(path: string, { result, comment, changes }: Report): void {
    if (result === false || this.#result === true) this.#result = result;
    if (result !== true && comment !== '') this.#notes.push(`#### ${path} ####\n${comment}`);
    if (changes.size > 0) this.changes.set(path, changes);
  }

  report(name: string): Report {
    const quiet =
      this.changes.size > 0 ? `Recursively updated ${name}` : `The directory ${name} is in the correct state`;
    return { result: this.#result, changes: this.changes, comment: this.#notes.join('\n\n').trim() || quiet };
  }
}

async function runSteps(
  steps: readonly Step[],
  ctx: Context,
  settle: (plan: Plan) => Awaitable<Report>,
): Promise<StepResults> {
  const results = new StepResults();
  for (const { path, plan } of steps) {
    ctx.signal.throwIfAborted();
    try {
      results.add(path, await settle(await plan()));
    } catch (error) {
      if (!isExplained(error)) throw error;
      results.add(path, failed(messageOf(error)));
    }
  }
  return results;
}
