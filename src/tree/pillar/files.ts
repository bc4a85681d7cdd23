import type { Context } from '../../plugin/context.js';
import type { FileClient } from '../../plugin/files.js';
import { Roots } from '../fileserver/backends/roots.js';
import { localFileClient } from '../fileserver/local-client.js';
import { SlsTree } from '../state/sls-tree.js';

/**
 * Gives the pillar files, which import from one another. To the functions that they call, `salt://` is still the state
 * tree.
 */
export function pillarFiles(
  ctx: Context,
  files: FileClient = localFileClient(new Roots(ctx.opts, 'pillar_roots')),
): SlsTree {
  return new SlsTree({ ...ctx, files, render: (request) => ctx.render({ ...request, imports: files }) }, 'pillar://');
}
