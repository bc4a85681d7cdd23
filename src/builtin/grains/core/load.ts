import { createHash } from 'node:crypto';
import type { Opts } from '../../../config/opts.js';
import { type Logger, since } from '../../../core/logger.js';
import { SALT_VERSION, SALT_VERSION_INFO, saltpanRelease } from '../../../core/version.js';
import { HostFiles } from '../../../system/host-files.js';
import { moduleFiles } from '../../../tree/extensions/contract/files.js';
import { updateInPlace } from '../../../value/merge.js';
import { str } from '../../../value/repr.js';
import { Dict, deepCopy, dict } from '../../../value/value.js';
import { distributionGrains } from './distribution.js';
import { hardwareGrains } from './hardware.js';
import { networkGrains } from './network.js';
import { readGrainsFile } from './static.js';
import { processGrains, systemGrains } from './system.js';

/** The core grains, overlaid with a tree's own, the `grains` file and the `grains` option, in that order. */
export async function loadGrains(opts: Opts, log: Logger): Promise<Dict> {
  if (opts.get('skip_grains')) return new Dict();
  const started = performance.now();
  const host = new HostFiles();
  const [network, own, fromFile] = await Promise.all([
    networkGrains(host, opts.get('enable_fqdns_grains'), log),
    processGrains(host),
    readGrainsFile(opts),
  ]);
  const grains = identityGrains(opts);
  for (const part of [network, systemGrains(host), distributionGrains(host), hardwareGrains(host), own]) {
    grains.update(part);
  }
  const overlay = (part: Dict): unknown =>
    opts.get('grains_deep_merge') ? updateInPlace(grains, part, {}) : grains.update(part);
  const modules = moduleFiles(opts, 'grains', log);
  if (modules.length > 0) await (await import('./custom.js')).addCustomGrains(modules, grains, { opts, log, overlay });
  overlay(fromFile);
  await dropBlacklisted(grains, opts.get('grains_blacklist'));
  overlay(deepCopy(opts.get('grains')));
  log.at('profile')?.(`Loaded the grains in ${since(started)}`);
  return grains;
}

function identityGrains(opts: Opts): Dict {
  const id = opts.get('id');
  return dict({
    id,
    master: deepCopy(opts.data.get('master') ?? ''),
    server_id: createHash('sha256').update(id).digest().readUInt32BE(28) % 2 ** 31,
    append_domain: opts.data.get('append_domain') || undefined,
    saltversion: SALT_VERSION,
    saltversioninfo: [...SALT_VERSION_INFO],
    // Trees compare it to tell Python 2 from 3; this is the release whose rules templates follow here.
    pythonversion: [3, 11, 0, 'final', 0],
    saltpanversion: saltpanRelease(),
  });
}

async function dropBlacklisted(grains: Dict, patterns: readonly string[]): Promise<void> {
  if (patterns.length === 0) return;
  const { matchesExpression } = await import('../../../value/expression-match.js');
  for (const name of [...grains.keys()]) {
    if (patterns.some((pattern) => matchesExpression(str(name), pattern))) grains.delete(name);
  }
}
