import { redactUrl } from '../../core/redact.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { Param, p } from '../../plugin/params.js';
import { flag, option, safe } from '../../system/command/tool.js';
import { Dict } from '../../value/value.js';
import { gemParams, installParams, runGem } from './gem.js';

const { ruby, user: runas, gem_bin } = gemParams;
const settings = { ruby, runas, gem_bin };
const gems = new Param('The gems, as a list or with spaces', 'list', (value) =>
  safe.list(safe.operand('')).coerce(typeof value === 'string' ? value.trim().split(/\s+/) : value),
);

function sourceChange(summary: string, action: string): FunctionSpec {
  return defineFunction({
    summary,
    params: { source_uri: safe.location("The server's URL"), ...settings },
    run: (a, ctx) => runGem(ctx, a, ['sources', action, a.source_uri]),
  });
}

export const functions: FunctionTable = {
  install: defineFunction({
    summary: 'Install gems.',
    params: { gems, ruby, gem_bin, runas, ...installParams },
    examples: ["salt '*' gem.install bundler version=2.4.22"],
    run: (a, ctx) =>
      runGem(ctx, a, [
        'install',
        ...a.gems,
        ...option('--version', a.version || null),
        ...flag('--no-document', !(a.rdoc && a.ri)),
        ...flag('--prerelease', a.pre_releases),
        ...option('--source', a.source),
      ]),
  }),
  uninstall: defineFunction({
    summary: 'Remove every version of some gems, and their commands.',
    params: { gems, ...settings },
    run: (a, ctx) => runGem(ctx, a, ['uninstall', ...a.gems, '--all', '--executables']),
  }),
  update: defineFunction({
    summary: 'Install the newest versions of some gems.',
    params: { gems, ...settings },
    run: (a, ctx) => runGem(ctx, a, ['update', ...a.gems]),
  }),
  update_system: defineFunction({
    summary: 'Update RubyGems itself.',
    params: { version: p.str('The version; by default the newest').default(''), ...settings },
    run: (a, ctx) => runGem(ctx, a, ['update', a.version ? `--system=${a.version}` : '--system']),
  }),
  version: defineFunction({
    summary: 'Give the version of RubyGems.',
    params: settings,
    run: async (a, ctx) => /^\d.*/m.exec(await runGem(ctx, a, ['--version']))?.[0] ?? null,
  }),
  list: defineFunction({
    summary: 'List the installed gems, with their versions.',
    params: { prefix: p.str('Only those whose name has this pattern').default(''), ...settings },
    run: async (a, ctx) => {
      const output = await runGem(ctx, a, ['list', ...(a.prefix ? [`(?:${a.prefix})`] : [])]);
      const rows = output.matchAll(/^(\S+) \((.+)\)/gm);
      return new Dict(Array.from(rows, ([, name = '', versions = '']) => [name, versions.split(', ')]));
    },
  }),
  list_upgrades: defineFunction({
    summary: 'List the gems that are behind, with their newest versions.',
    params: settings,
    run: async (a, ctx) => {
      const rows = (await runGem(ctx, a, ['outdated'])).matchAll(/^(\S+) \(\S+ < (\S+)\)/gm);
      return new Dict(Array.from(rows, ([, name = '', newest = '']) => [name, newest]));
    },
  }),
  sources_add: sourceChange('Add a gem server.', '--add'),
  sources_remove: sourceChange('Remove a gem server.', '--remove'),
  sources_list: defineFunction({
    summary: 'List the gem servers, without their passwords.',
    params: settings,
    run: async (a, ctx) => (await runGem(ctx, a, ['sources'])).split('\n').slice(2).map(redactUrl),
  }),
};
