import type { Opts } from '../../config/opts.js';
import type { Awaitable } from '../../core/awaitable.js';
import { CommandError } from '../../core/errors.js';
import { defineFunction, type FunctionTable, runningIn } from '../../plugin/function.js';
import { delimiter, fallback, keyPath } from '../../plugin/key-path.js';
import { p } from '../../plugin/params.js';
import { combinedSetting, findSetting, settingSources, storedSetting } from '../../plugin/settings.js';
import { compileGlob } from '../../value/glob.js';
import { merge } from '../../value/merge.js';
import { str } from '../../value/repr.js';
import { isSdbReference } from '../../value/sdb-reference.js';
import { Dict, deepCopy, truthy, type Value } from '../../value/value.js';
import { settingOr } from './lookup.js';

const omit_opts = p.bool("Leave out the minion's config").default(false);
const omit_grains = p.bool('Leave out grains').default(false);
const omit_pillar = p.bool('Leave out pillar').default(false);
const omit_master = p.bool("Leave out the master's config, which `pillar_opts` provides").default(false);
const value = p.str("The setting's name");

/** The top-level settings whose names pass the test; where several sources have one, the first wins. */
function settingsNamed(sources: readonly Dict[], wanted: (name: string) => boolean): Dict {
  return deepCopy(
    new Dict(sources.toReversed().flatMap((source) => [...source].filter(([name]) => wanted(str(name))))),
  );
}

function orElse(found: Value | undefined, otherwise: Value): Value {
  return found === undefined ? otherwise : found;
}

/** Grains, and the environments that it asks for, are a minion's own word, and pillar may be made from them. */
function isConfigured({ data }: Opts, a: { readonly key: Value; readonly delimiter: string }, found: string): boolean {
  const isAskedFor = found === data.get('saltenv') || found === data.get('pillarenv');
  return !isAskedFor && found === storedSetting([data], a.key, a.delimiter);
}

export const functions: FunctionTable = runningIn('daemon', {
  get: defineFunction({
    summary:
      "Read a setting from the minion's config, else from grains, pillar or the master's config. An `sdb://` value is looked up.",
    params: {
      key: keyPath,
      default: fallback,
      delimiter,
      merge: p.str('Combine all the sources, by `recurse` or `overwrite`').optional(),
      omit_opts,
      omit_pillar,
      omit_master,
      omit_grains,
    },
    examples: ["salt '*' config.get nginx:port 80"],
    run: (a, ctx) => {
      const sources = settingSources(ctx, a);
      const answer = (found: Value | undefined): Awaitable<Value> => {
        if (ctx.opts.role === 'master' && isSdbReference(found) && !isConfigured(ctx.opts, a, found)) {
          throw new CommandError(
            `'${str(a.key)}' is an sdb:// reference from outside the master's config, and a minion may have chosen it. ` +
              'To look it up anyway, call sdb.get.',
          );
        }
        return settingOr(ctx, found, a.default);
      };
      if (a.merge === null) return answer(storedSetting(sources, a.key, a.delimiter));
      const options = {
        strategy: a.merge === 'overwrite' ? a.merge : 'recurse',
        mergeLists: ctx.opts.get('pillar_merge_lists'),
      };
      // Only the branch that is asked for is merged, since pillar can be large.
      const [top] = str(a.key).split(a.delimiter);
      const branches = sources.map((source) => settingsNamed([source], (name) => name === top));
      const merged = branches.reduceRight((weaker, stronger) => merge(weaker, stronger, options));
      return answer(storedSetting([merged], a.key, a.delimiter));
    },
  }),
  option: defineFunction({
    summary: 'Read a top-level setting from the same sources as `config.get`.',
    params: {
      value,
      default: fallback.default(null),
      omit_opts,
      omit_grains,
      omit_pillar,
      omit_master,
      omit_all: p.bool('Leave out all but the built-in defaults').default(false),
      wildcard: p.bool('Treat the name as a glob and give a mapping').default(false),
    },
    run: (a, ctx) => {
      const sources = settingSources(ctx, a).slice(a.omit_all ? -1 : 0);
      if (!a.wildcard) return orElse(storedSetting(sources, [a.value]), a.default ?? '');
      const found = settingsNamed(sources, compileGlob(a.value));
      return found.size > 0 ? found : (a.default ?? found);
    },
  }),
  merge: defineFunction({
    summary: "Read a top-level setting, combining the lists or mappings of the config, the master's config and pillar.",
    params: { value, default: fallback, omit_opts, omit_master, omit_pillar },
    run: (a, ctx) => combinedSetting(ctx, a.value, a) ?? a.default,
  }),
  dot_vals: defineFunction({
    summary: 'Give the options whose names start with a prefix and a dot.',
    params: { value: p.str('The prefix') },
    run: (a, ctx) => {
      const sources = settingSources(ctx, { omit_grains: true, omit_pillar: true }).slice(0, -1);
      return settingsNamed(sources, (name) => name.startsWith(`${a.value}.`));
    },
  }),
  items: defineFunction({
    summary: "Give the minion's whole config, with its grains.",
    params: {},
    run: (_, ctx) => deepCopy(ctx.opts.data).set('grains', ctx.grains),
  }),
  backup_mode: defineFunction({
    summary: 'Give the argument, or else the `backup_mode` setting.',
    params: { backup: p.any('A mode to prefer').default('') },
    run: (a, ctx) => (truthy(a.backup) ? a.backup : (findSetting(settingSources(ctx), 'backup_mode') ?? '')),
  }),
  valid_fileproto: defineFunction({
    summary: 'Say whether a URL has a scheme that Salt knows as a source of files.',
    params: { uri: p.str('The URL') },
    run: (a) => /^(salt|file|https?|ftp|s3|swift):/i.test(a.uri),
  }),
  manage_mode: defineFunction({
    summary: 'Write a file mode as four octal digits.',
    params: { mode: p.str('The mode').optional() },
    run: (a) => a.mode?.replace(/^['"]?(0o)?0*|['"]$/g, '').padStart(4, '0') ?? null,
  }),
});
