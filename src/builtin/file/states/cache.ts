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
      const kept = source.isRemote ? downloadPath(ctx.opts, a.name) : undefined;
      const old = kept !== undefined && isFile(kept) ? hashOf({ path: kept }, type) : null;
      if (old === checksum?.digest) {
        return settled(`File is already cached to ${kept} with hash ${old}`, `File already cached: ${source.shown}`);
      }
      return pending(`File will be cached: ${source.shown}`, new Dict(), async () => {
        const path = await source.fetch({ checksum, useEtag: a.use_etag });
        const hash = hashOf({ path }, type);
        const isNew = source.isRemote && hash !== old;
        return succeeded(`File is cached to ${path}`, isNew ? dict({ hash: dict({ old, new: hash }) }) : new Dict());
      });
    },
  }),

  not_cached: defineState({
    summary: "Remove a download from the minion's cache.",
    params: { name, saltenv },
    plan(a, ctx) {
      const source = new Source(ctx, a.name, a.saltenv);
      if (source.localPath !== undefined) return settled(`File ${source.localPath} is a local path, no action taken`);
      if (source.served)
        return impossible('Only HTTP(S) downloads can be removed. Use keep_source: False for salt:// files.');
      const path = downloadPath(ctx.opts, a.name);
      if (!isFile(path)) return settled(`${source.shown} is not cached`);
      return pending(`${path} would be deleted`, dict({ deleted: true }), () => {
        source.forget();
        return succeeded(`${path} was deleted`, dict({ deleted: true }));
      });
    },
  }),
};
