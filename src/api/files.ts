import { constants } from 'node:fs';
import { open, readlink, realpath } from 'node:fs/promises';
import { extname } from 'node:path';
import type { FastifyReply } from 'fastify';
import { confine, isWithin } from '../core/confine.js';
import { errorCode } from '../core/errors.js';
import { HttpError } from './http-error.js';
import type { ApiRequest } from './request.js';

const ABSENT = ['ENOENT', 'ENOTDIR', 'ELOOP', 'ENAMETOOLONG', 'ENXIO'];

/** A browser refuses a script or a style sheet of the wrong type. */
const TYPES: ReadonlyMap<string, string> = new Map([
  ['.css', 'text/css; charset=utf-8'],
  ['.gif', 'image/gif'],
  ['.htm', 'text/html; charset=utf-8'],
  ['.html', 'text/html; charset=utf-8'],
  ['.ico', 'image/vnd.microsoft.icon'],
  ['.jpeg', 'image/jpeg'],
  ['.jpg', 'image/jpeg'],
  ['.js', 'text/javascript; charset=utf-8'],
  ['.json', 'application/json'],
  ['.map', 'application/json'],
  ['.mjs', 'text/javascript; charset=utf-8'],
  ['.otf', 'font/otf'],
  ['.pdf', 'application/pdf'],
  ['.png', 'image/png'],
  ['.svg', 'image/svg+xml'],
  ['.ttf', 'font/ttf'],
  ['.txt', 'text/plain; charset=utf-8'],
  ['.wasm', 'application/wasm'],
  ['.webmanifest', 'application/manifest+json'],
  ['.webp', 'image/webp'],
  ['.woff', 'font/woff'],
  ['.woff2', 'font/woff2'],
  ['.xml', 'application/xml'],
]);

/** Sends the file that the rest of the request's path names. Hidden files, and links that lead out, do not exist. */
export async function sendFrom(request: ApiRequest, folder: string): Promise<FastifyReply> {
  const path = /(^|\/)\./.test(request.tail) ? undefined : confine(folder, request.tail);
  if (path === undefined) throw noSuchFile();
  const [root, real] = await Promise.all([realpath(folder), realpath(path)]).catch(explainFailure);
  if (!isWithin(root, real)) throw noSuchFile();
  return sendFile(request, real, { name: path, root });
}

/** `name` gives the type. With `root`, the file that was opened must lie there. */
export async function sendFile(
  { raw, reply }: ApiRequest,
  path: string,
  { name = path, root }: { name?: string; root?: string } = {},
): Promise<FastifyReply> {
  // Opening a named pipe would otherwise wait for its writer.
  const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK).catch(explainFailure);
  let streaming = false;
  try {
    // A link may have been put in the way since the path was checked.
    if (root !== undefined && !isWithin(root, await readlink(`/proc/self/fd/${file.fd}`))) throw noSuchFile();
    const stats = await file.stat();
    if (!stats.isFile()) throw noSuchFile();
    const tag = `"${stats.size}-${stats.mtimeMs}"`;
    reply.headers({ 'Cache-Control': 'no-cache', ETag: tag });
    if (raw.headers['if-none-match'] === tag) return reply.status(304).send();
    reply.type(TYPES.get(extname(name).toLowerCase()) ?? 'application/octet-stream');
    reply.header('Content-Length', stats.size);
    if (raw.method === 'HEAD' || stats.size === 0) return reply.send();
    streaming = true;
    return reply.send(file.createReadStream({ end: stats.size - 1 }));
  } finally {
    if (!streaming) await file.close();
  }
}

function noSuchFile(): HttpError {
  return new HttpError(404, 'There is no such file.');
}

function explainFailure(error: unknown): never {
  const code = errorCode(error) ?? '';
  if (code === 'EACCES') throw new HttpError(403, "salt-api's account may not read this file.");
  throw ABSENT.includes(code) ? noSuchFile() : error;
}
