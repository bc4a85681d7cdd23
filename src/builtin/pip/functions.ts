import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { safe, toolOutcome } from '../../system/command/tool.js';
import { Dict, dict } from '../../value/value.js';
import { installParams, normalizedName, Pip, pipParams } from './pip.js';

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
    params: { pkgs, requirements, bin_env, log, proxy, timeout, user, cwd, saltenv, use_vt, extra_args, env_vars },
    run: async (a, ctx) => toolOutcome(await (await Pip.at(ctx, a)).uninstall(a, a.saltenv)),
  }),
  list: defineFunction({
    summary: 'Give the version of each Python package.',
    params: { prefix: p.str('Only names that start with this').optional(), bin_env, user, cwd, env_vars },
    run: async (a, ctx) =>
      new Dict(
        [...(await (await Pip.at(ctx, a)).installed())].filter(([each]) =>
          each.startsWith(normalizedName(a.prefix ?? '')),
        ),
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
    run: async (a, ctx) => (await (await Pip.at(ctx, a)).installed()).has(normalizedName(a.pkgname)),
  }),
  list_upgrades: defineFunction({
    summary: 'Give the newest version of each Python package that is behind it.',
    params: { bin_env, user, cwd },
    run: async (a, ctx) => {
      const upgrades = await (await Pip.at(ctx, a)).upgrades();
      return new Dict(upgrades.map((each) => [each.name, `${each.latest_version} [${each.latest_filetype}]`]));
    },
  }),
  upgrade: defineFunction({
    summary: 'Upgrade every Python package that is behind its newest version.',
    params: { bin_env, user, cwd, use_vt },
    run: async (a, ctx) => {
      const pip = await Pip.at(ctx, a);
      const [before, behind] = [await pip.installed(), [...(await pip.outdated()).keys()]];
      // One run of pip keeps the packages compatible with each other.
      const ended = behind.length > 0 ? await pip.attempt('install', '--upgrade', '--', ...behind) : undefined;
      const changed = [...(await pip.installed())].filter(([each, version]) => before.get(each) !== version);
      const changes = new Dict(
        changed.map(([each, version]) => [each, dict({ old: before.get(each) ?? '', new: version })]),
      );
      const result = !ended?.retcode;
      return new Outcome(dict({ changes, result, comment: ended?.stderr ?? '' }), result ? 0 : 1);
    },
  }),
  list_all_versions: defineFunction({
    summary: 'List the versions of a Python package that the index has, oldest first, or give None.',
    params: {
      pkg: safe.operand("The package's name"),
      bin_env,
      include_alpha: p.bool('With alpha releases').default(false),
      include_beta: p.bool('With beta releases').default(false),
      include_rc: p.bool('With release candidates').default(false),
      user,
      cwd,
      index_url: installParams.index_url,
      extra_index_url: installParams.extra_index_url,
    },
    run: async (a, ctx) => {
      const included: Record<string, boolean> = { a: a.include_alpha, b: a.include_beta, rc: a.include_rc };
      const all = await (await Pip.at(ctx, a)).versionsOf(a.pkg);
      const kept = all.filter((version) => included[/^[\d.!]+(a|b|rc)/.exec(version)?.[1] ?? ''] ?? true);
      return kept.length > 0 ? kept : null;
    },
  }),
  upgrade_available: defineFunction({
    summary: 'Tell whether a Python package has a newer version.',
    params: { pkg: name, bin_env, user, cwd },
    run: async (a, ctx) => (await (await Pip.at(ctx, a)).outdated()).has(normalizedName(a.pkg)),
  }),
  version: defineFunction({
    summary: "Give pip's version.",
    params: { bin_env, cwd, user },
    run: async (a, ctx) => /^pip (\S+)/m.exec(await (await Pip.at(ctx, a)).run('--version'))?.[1] ?? null,
  }),
  normalize: defineFunction({
    summary: "Give the form in which Python compares a package's name.",
    params: { name },
    run: (a) => normalizedName(a.name),
  }),
};
