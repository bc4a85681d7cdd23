import { readdirSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { confine } from '../../core/confine.js';
import { CommandError } from '../../core/errors.js';
import { redactUrl } from '../../core/redact.js';
import type { Context } from '../../plugin/context.js';
import { lookingAhead } from '../../plugin/files.js';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { parseChecksum } from '../../system/files/checksums.js';
import { hashOf, holds } from '../../system/files/content.js';
import { isDirectory, isFile } from '../../system/files/inspect.js';
import { pathFilter } from '../../system/files/patterns.js';
import { replaceFile } from '../../system/files/replace-file.js';
import { cacheSource, downloadPath, type FetchOptions, isHttpUrl } from '../../tree/fileserver/fetch.js';
import { parseSaltUrl, type SaltLocation } from '../../tree/fileserver/url.js';
import { defaultSaltenv } from '../../tree/render/templates.js';
import { str } from '../../value/repr.js';
import { sequenceOf, type Value } from '../../value/value.js';

export const saltenv = p.str('The environment; by default the `saltenv` option, or `base`').optional();
export const source = p.str('A `salt://`, HTTP(S) or `file://` URL, or a path');
export const source_hash = p.str('The expected digest of a download; a cached copy that has it is reused').optional();

/** A missing source is logged, and gets Salt's answer with a failing status. */
export function missing(ctx: Context, url: string, answer: Value): Outcome {
  ctx.log.error(`${redactUrl(url)} does not exist`);
  return new Outcome(answer, 1);
}

export function within(folder: string, relative: string): string {
  const path = confine(folder, relative);
  if (path === undefined) throw new CommandError(`The path '${relative}' leads outside ${folder}`);
  return path;
}

function cachePath({ opts }: Context, { saltenv: env, path }: SaltLocation): string {
  return within(within(join(opts.get('cachedir'), 'files'), env), path);
}

function localCopies({ opts }: Context): string {
  return join(opts.get('cachedir'), 'localfiles');
}

export interface ServedFolder {
  readonly env: string;
  readonly folder: string;
  readonly files: string[];
  readonly emptyDirs: string[];
}

/** The files and empty folders below the folder that a `salt://` URL names. */
export async function servedFolder(ctx: Context, url: string, givenEnv: string | null): Promise<ServedFolder> {
  const location = parseSaltUrl(url, defaultSaltenv(ctx, givenEnv));
  if (!location) throw new CommandError(`Unsupported path: ${redactUrl(url)} is not a salt:// URL`);
  const [env, folder] = [location.saltenv, location.path.replace(/\/+$/, '')];
  const inside = (path: string): boolean => folder === '' || path.startsWith(`${folder}/`);
  const [files, emptyDirs] = await Promise.all([ctx.files.files(env, folder), ctx.files.emptyDirs(env, folder)]);
  return { env, folder, files: files.filter(inside), emptyDirs: emptyDirs.filter(inside) };
}

/** Without a master the served file is the original, which a caller must not be handed as its own copy. */
async function cacheServed(ctx: Context, location: SaltLocation): Promise<string | undefined> {
  const path = await ctx.files.cache(location.saltenv, location.path);
  if (path === undefined) return undefined;
  const copy = cachePath(ctx, location);
  if (path !== copy && !(isFile(copy) && holds(copy, { path }))) {
    await mkdir(dirname(copy), { recursive: true, mode: 0o700 });
    await replaceFile(copy, { path }, { mode: 0o600 });
  }
  return copy;
}

export async function cacheCopy(
  ctx: Context,
  url: string,
  a: { saltenv: string | null; source_hash?: string | null },
  options: FetchOptions = {},
): Promise<string | undefined> {
  const env = defaultSaltenv(ctx, a.saltenv);
  const location = parseSaltUrl(url, env);
  if (location) return cacheServed(ctx, location);
  if (!a.source_hash || !isHttpUrl(url)) return cacheSource(ctx, url, env, options);
  const { type: algorithm, digest } = parseChecksum(a.source_hash);
  const isCurrent = async (path: string): Promise<boolean> => hashOf({ path }, algorithm) === digest;
  const path = await cacheSource(ctx, url, env, { ...options, isCurrent });
  if (path !== undefined && !(await isCurrent(path))) {
    throw new CommandError(`${redactUrl(url)} does not have the ${algorithm} digest ${digest}`);
  }
  return path;
}

function cacheAll(ctx: Context, saltenv: string, paths: readonly string[]): Promise<string[]> {
  return lookingAhead(ctx.files, async () => {
    const files = paths.map((path) => ({ saltenv, path }));
    ctx.files.lookAhead?.expect(files);
    const copies: string[] = [];
    for (const file of files) copies.push((await cacheServed(ctx, file)) ?? '');
    return copies.filter(Boolean);
  });
}

function destinationOf(ctx: Context, url: string, env: string | null): string {
  const location = parseSaltUrl(url, defaultSaltenv(ctx, env));
  if (location) return cachePath(ctx, location);
  return isHttpUrl(url) ? downloadPath(ctx.opts, url) : url.replace(/^file:\/\//, '');
}

export const cacheFunctions: FunctionTable = {
  cache_file: defineFunction({
    summary: "Copy a file into the minion's cache and give its path there.",
    params: {
      path: source,
      saltenv,
      source_hash,
      verify_ssl: p.bool("Check an HTTPS server's certificate").default(true),
      use_etag: p.bool('Let an HTTP server say that the cached copy is current').default(false),
    },
    examples: ["salt '*' cp.cache_file salt://app/release.tar.gz"],
    run: async (a, ctx) =>
      (await cacheCopy(ctx, a.path, a, { verifySsl: a.verify_ssl, useEtag: a.use_etag })) ??
      missing(ctx, a.path, false),
  }),
  cache_files: defineFunction({
    summary: "Copy several files into the minion's cache and give their paths there.",
    params: { paths: p.any('A list of URLs, or one text with commas between them'), saltenv },
    run: async (a, ctx) => {
      const copies: (string | false)[] = [];
      for (const url of sequenceOf(a.paths)?.map(str) ?? str(a.paths).split(','))
        copies.push((await cacheCopy(ctx, url, a)) ?? false);
      return new Outcome(copies, Number(copies.includes(false)));
    },
  }),
  cache_dir: defineFunction({
    summary: "Copy a folder of the state tree into the minion's cache and list its files there.",
    params: {
      path: p.str('A `salt://` URL'),
      saltenv,
      include_empty: p.bool('Create empty folders too').default(false),
      include_pat: p.strings('Only paths that match a glob, or a regular expression after `E@`').optional(),
      exclude_pat: p.strings('Not paths that match').optional(),
    },
    run: async (a, ctx) => {
      const { env, files, emptyDirs } = await servedFolder(ctx, a.path, a.saltenv);
      const paths = files.filter(pathFilter(a.include_pat, a.exclude_pat));
      const empty = a.include_empty ? emptyDirs : [];
      const folders = empty.map((path) => cachePath(ctx, { saltenv: env, path }));
      for (const path of folders) await mkdir(path, { recursive: true, mode: 0o700 });
      return [...(await cacheAll(ctx, env, paths)), ...folders];
    },
  }),
  cache_local_file: defineFunction({
    summary: "Copy one of the minion's own files into its cache, and give its path there.",
    params: { path: p.str('The file') },
    run: async (a, ctx) => {
      if (!isFile(a.path)) return missing(ctx, a.path, '');
      const copy = join(localCopies(ctx), resolve(a.path));
      await mkdir(dirname(copy), { recursive: true, mode: 0o700 });
      await replaceFile(copy, a, { mode: 0o600 });
      return copy;
    },
  }),
  cache_master: defineFunction({
    summary: "Copy a whole environment into the minion's cache.",
    params: { saltenv },
    run: async (a, ctx) =>
      cacheAll(ctx, defaultSaltenv(ctx, a.saltenv), await ctx.files.files(defaultSaltenv(ctx, a.saltenv))),
  }),
  cache_dest: defineFunction({
    summary: 'Give the path that a file has, or would have, in the cache.',
    params: { url: source, saltenv },
    run: (a, ctx) => destinationOf(ctx, a.url, a.saltenv),
  }),
  is_cached: defineFunction({
    summary: "Give a file's path in the cache, or '' if it is not there.",
    params: { path: p.str('A `salt://` or HTTP(S) URL'), saltenv },
    run: (a, ctx) => {
      const url = a.path.includes('://') ? a.path : `salt://${a.path.replace(/^\/+/, '')}`;
      const path = destinationOf(ctx, url, a.saltenv);
      return isFile(path) ? path : '';
    },
  }),
  list_minion: defineFunction({
    summary: "List an environment's files in the minion's cache, and the copies of its own files.",
    params: { saltenv },
    run: (a, ctx) => {
      const served = cachePath(ctx, { saltenv: defaultSaltenv(ctx, a.saltenv), path: '' });
      return [served, localCopies(ctx)]
        .filter(isDirectory)
        .flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, String(name))))
        .filter(isFile)
        .sort();
    },
  }),
};
