import type { Context } from '../../../plugin/context.js';
import type { FunctionTable } from '../../../plugin/function.js';
import { type Package, queryFunctions, queryRows } from './query.js';
import { compareDebianVersions } from './versions.js';

const FORMAT = ['Package', 'Version', 'Architecture', 'Status'].map((field) => `\${${field}}`).join('\t');

async function read(ctx: Context): Promise<Package[]> {
  const rows = await queryRows(ctx, ['dpkg-query', '--show', '--showformat', `${FORMAT}\n`]);
  return rows.flatMap(([name = '', version = '', architecture, progress = '']) => {
    const native = architecture === 'all' || architecture === ctx.grains.get('osarch');
    const status = statusOf(progress);
    return status ? [{ name: native ? name : `${name}:${architecture}`, version, status }] : [];
  });
}

/** A package that is only half installed or unpacked counts as absent, so that a state will finish the work. */
function statusOf(progress: string): Package['status'] | undefined {
  const [wanted, , actual] = progress.split(' ');
  if (actual === 'config-files') return 'removed';
  if (!['installed', 'triggers-pending', 'triggers-awaited'].includes(actual ?? '')) return undefined;
  return wanted === 'purge' ? 'purge_desired' : 'installed';
}

export const functions: FunctionTable = queryFunctions({ read, compare: compareDebianVersions });
