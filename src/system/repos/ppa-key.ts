import { readFile } from 'node:fs/promises';
import { ArgumentError, CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { cacheSource } from '../../tree/fileserver/fetch.js';
import type { RemovalRequest } from './store.js';

/** With `keyid_ppa`, the request also names the key that Launchpad says signs the PPA. */
export async function withPpaKey(ctx: Context, repo: string, request: RemovalRequest): Promise<RemovalRequest> {
  if (!request.keyid_ppa) return request;
  const [, owner, name] =
    /^ppa:(?:ppa:)?([\w+-][\w.+-]*)\/([\w+-][\w.+-]*)$/.exec(request.ppa ? `ppa:${request.ppa}` : repo) ?? [];
  if (owner === undefined) throw new ArgumentError('keyid_ppa requires that a PPA be passed');
  const answer = await cacheSource(ctx, `https://launchpad.net/api/1.0/~${owner}/+archive/${name}`, 'base');
  const text = answer === undefined ? '' : await readFile(answer, 'utf8');
  const id = /"signing_key_fingerprint":\s*"[\dA-F]{32,}([\dA-F]{8})"/.exec(text)?.[1];
  if (id === undefined) throw new CommandError(`Launchpad names no signing key for ppa:${owner}/${name}`);
  return { ...request, keyid: [...request.keyid, id] };
}
