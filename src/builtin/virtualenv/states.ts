import { join } from 'node:path';
import { bind } from '../../plugin/bind.js';
import type { Context } from '../../plugin/context.js';
import type { Args } from '../../plugin/params.js';
import { keywordsFor } from '../../plugin/perform.js';
import { defineState, failed, pending, type Report, type StateTable, succeeded } from '../../plugin/state.js';
import { loginOf, runTool } from '../../system/command/tool.js';
import { fileParam } from '../../system/files/arguments.js';
import { isFile } from '../../system/files/inspect.js';
import { dict } from '../../value/value.js';
import { type Installation, installParams, Pip, performInstall, performRunAll } from '../pip/pip.js';
import { virtualenvParams } from './create.js';

const { requirements, cwd, index_url, extra_index_url, pre_releases, no_deps, proxy, env_vars, no_binary } =
  installParams;
const { use_wheel, no_use_wheel, process_dependency_links, find_links, no_index, trusted_host } = installParams;

const params = {
  name: fileParam.absolutePath("The virtualenv's folder"),
  ...virtualenvParams,
  ...{ requirements, cwd, index_url, extra_index_url, pre_releases, no_deps, proxy, env_vars, no_binary },
  ...{ use_wheel, no_use_wheel, process_dependency_links, find_links, no_index, trusted_host },
  pip_pkgs: installParams.pkgs,
  pip_upgrade: installParams.upgrade,
  pip_exists_action: installParams.exists_action,
  pip_ignore_installed: installParams.ignore_installed,
  pip_no_cache_dir: installParams.no_cache_dir,
  pip_cache_dir: installParams.cache_dir,
  pip_download: installParams.download,
  pip_download_cache: installParams.download_cache,
};
type ManagedArgs = Args<typeof params>;

function installationOf(a: ManagedArgs): Installation {
  return {
    ...bind(installParams, { args: [], kwargs: dict() }, { warn: () => {} }),
    ...a,
    bin_env: a.name,
    pkgs: a.pip_pkgs,
    upgrade: a.pip_upgrade,
    exists_action: a.pip_exists_action,
    ignore_installed: a.pip_ignore_installed,
    no_cache_dir: a.pip_no_cache_dir,
    cache_dir: a.pip_cache_dir,
  };
}

async function withPackages(
  ctx: Context,
  a: ManagedArgs,
  saltenv: string,
  { comment, changes }: Report,
): Promise<Report> {
  if (a.requirements.length + a.pip_pkgs.length === 0) return succeeded(comment, changes);
  const installation = installationOf(a);
  const pip = await Pip.at(ctx, installation);
  const before = await pip.freeze();
  const { retcode, stdout, stderr } = await performInstall(ctx, installation, saltenv);
  const after = await pip.freeze();
  const [added, gone] = [
    after.filter((line) => !before.includes(line)),
    before.filter((line) => !after.includes(line)),
  ];
  if (added.length + gone.length > 0)
    changes.set('packages', dict({ new: added.length > 0 ? added : '', old: gone.length > 0 ? gone : '' }));
  return retcode === 0 ? succeeded(comment, changes) : failed([comment, stdout, stderr].join('\n'), changes);
}

async function create(ctx: Context, a: ManagedArgs, exists: boolean): Promise<Report> {
  const login = await loginOf(ctx, a.user ?? ctx.runas);
  const version = (): Promise<string> => runTool(ctx, [join(a.name, 'bin/python'), '-V'], { login });
  const changes = exists
    ? dict({ cleared_packages: await (await Pip.at(ctx, installationOf(a))).freeze(), old: await version() })
    : dict();
  const { retcode, stdout, stderr } = await performRunAll(
    ctx,
    'virtualenv.create',
    [a.name],
    keywordsFor(virtualenvParams, a),
  );
  if (retcode !== 0) return failed(stdout + stderr);
  return succeeded(
    a.clear ? 'Cleared existing virtualenv' : 'Created new virtualenv',
    changes.set('new', await version()),
  );
}

const managed = defineState({
  summary: 'Make sure that a Python virtualenv exists and has these packages.',
  params,
  toleratesUnknown: true,
  plan: (a, ctx, { saltenv }) => {
    const exists = isFile(join(a.name, 'bin/python'));
    if (exists && !a.clear) {
      const apply = (): Promise<Report> => withPackages(ctx, a, saltenv, succeeded('virtualenv exists'));
      return { predicted: succeeded(`Virtualenv ${a.name} is already created`), apply };
    }
    return pending(`Virtualenv ${a.name} is set to be ${exists ? 'cleared' : 'created'}`, dict(), async () => {
      const made = await create(ctx, a, exists);
      return made.result ? withPackages(ctx, a, saltenv, made) : made;
    });
  },
});

export const states: StateTable = { managed, manage: managed };
