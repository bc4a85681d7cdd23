import { readFile } from 'node:fs/promises';
import { posix } from 'node:path';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { redactUrl } from '../../core/redact.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { cacheSource } from '../../tree/fileserver/fetch.js';
import { parseSaltUrl } from '../../tree/fileserver/url.js';
import { bytesParam } from '../../tree/render/digests.js';
import { deserialize, serialize } from '../../tree/render/serializers.js';
import { merge, updateInPlace } from '../../value/merge.js';
import { Dict } from '../../value/value.js';
import { banner } from './banner.js';

const merge_lists = p.bool('Add to lists instead of replacing them').default(false);
const merging = {
  strategy: p.str('`smart`, `recurse`, `overwrite`, `aggregate`, `list` or `none`').optional().default('smart'),
  renderer: p.oneOf('The renderer that made the data', ['yaml', 'jinja|yaml', 'yaml_jinja', 'json']).default('yaml'),
  merge_lists,
};
const mapping = p.dict('A mapping');
const serializer = p.str('`yaml` or `json`');
const saltenv = p.str('The environment').default('base');

type Existence = (ctx: Context, env: string, path: string) => Promise<boolean>;

const isFile: Existence = async (ctx, env, path) => (await ctx.files.files(env, path)).includes(path);
const isFolder: Existence = async (ctx, env, path) => (await ctx.files.dirs(env, path)).includes(path);
const exists: Existence = async (...args) => (await isFile(...args)) || isFolder(...args);

function existence(what: string, test: Existence): FunctionSpec {
  return defineFunction({
    summary: `Say whether the state tree has this ${what}.`,
    params: { path: p.str('The path within the environment'), saltenv },
    run: (a, ctx) => test(ctx, a.saltenv, a.path),
  });
}

export const functions: FunctionTable = {
  update: defineFunction({
    summary: 'Merge one mapping into another, changing the first.',
    params: {
      dest: mapping,
      upd: mapping,
      recursive_update: p.bool('Merge at every depth').default(true),
      merge_lists,
    },
    run: (a) =>
      a.recursive_update ? updateInPlace(a.dest, a.upd, { mergeLists: a.merge_lists }) : a.dest.update(a.upd),
  }),
  merge: defineFunction({
    summary: 'Merge two mappings into a new one, in which the second wins.',
    params: { obj_a: mapping, obj_b: mapping, ...merging },
    examples: ["{% set settings = salt['slsutil.merge'](defaults, overrides) %}"],
    run: (a) => merge(a.obj_a, a.obj_b, { strategy: a.strategy ?? 'smart', mergeLists: a.merge_lists }),
  }),
  merge_all: defineFunction({
    summary: 'Merge a list of mappings into a new one, in which later ones win.',
    params: { lst: p.list('The mappings'), ...merging },
    run: (a) =>
      a.lst.reduce<Dict>(
        (all, next) => merge(all, mapping.coerce(next), { strategy: a.strategy ?? 'smart', mergeLists: a.merge_lists }),
        new Dict(),
      ),
  }),
  renderer: defineFunction({
    summary: 'Render a file or a text as an SLS file would be, and give the data.',
    params: {
      path: p.str('A URL or a path').optional(),
      string: p.str('The text to render instead').optional(),
      default_renderer: p.str('The renderers to use unless a `#!` line names others').default('jinja|yaml'),
      kwargs: p.extra('Variables for the template'),
      saltenv,
      context: p.dict('More variables, which win').optional(),
    },
    examples: ["salt '*' slsutil.renderer salt://nginx/init.sls default_renderer=jinja"],
    run: async (a, ctx) => {
      if (a.path && a.string) throw new ArgumentError('Must not pass both path and string.');
      const variables = new Dict(a.kwargs).update(a.context ?? []);
      const common = { saltenv: a.saltenv, pipe: a.default_renderer, honourShebang: true, variables };
      if (a.string) return (await ctx.render({ ...common, source: a.string, file: '<string>' })).data;
      if (!a.path) throw new ArgumentError('Must pass path or string.');
      const [cached, file] = [await cacheSource(ctx, a.path, a.saltenv), redactUrl(a.path)];
      if (cached === undefined) throw new CommandError(`The template ${file} does not exist`);
      return (await ctx.render({ ...common, ...parseSaltUrl(a.path, a.saltenv), source: await readFile(cached), file }))
        .data;
    },
  }),
  serialize: defineFunction({
    summary: 'Write data as text.',
    params: { serializer, obj: p.any('The data'), mod_kwargs: p.extra("The serializer's options") },
    examples: ["{{ salt['slsutil.serialize']('yaml', settings, default_flow_style=False) }}"],
    run: (a) => serialize(a.serializer, a.obj, a.mod_kwargs),
  }),
  deserialize: defineFunction({
    summary: 'Read data from text.',
    params: { serializer, stream_or_string: bytesParam('The text'), mod_kwargs: p.extra("The serializer's options") },
    run: (a) => deserialize(a.serializer, a.stream_or_string, undefined, a.mod_kwargs),
  }),
  banner,
  boolstr: defineFunction({
    summary: 'Choose a word for a truth value.',
    params: {
      value: p.bool('The value'),
      true: p.any('For true').default('true'),
      false: p.any('For false').default('false'),
    },
    run: (a) => (a.value ? a.true : a.false),
  }),
  file_exists: existence('file', isFile),
  dir_exists: existence('folder', isFolder),
  path_exists: existence('file or folder', exists),
  findup: defineFunction({
    summary: 'Find the nearest file with one of these names, in a folder of the state tree or above it.',
    params: { startpath: p.str('The folder to start in').optional(), filenames: p.strings('The names'), saltenv },
    run: async (a, ctx) => {
      const folders = posix
        .normalize(a.startpath ?? '')
        .split('/')
        .filter((part) => part !== '' && part !== '.');
      if (folders.length > 0 && !(await exists(ctx, a.saltenv, folders.join('/')))) {
        throw new ArgumentError(`Starting path not found in the state tree: ${folders.join('/')}`);
      }
      for (let depth = folders.length; depth >= 0; depth--) {
        for (const name of a.filenames) {
          const path = posix.join(...folders.slice(0, depth), name);
          if (await exists(ctx, a.saltenv, path)) return path;
        }
      }
      throw new CommandError('File pattern(s) not found in path ancestry');
    },
  }),
};
