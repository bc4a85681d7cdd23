import { createHash } from 'node:crypto';
import { mkdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Opts } from '../../config/opts.js';
import { replaceAtomic, writeAtomic } from '../../core/atomic-write.js';
import { CommandError, errorCode } from '../../core/errors.js';
import { redactUrl } from '../../core/redact.js';
import type { Context } from '../../plugin/context.js';
import { parseSaltUrl } from './url.js';

export interface FetchOptions {
  /** False accepts any certificate. */
  readonly verifySsl?: boolean;
  /** Whether the server may answer that the cached copy is still current. */
  readonly useEtag?: boolean;
  /** Says whether a copy that was downloaded earlier will do, for example because it has the expected hash. */
  readonly isCurrent?: (cachedPath: string) => Promise<boolean>;
}

type FetchContext = Pick<Context, 'opts' | 'files' | 'signal' | 'log'>;

export function isHttpUrl(url: string): boolean {
  return /^https?:\/\//i.test(url);
}

/**
 * Gives a local file, for reading only, with the content of a `salt://`, `file://` or HTTP(S) URL or of a path. The
 * result is undefined if a `salt://` or local file does not exist. A download that fails throws a CommandError.
 */
export async function cacheSource(
  ctx: FetchContext,
  url: string,
  saltenv: string,
  options: FetchOptions = {},
): Promise<string | undefined> {
  const served = parseSaltUrl(url, saltenv);
  if (served) return ctx.files.cache(served.saltenv, served.path);
  if (isHttpUrl(url)) return cacheDownload(ctx, url, options);
  const path = url.replace(/^file:\/\//i, '');
  if (/^[a-z][a-z\d+.-]*:\/\//i.test(path)) {
    throw new CommandError(`Unable to fetch ${redactUrl(url)}: only salt, file, http and https URLs are supported`);
  }
  if (!path.startsWith('/')) throw new CommandError(`Path '${path}' is not absolute`);
  return (await isFile(path)) ? path : undefined;
}

/** Where a download is kept. The name comes from a hash, so a URL can neither choose it nor leak through it. */
export function downloadPath(opts: Opts, url: string): string {
  return join(opts.get('cachedir'), 'extrn_files', createHash('sha256').update(url).digest('hex'));
}

async function cacheDownload({ opts, signal, log }: FetchContext, url: string, options: FetchOptions): Promise<string> {
  const path = downloadPath(opts, url);
  const cached = await isFile(path);
  if (cached && (await options.isCurrent?.(path))) return path;
  const etagPath = `${path}.etag`;
  const known = cached && options.useEtag && (await isFile(etagPath)) ? await readFile(etagPath, 'utf8') : undefined;
  const { exchange } = await import('./http.js');
  const request = {
    url,
    verifyTls: options.verifySsl ?? true,
    headers: known ? { 'if-none-match': known } : undefined,
  };
  await mkdir(join(path, '..'), { recursive: true, mode: 0o700 });
  await exchange({ opts, signal, log }, request, async ({ status, reason, headers: { etag }, body }) => {
    if (status === 304 && known) return;
    if (!isSuccess(status)) throw new CommandError(`HTTP ${status} ${reason}`.trim());
    await rm(etagPath, { force: true });
    await replaceAtomic(path, (file) => writeFile(file, body), { mode: 0o600 });
    if (etag !== undefined && options.useEtag) await writeAtomic(etagPath, etag, { mode: 0o600 });
  });
  return path;
}

/** Whether the server has something at this URL. The connection is dropped before the body. */
export async function isReachable(
  { opts, signal, log }: FetchContext,
  url: string,
  verifyTls = true,
): Promise<boolean> {
  const { exchange } = await import('./http.js');
  try {
    return await exchange({ opts, signal, log }, { url, verifyTls }, async ({ status }) => isSuccess(status));
  } catch (error) {
    if (error instanceof CommandError) return false;
    throw error;
  }
}

function isSuccess(status: number): boolean {
  return status >= 200 && status <= 299;
}

async function isFile(path: string): Promise<boolean> {
  try {
    return (await stat(path)).isFile();
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return false;
    throw error;
  }
}
