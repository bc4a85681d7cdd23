import type { Context } from '../../../plugin/context.js';
import type { FunctionTable } from '../../../plugin/function.js';
import { type Package, queryFunctions, queryRows } from './query.js';
import { compareRpmVersions } from './versions.js';

const FORMAT = '%{NAME}\t%{EPOCH}\t%{VERSION}-%{RELEASE}\t%{ARCH}\n';

async function read(ctx: Context): Promise<Package[]> {
  const rows = await queryRows(ctx, [
    'rpm',
    '--query',
    '--all',
    '--nodigest',
    '--nosignature',
    '--queryformat',
    FORMAT,
  ]);
  return rows
    .filter(([name]) => name !== 'gpg-pubkey')
    .map(([name = '', epoch = '', version = '', architecture]): Package => {
      const native = architecture === 'noarch' || architecture === ctx.grains.get('osarch');
      return {
        name: native ? name : `${name}.${architecture}`,
        version: /^[1-9]/.test(epoch) ? `${epoch}:${version}` : version,
        status: 'installed',
      };
    });
}

export const functions: FunctionTable = queryFunctions({ read, compare: compareRpmVersions });
