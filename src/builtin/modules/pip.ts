import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { Dict } from '../../value/value.js';
import { installParams, normalName, Pip, pipParams } from '../system/python/pip.js';
import { toolOutcome } from '../system/tool.js';

const { bin_env, user, cwd, use_vt, env_vars } = pipParams;
const { pkgs, requirements, log, proxy, timeout, extra_args } = installParams;
const saltenv = p.str('The environment of `salt://` requirements').default('base');
const name = p.str("The package's name");

export const functions: FunctionTable = {
  install: defineFunction({
    summary: 'Install Python packages.',
    params: { ...installParams, saltenv },
    examples: ["salt '*' pip.install 'requests>=2' bin_env=/srv/app/venv"],
    run: async (a, ctx) => toolOutcome(await (await Pip.at(ctx, a)).install(a, a.saltenv)),
  }),
  uninstall: defineFunction({
    summary: 'Remove Python packages.',
    params: { pkgs, requirements, bin_env, log, proxy, timeout, user, cwd, saltenv, use_vt, extra_args },
    run: async (a, ctx) => toolOutcome(await (await Pip.at(ctx, a)).uninstall(a, a.saltenv)),
  }),
  list: defineFunction({
    summary: 'Give the version of each Python package.',
    params: { prefix: p.str('Only names that start with this').optional(), bin_env, user, cwd, env_vars },
    run: async (a, ctx) =>
      new Dict(
        [...(await (await Pip.at(ctx, a)).installed())].filter(([each]) => each.startsWith(normalName(a.prefix ?? ''))),
      ),
  }),
  freeze: defineFunction({
    summary: 'List the Python packages as lines of a requirements file.',
    params: { bin_env, user, cwd, use_vt, env_vars },
    run: async (a, ctx) => (await Pip.at(ctx, a)).freeze(),
  }),
  is_installed: defineFunction({
    summary: 'Tell whether a Python package is installed.',
    params: { pkgname: name, bin_env, user, cwd },
    run: async (a, ctx) => (await (await Pip.at(ctx, a)).installed()).has(normalName(a.pkgname)),
  }),
  list_upgrades: defineFunction({
    summary: 'Give the newest version of each Python package that is behind it.',
    params: { bin_env, user, cwd },
    run: async (a, ctx) => new Dict(await (await Pip.at(ctx, a)).outdated()),
  }),
  upgrade_available: defineFunction({
    summary: 'Tell whether a Python package has a newer version.',
    params: { pkg: name, bin_env, user, cwd },
    run: async (a, ctx) => (await (await Pip.at(ctx, a)).outdated()).has(normalName(a.pkg)),
  }),
  version: defineFunction({
    summary: "Give pip's version.",
    params: { bin_env, cwd, user },
    run: async (a, ctx) => /^pip (\S+)/m.exec(await (await Pip.at(ctx, a)).run('--version'))?.[1] ?? null,
  }),
  normalize: defineFunction({
    summary: "Give the form in which Python compares a package's name.",
    params: { name },
    run: (a) => normalName(a.name),
  }),
};
