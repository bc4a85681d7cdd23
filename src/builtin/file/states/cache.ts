import { rmSync } from 'node:fs';
import type { Context } from '../../../plugin/context.js';
import { p } from '../../../plugin/params.js';
import {
  defineState,
  impossible,
  type Plan,
  pending,
  type StateTable,
  settled,
  succeeded,
} from '../../../plugin/state.js';
import type { Checksum } from '../../../system/files/checksums.js';
import { hashOf } from '../../../system/files/content.js';
import { isFile } from '../../../system/files/inspect.js';
import { signatureParams } from '../../../system/files/signatures.js';
import { Source } from '../../../system/files/sources.js';
import { downloadPath } from '../../../tree/fileserver/fetch.js';
import { str } from '../../../value/repr.js';
import { Dict, dict } from '../../../value/value.js';
import { verificationParams } from './shared-params.js';

const name = p.str('A salt:// or HTTP(S) URL, or a path');
const saltenv = p.str('The environment for a salt:// URL').default('base');

const cachedSignatureParams = { ...signatureParams, signature: p.unsupported('Use source_hash_sig.') };

function checkLocal(path: string, checksum: Checksum | undefined): Plan {
  if (!isFile(path)) return impossible(`File ${path} is not present on the minion`);
  const present = `File ${path} is present on the minion`;
  if (!checksum) return settled(present);
  const actual = hashOf({ path }, checksum.type);
  if (actual === checksum.digest) return settled(`${present} and has hash ${actual}`);
  return impossible(`${present}, but the hash (${actual}) does not match the specified hash (${checksum.digest})`);
}

/** The path of the minion's copy of a download or a served file, if it has one. */
async function cachedCopy(ctx: Context, { url, saltenv, served }: Source): Promise<string | undefined> {
  const path = served ? str(await ctx.call('cp.is_cached', [url, saltenv])) : downloadPath(ctx.opts, url);
  return isFile(path) ? path : undefined;
}

export const cacheStates: StateTable = {
  cached: defineState({
    summary: "Keep a copy of a file in the minion's cache.",
    params: { name, ...verificationParams, saltenv, ...cachedSignatureParams },
    async plan(a, ctx) {
      const source = new Source(ctx, a.name, a.saltenv, a.source_hash);
      source.requireSignatures({ ...a, signature: null }, !a.skip_verify);
      const checksum = await source.expectedChecksum(a);
      if (source.localPath !== undefined) return checkLocal(source.localPath, checksum);
      const type = checksum?.type ?? 'sha256';
      const kept = await cachedCopy(ctx, source);
      const old = kept === undefined ? null : hashOf({ path: kept }, type);
      if (source.isRemote && old === checksum?.digest) {
        return settled(`File is already cached to ${kept} with hash ${old}`, `File already cached: ${source.shown}`);
      }
      return pending(`File will be cached: ${source.shown}`, new Dict(), async () => {
        const fetched = await source.fetch({ checksum, use_etag: a.use_etag });
        // Without a master, `fetch` returns a served file's original.
        const path = source.served ? str(await ctx.call('cp.cache_file', [a.name, a.saltenv])) : fetched;
        const hash = hashOf({ path }, type);
        const comment = checksum ? `File is already cached to ${path} with hash ${hash}` : `File is cached to ${path}`;
        return succeeded(comment, dict({ hash: hash === old ? undefined : dict({ old, new: hash }) }));
      });
    },
  }),

  not_cached: defineState({
    summary: "Remove a file from the minion's cache.",
    params: { name, saltenv },
    async plan(a, ctx) {
      const source = new Source(ctx, a.name, a.saltenv);
      if (source.localPath !== undefined) return settled(`File ${source.localPath} is a local path, no action taken`);
      const path = await cachedCopy(ctx, source);
      if (path === undefined) return settled(`${source.shown} is not cached`);
      return pending(`${path} would be deleted`, dict({ deleted: true }), () => {
        rmSync(path, { force: true });
        return succeeded(`${path} was deleted`, dict({ deleted: true }));
      });
    },
  }),
};
