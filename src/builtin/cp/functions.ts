import { mkdir, readFile, stat } from 'node:fs/promises';
import { basename, dirname, posix } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { redactUrl } from '../../core/redact.js';
import { textOrBytes } from '../../core/text.js';
import type { Context } from '../../plugin/context.js';
import type { FileClient } from '../../plugin/files.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { type Content, hashOf } from '../../system/files/content.js';
import { isDirectory, isFile } from '../../system/files/inspect.js';
import { replaceFile } from '../../system/files/replace-file.js';
import { cacheSource, downloadPath } from '../../tree/fileserver/fetch.js';
import { parseSaltUrl } from '../../tree/fileserver/url.js';
import { defaultSaltenv, renderText, withPillar } from '../../tree/render/templates.js';
import { compareText } from '../../value/compare.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { cacheCopy, cacheFunctions, missing, saltenv, servedFolder, source, source_hash, within } from './cache.js';
import { pushFunctions } from './push.js';
import { receiveFunctions } from './receive.js';

const REGULAR_FILE = 0o100000;

const dest = p.str('Where to put it');
const makedirs = p.bool('Create missing parent folders').default(false);
const naming = {
  template: p.str('Render `path` and `dest` with this engine first').optional(),
  gzip: p.ignored('Files are not compressed on their way.'),
  pillar: p.dict('Pillar to add for `template`').optional(),
  pillarenv: p.str('The pillar environment for `template`').optional(),
};

async function renderNames(
  ctx: Context,
  a: Args<typeof naming> & { path: string; dest: string; saltenv: string | null },
): Promise<[string, string]> {
  if (!a.template) return [a.path, a.dest];
  const inner = await withPillar(ctx, a.pillarenv, a.pillar);
  const request = { file: '<path>', saltenv: defaultSaltenv(ctx, a.saltenv), pipe: a.template };
  return [
    await renderText(inner, { ...request, source: a.path }),
    await renderText(inner, { ...request, source: a.dest }),
  ];
}

/** If the destination is a folder, the file is written into it under its own name. */
async function writeFetched(
  url: string,
  content: Content,
  destination: string,
  createParents: boolean,
  newMode?: number,
): Promise<string> {
  const intoFolder = destination.endsWith('/') || isDirectory(destination);
  const path = intoFolder ? within(destination, basename(url.replace(/\?.*/s, ''))) : destination;
  if (!isDirectory(dirname(path))) {
    if (!createParents)
      throw new CommandError(`The folder ${dirname(path)} does not exist. Use makedirs=True to create it.`);
    await mkdir(dirname(path), { recursive: true });
  }
  await replaceFile(path, content, isFile(path) ? {} : { mode: newMode });
  return path;
}

function listing(
  summary: string,
  list: (files: FileClient, env: string, prefix: string) => Promise<Value>,
): FunctionSpec {
  return defineFunction({
    summary,
    params: { saltenv, prefix: p.str('Only paths that start with this').default('') },
    runsIn: 'daemon',
    run: (a, ctx) => list(ctx.files, defaultSaltenv(ctx, a.saltenv), a.prefix),
  });
}

export const functions: FunctionTable = {
  ...cacheFunctions,
  ...pushFunctions,
  ...receiveFunctions,
  get_file: defineFunction({
    summary: 'Copy a file from the state tree to the minion.',
    params: { path: source, dest, saltenv, makedirs, ...naming },
    examples: ["salt '*' cp.get_file salt://motd /etc/motd"],
    run: async (a, ctx) => {
      const [url, destination] = await renderNames(ctx, a);
      const path = await (destination ? cacheSource(ctx, url, defaultSaltenv(ctx, a.saltenv)) : cacheCopy(ctx, url, a));
      if (path === undefined) return missing(ctx, url, '');
      return destination ? writeFetched(url, { path }, destination, a.makedirs) : path;
    },
  }),
  get_dir: defineFunction({
    summary: 'Copy a folder from the state tree into a folder on the minion.',
    params: { path: p.str('A `salt://` URL'), dest, saltenv, ...naming },
    examples: ["salt '*' cp.get_dir salt://app/conf.d /etc/app"],
    run: async (a, ctx) => {
      const [url, destination] = await renderNames(ctx, a);
      const { env, folder, files, emptyDirs } = await servedFolder(ctx, url, a.saltenv);
      const target = (path: string): string =>
        within(destination, posix.relative(posix.dirname(`/${folder}`), `/${path}`));
      const written = emptyDirs.map(target);
      for (const path of written) await mkdir(path, { recursive: true });
      for (const name of files) {
        const path = await ctx.files.cache(env, name);
        if (path !== undefined) written.push(await writeFetched(name, { path }, target(name), true));
      }
      return written.length > 0 ? written.sort(compareText) : missing(ctx, url, []);
    },
  }),
  get_url: defineFunction({
    summary: 'Fetch a URL into a file, into the cache, or as text.',
    params: {
      path: source,
      dest: p.str("Where to put it: '' for the cache, or None to get the content").optional(''),
      saltenv,
      makedirs,
      source_hash,
    },
    examples: ["salt '*' cp.get_url https://example.com/app.tgz /srv/app.tgz"],
    run: async (a, ctx) => {
      const path = await cacheCopy(ctx, a.path, a);
      if (path === undefined) return missing(ctx, a.path, false);
      if (a.dest === null) return textOrBytes(await readFile(path));
      return a.dest === '' ? path : writeFetched(a.path, { path }, a.dest, a.makedirs);
    },
  }),
  get_template: defineFunction({
    summary: 'Render a template into a file on the minion, which only its owner can read if it is new.',
    params: {
      path: source,
      dest,
      template: p.str('The engine').default('jinja'),
      saltenv,
      makedirs,
      kwargs: p.extra('Variables for the template'),
      context: p.dict('Further variables').optional(),
    },
    run: async (a, ctx) => {
      const env = defaultSaltenv(ctx, a.saltenv);
      const path = await cacheSource(ctx, a.path, env);
      if (path === undefined) return missing(ctx, a.path, '');
      const request = { file: redactUrl(a.path), saltenv: env, ...parseSaltUrl(a.path, env), pipe: a.template };
      const text = await renderText(ctx, {
        ...request,
        source: await readFile(path),
        variables: a.kwargs.update(a.context ?? []),
      });
      if (a.dest) return writeFetched(a.path, Buffer.from(text), a.dest, a.makedirs, 0o600);
      const cached = downloadPath(ctx.opts, `rendered ${env} ${a.path}`);
      await mkdir(dirname(cached), { recursive: true, mode: 0o700 });
      return writeFetched(a.path, Buffer.from(text), cached, false);
    },
  }),
  get_file_str: defineFunction({
    summary: "Give a file's content.",
    params: { path: source, saltenv },
    run: async (a, ctx) => {
      const path = await cacheSource(ctx, a.path, defaultSaltenv(ctx, a.saltenv));
      return path === undefined ? missing(ctx, a.path, false) : textOrBytes(await readFile(path));
    },
  }),
  hash_file: defineFunction({
    summary: "Give a file's digest, or '' if there is no such file.",
    params: { path: p.str('A `salt://` URL or a path'), saltenv },
    run: async (a, ctx) => {
      const location = parseSaltUrl(a.path, defaultSaltenv(ctx, a.saltenv));
      if (location) {
        const served = await ctx.files.stat(location.saltenv, location.path);
        return served ? dict({ hsum: served.hash, hash_type: served.hashType }) : '';
      }
      const hash_type = ctx.opts.get('hash_type');
      return dict(isFile(a.path) ? { hsum: hashOf({ path: a.path }, hash_type), hash_type } : {});
    },
  }),
  stat_file: defineFunction({
    summary: "Give a file's permissions, or None if there is no such file.",
    params: {
      path: p.str('A `salt://` URL or a path'),
      saltenv,
      octal: p.bool('As octal text, not a number').default(true),
    },
    run: async (a, ctx) => {
      const location = parseSaltUrl(a.path, defaultSaltenv(ctx, a.saltenv));
      const found = await (location ? ctx.files.stat(location.saltenv, location.path) : isFile(a.path) && stat(a.path));
      if (!found) return null;
      return a.octal ? (found.mode & 0o7777).toString(8).padStart(4, '0') : found.mode | REGULAR_FILE;
    },
  }),
  envs: defineFunction({
    summary: "List the state tree's environments.",
    params: {},
    run: (_, ctx) => ctx.files.envs(),
  }),
  list_master: listing("List the state tree's files.", (files, env, prefix) => files.files(env, prefix)),
  list_master_dirs: listing("List the state tree's folders.", (files, env, prefix) => files.dirs(env, prefix)),
  list_master_symlinks: listing(
    "Give the state tree's symbolic links and their targets.",
    async (files, env, prefix) => new Dict(await files.symlinks(env, prefix)),
  ),
  list_states: defineFunction({
    summary: "List the state tree's SLS names.",
    params: { saltenv },
    run: async (a, ctx) => {
      const paths = (await ctx.files.files(defaultSaltenv(ctx, a.saltenv))).filter((path) => path.endsWith('.sls'));
      const names = paths.map((path) => path.replace(/(\/init)?\.sls$/, '').replaceAll('/', '.'));
      return [...new Set(names)].sort(compareText);
    },
  }),
};
