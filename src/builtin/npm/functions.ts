import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { flag, option, safe, toolFailure } from '../../system/command/tool.js';
import { str } from '../../value/repr.js';
import { npmParams, reportIn, runNpm, tryNpm } from './npm.js';

const { pkg, pkgs, dir, user: runas, registry, env } = npmParams;

/** `npm list` also fails for a project that lacks packages, and before the first global one is installed. */
const HARMLESS = ['ELSPROBLEMS', 'ENOENT'];

export const functions: FunctionTable = {
  install: defineFunction({
    summary: "Install packages, or with none named, those of the project's package.json.",
    params: {
      pkg: pkg.optional(),
      pkgs,
      dir,
      runas,
      registry,
      env,
      dry_run: p.bool('Change nothing, and run no scripts').default(false),
      silent: p.bool("With False, give npm's report").default(true),
    },
    examples: ["salt '*' npm.install pm2@5.4.2"],
    run: async (a, ctx) => {
      // Even in a dry run, npm would run the project's own scripts.
      const options = ['--json', ...(a.dry_run ? ['--dry-run', '--ignore-scripts'] : [])];
      const output = await runNpm(ctx, a, ['install', ...options, ...(a.pkg ? [a.pkg] : a.pkgs)]);
      return a.silent ? '' : reportIn(output);
    },
  }),
  uninstall: defineFunction({
    summary: 'Remove a package.',
    params: { pkg, dir, runas, env },
    run: (a, ctx) => runNpm(ctx, a, ['uninstall', a.pkg]).then(() => true),
  }),
  list: defineFunction({
    summary: 'Describe the installed packages.',
    params: { pkg: pkg.optional(), dir, runas, env, depth: p.int('How many levels of dependencies').optional() },
    run: async (a, ctx) => {
      const result = await tryNpm(ctx, a, ['list', '--json', ...option('--depth', a.depth), ...(a.pkg ? [a.pkg] : [])]);
      const report = reportIn(result.stdout);
      const code = str(mappingOf(report.get('error')).get('code') ?? '');
      if (result.retcode !== 0 && result.stderr && !HARMLESS.includes(code)) throw toolFailure('npm', result);
      return mappingOf(report.get('dependencies'));
    },
  }),
  cache_clean: defineFunction({
    summary: "Empty npm's cache, or remove one entry.",
    params: {
      path: safe.operand('The key of an entry, from `cache_list`').optional(),
      runas,
      env,
      force: p.bool('npm needs this to empty the whole cache').default(false),
    },
    run: (a, ctx) =>
      runNpm(ctx, a, ['cache', 'clean', ...(a.path ? [a.path] : []), ...flag('--force', a.force)]).then(() => true),
  }),
  cache_list: defineFunction({
    summary: "Give the keys of npm's cache, one on each line.",
    params: { path: safe.location('Only those of this package').optional(), runas, env },
    run: (a, ctx) => runNpm(ctx, a, ['cache', 'ls', ...(a.path ? [a.path] : [])]),
  }),
  cache_path: defineFunction({
    summary: "Give the folder of npm's cache.",
    params: { runas, env },
    run: (a, ctx) => runNpm(ctx, a, ['config', 'get', 'cache']),
  }),
};
