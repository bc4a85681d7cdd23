import { redactUrl } from '../../core/redact.js';
import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { mappingOf, perform } from '../../plugin/perform.js';
import {
  defineState,
  failed,
  type Plan,
  pending,
  type Report,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { flag, safe } from '../../system/command/tool.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy } from '../../value/value.js';
import {
  type Installation,
  installParams,
  normalizedName,
  Pip,
  performInstall,
  performRunAll,
  pipParams,
  type RunAllResult,
} from './pip.js';
import { isMet, parseRequirement, type Requirement } from './requirement.js';

const { bin_env, user, cwd, use_vt } = pipParams;
const name = safe.operand('The package, as pip takes it');

function errorOf({ stdout, stderr }: RunAllResult): string {
  return `Error: ${stdout} ${stderr}`;
}

/** pip's last line names what it installed, each as `name-version`. */
function installedBy({ stdout }: RunAllResult): string[] {
  const listed = /^Successfully installed (.*)/m.exec(stdout)?.[1]?.split(' ') ?? [];
  return listed.map((word) => normalizedName(word.replace(/-[^-]*$/, '')));
}

/** Only pip knows whether files and projects need anything, so it always runs. */
function planProjects(ctx: Context, a: Installation, saltenv: string): Plan {
  const [files, projects] = [a.requirements.map(redactUrl).join(','), a.editable.map(redactUrl).join(',')];
  const say = (aboutFiles: string, aboutProjects: string): string =>
    [...flag(aboutFiles, files), ...flag(aboutProjects, projects)].join(' ');
  const predicted = say(
    `Requirements file '${files}' will be processed.`,
    `Package will be installed in editable mode (i.e. setuptools "develop mode") from ${projects}.`,
  );
  return pending(predicted, dict(), async () => {
    const pip = await Pip.at(ctx, a);
    const before = await pip.freeze();
    const result = await performInstall(ctx, { ...a, pkgs: [] }, saltenv);
    if (result.retcode !== 0) {
      return failed(
        `${say(`Unable to process requirements file "${files}"`, `Unable to install from VCS checkout ${projects}.`)} ${errorOf(result)}`,
      );
    }
    // pip installs an editable project afresh every time, which is no change.
    const isForced = a.force_reinstall || a.ignore_installed || a.target !== null;
    const changed = installedBy(result).length > 0 && (isForced || (await pip.freeze()).join() !== before.join());
    if (!changed) return succeeded('Requirements were already installed.');
    return succeeded(
      say(
        `Successfully processed requirements file ${files}.`,
        `Package successfully installed from VCS checkout ${projects}.`,
      ),
      dict({ requirements: files ? true : undefined, editable: projects ? true : undefined }),
    );
  });
}

function wereInstalled(requirements: readonly Requirement[], conclusion: string): string {
  return [
    ...requirements.map(({ text }) => `Python package ${redactUrl(text)} was already installed`),
    conclusion,
  ].join('\n');
}

async function planPackages(ctx: Context, a: Installation, saltenv: string): Promise<Plan> {
  const wanted = a.pkgs.map(parseRequirement);
  const before = await Pip.installedAt(ctx, a);
  const isForced = a.force_reinstall || a.ignore_installed;
  const met = wanted.filter((each) => !isForced && isMet(each, before));
  const allThere = wereInstalled(
    wanted,
    `All specified packages are already installed${a.upgrade ? ' and up-to-date' : ''}`,
  );
  if (met.length === wanted.length && !a.upgrade) return settled(allThere);
  const todo = wanted.filter((each) => a.upgrade || !met.includes(each));
  const shown = wanted.map(({ text }) => redactUrl(text));
  const predicted =
    shown.length > 1
      ? `Python package(s) set to be installed:\n${shown.join('\n')}`
      : `Python package ${shown[0]} is set to be installed`;
  const plan = pending(predicted, dict(), async () => {
    const pip = await Pip.at(ctx, a);
    const result = await performInstall(ctx, { ...a, pkgs: todo.map(({ text }) => text) }, saltenv);
    const untouched = wanted.filter((each) => !todo.includes(each));
    if (result.retcode !== 0) {
      const names = todo.map(({ text }) => redactUrl(text)).join(', ');
      return failed(wereInstalled(untouched, `Failed to install packages: ${names}. ${errorOf(result)}`));
    }
    const fresh = [...(await pip.installed())].filter(
      ([each, version]) => before.get(each) !== version || (isForced && installedBy(result).includes(each)),
    );
    if (fresh.length === 0) return succeeded(allThere);
    const asked = fresh.filter(([each]) => todo.some((other) => (other.name ?? each) === each));
    const changes = new Dict(
      (asked.length > 0 ? asked : fresh).map(([each, version]) => [`${each}==${version}`, 'Installed']),
    );
    return succeeded(wereInstalled(untouched, 'All packages were successfully installed'), changes);
  });
  const predict = async (): Promise<Report> => {
    const newest = await (await Pip.at(ctx, a)).outdated();
    return wanted.some((each) => isMet(each, newest)) ? plan.predicted : succeeded(allThere);
  };
  return met.length === wanted.length ? { ...plan, predict } : plan;
}

export const states: StateTable = {
  installed: defineState({
    summary: 'Make sure that Python packages are installed.',
    params: { name, ...installParams, pip_bin: pipParams.bin_env },
    toleratesUnknown: true,
    plan: (given, ctx, { saltenv }) => {
      const a = {
        ...given,
        bin_env: given.bin_env ?? given.pip_bin,
        pkgs: given.pkgs.length > 0 ? given.pkgs : [given.name],
      };
      return (a.requirements.length + a.editable.length > 0 ? planProjects : planPackages)(ctx, a, saltenv);
    },
  }),
  uptodate: defineState({
    summary: 'Upgrade every Python package that is behind its newest version.',
    params: { name: p.str('A label'), bin_env, user, cwd, use_vt },
    plan: async (a, ctx) => {
      const options = dict({ bin_env: a.bin_env, user: a.user, cwd: a.cwd });
      // An earlier state may yet make the virtualenv.
      const isThere = (await Pip.installedAt(ctx, a)).size > 0;
      const upToDate = 'System is already up-to-date.';
      if (isThere && !truthy(await ctx.call('pip.list_upgrades', [], options))) return settled(upToDate);
      return pending('System update will be performed', dict(), async () => {
        const answer = mappingOf(await perform(ctx, 'pip.upgrade', [], options));
        const changes = p.dict('').coerce(answer.get('changes') ?? dict());
        if (answer.get('result') === false) return failed(str(answer.get('comment') ?? ''), changes);
        return changes.size > 0 ? succeeded('Upgrade successful.', answer) : succeeded(upToDate);
      });
    },
  }),
  removed: defineState({
    summary: 'Make sure that a Python package is not installed.',
    params: {
      name,
      ...pipParams,
      requirements: installParams.requirements,
      log: installParams.log,
      proxy: installParams.proxy,
      timeout: installParams.timeout,
    },
    plan: async (a, ctx, { saltenv }) => {
      if (!(await Pip.installedAt(ctx, a)).has(normalizedName(a.name))) return settled('Package is not installed.');
      return pending(`Package ${a.name} is set to be removed`, dict(), async () => {
        const pip = await Pip.at(ctx, a);
        const { name: pkgs, env_vars, use_vt: _, ...rest } = a;
        const kwargs = dict({
          ...rest,
          pkgs,
          saltenv,
          env_vars: Object.keys(env_vars).length > 0 ? dict(env_vars) : undefined,
        });
        const result = await performRunAll(ctx, 'pip.uninstall', [], kwargs);
        // pip exits with 0 when it leaves alone a package that is outside its environment.
        if ((await pip.installed()).has(normalizedName(a.name)))
          return failed(`Could not remove package. ${errorOf(result)}`);
        return succeeded('Package was successfully removed.', dict().set(a.name, 'Removed'));
      });
    },
  }),
};
