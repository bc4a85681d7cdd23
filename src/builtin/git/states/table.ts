import { resolve } from 'node:path';
import { p } from '../../../plugin/params.js';
import { defineState, impossible, pending, type StateTable, settled, succeeded } from '../../../plugin/state.js';
import { flag, option, safe } from '../../../system/command/tool.js';
import { fileParam } from '../../../system/files/arguments.js';
import { isDirectory, isLink, namesIn } from '../../../system/files/inspect.js';
import { removeTree } from '../../../system/files/trees.js';
import { equal } from '../../../value/compare.js';
import { repr } from '../../../value/repr.js';
import { Dict, dict } from '../../../value/value.js';
import { GitConfig, gitConfigParams, wantedValues } from '../repository/config.js';
import { accessParams, cwd, Git, initOptions, initParams, shownUrl, url } from '../repository/repository.js';
import { detached } from './detached.js';
import { latest } from './latest.js';
import { emptyFolder, isRepository, onceGitCanRun, sentences } from './progress.js';

const { user, password, output_encoding } = accessParams;
const scope = { repo: cwd.optional(), global: gitConfigParams.global, user, password, output_encoding };

const cloned = defineState({
  summary: 'Make sure that a repository has been cloned, without ever updating it.',
  params: { name: url, target: cwd, branch: safe.operand('The branch to be on').optional(), ...accessParams },
  plan: (a, ctx, { saltenv }) => {
    const open = (): Promise<Git> => Git.in(ctx, a.target, { ...a, url: a.name, saltenv });
    const where = `cloned to ${a.target}${a.branch ? ` with branch '${a.branch}'` : ''}`;
    const [shown, { branch }] = [shownUrl(a.name), a];
    const isNew = dict({ new: `${shown} => ${a.target}` });
    if (namesIn(a.target).length === 0) {
      return pending(`${shown} would be ${where}`, isNew, async () => {
        await (await open()).clone(option('--branch', branch));
        return succeeded(`${shown} ${where}`, isNew);
      });
    }
    if (!isRepository(a.target, false))
      return impossible(`Target '${a.target}' exists, is non-empty and is not a git repository`);
    const exists = `Repository already exists at ${a.target}`;
    if (branch === null) return settled(exists);
    const predicted = `Branch would be changed to '${branch}'`;
    return onceGitCanRun(ctx, a.user, [predicted, dict()], async () => {
      const git = await open();
      const old = await git.branch();
      // A clone of a tag is on no branch.
      const isAtTag = old === undefined && (await git.commitOf(`refs/tags/${branch}`)) === (await git.commitOf('HEAD'));
      if (old === branch || isAtTag) return settled(`${exists} and is checked out to branch '${branch}'`);
      const changes = dict({ branch: dict({ old: old ?? 'HEAD', new: branch }) });
      return pending(predicted, changes, () =>
        git.run('checkout', branch, '--').then(() => succeeded(`Branch changed to '${branch}'`, changes)),
      );
    });
  },
});

const present = defineState({
  summary: 'Make sure that a folder is a repository.',
  params: {
    name: fileParam.absolutePath('The folder'),
    force: p.bool('Empty a folder that is not a repository').default(false),
    bare: p.bool('Make it without a working copy').default(true),
    ...initParams,
    user,
    password,
    output_encoding,
  },
  plan: (a, ctx) => {
    const { name } = a;
    if (isRepository(name, a.bare)) return settled('');
    const isOccupied = namesIn(name).length > 0;
    if (isOccupied && !a.force) {
      return impossible(
        `Target '${name}' exists, is non-empty, and is not a git repository. Set the 'force' option to True to remove ` +
          "this directory's contents and proceed with initializing a repository",
      );
    }
    const kind = a.bare ? 'bare repository' : 'repository';
    const predicted = isOccupied
      ? `Target directory ${name} exists. Since force=True, the contents of ${name} would be deleted, and a ${kind} would be initialized in its place.`
      : `New ${kind} would be created`;
    const changes = dict({ new: name, 'forced init': isOccupied || undefined });
    return pending(predicted, changes, async () => {
      const git = await Git.in(ctx, '/', a);
      // Nothing is deleted unless git can run.
      await git.run('--version');
      // As in Salt, a link gives way, and what it leads to stays.
      if (isOccupied) (isLink(resolve(name)) ? removeTree : emptyFolder)(name);
      await git.run('init', ...initOptions(a), '--', name);
      const notes = [
        ...flag(`Template directory set to ${a.template}`, a.template),
        ...flag(`Gitdir set to ${a.separate_git_dir}`, a.separate_git_dir),
      ];
      return succeeded(sentences([`Initialized ${kind} in ${name}`, ...notes]), changes);
    });
  },
});

const config_set = defineState({
  summary: 'Make sure that a configuration key has these values.',
  params: { name: gitConfigParams.key, value: gitConfigParams.value, multivar: gitConfigParams.multivar, ...scope },
  plan: (a, ctx) => {
    const values = wantedValues(a);
    const key = `${a.global ? 'Global key ' : ''}'${a.name}'`;
    const shown = a.value === null ? repr(values) : `'${a.value}'`;
    const guess = `${key} would be added as ${shown}`;
    return onceGitCanRun(ctx, a.user, [guess, dict({ old: null, new: values })], async () => {
      const config = await GitConfig.of(ctx, a.repo, a);
      const old = a.global || isDirectory(a.repo ?? '') ? await config.values(a.name) : null;
      if (equal(old, values)) return settled(`${key} is already set to ${shown}`);
      const [verb, change] = [old === null ? 'added as' : 'set to', dict({ old, new: values })];
      return pending(`${key} would be ${verb} ${shown}`, change, async () => {
        await config.set(a.name, values);
        return succeeded(`${key} was ${verb} ${shown}`, dict().set(a.name, change));
      });
    });
  },
});

const config_unset = defineState({
  summary: 'Make sure that the configuration keys that match a pattern are not set.',
  params: {
    name: gitConfigParams.key,
    value_regex: gitConfigParams.value_regex,
    all: p.bool('Even keys with several values').default(false),
    ...scope,
  },
  plan: (a, ctx) =>
    onceGitCanRun(ctx, a.user, ['Matching keys would be unset', dict()], async () => {
      const config = await GitConfig.of(ctx, a.repo, a);
      const pattern = `^${a.name.replace(/^\^|\$$/g, '')}$`;
      const found =
        a.global || isDirectory(a.repo ?? '')
          ? await config.matching(pattern, a.value_regex)
          : new Map<string, string[]>();
      if (found.size === 0) return settled('No matching keys are set');
      const several = [...found]
        .filter(([, values]) => values.length > 1)
        .map(([key, values]) => `${key} (${values.join(', ')})`);
      if (several.length > 0 && !a.all) {
        const lead =
          a.value_regex === null
            ? 'Multivar(s) matched by the key expression'
            : 'Multiple values are matched by value_regex for the following keys';
        return impossible(`${lead} (set 'all' to True to force removal): ${several.join('; ')}`);
      }
      return pending(`${found.size} key(s) would have value(s) unset`, new Dict(found), async () => {
        for (const key of found.keys()) await config.unset(key, a.value_regex, a.all);
        return succeeded('Value(s) successfully unset', new Dict(found));
      });
    }),
});

export const states: StateTable = { latest, detached, cloned, present, config_set, config_unset };
