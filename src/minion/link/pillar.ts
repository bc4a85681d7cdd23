import { messageOf, SaltError } from '../../core/errors.js';
import { since } from '../../core/logger.js';
import type { MasterLink, PillarRequest } from '../../plugin/context.js';
import { compilePillarFor, type Host } from '../../runtime/local.js';
import { moduleFiles } from '../../tree/extensions/contract/files.js';
import { ModuleProcess } from '../../tree/extensions/module-process.js';
import { traverse } from '../../value/lookup.js';
import { updateInPlace } from '../../value/merge.js';
import { Dict, deepCopy, dict, type Value } from '../../value/value.js';

const PILLAR_KINDS = ['modules', 'pillar', 'renderers', 'sdb'] as const;

/** With `file_client: local`, a minion takes jobs from its master but files and pillar from its own roots. */
export function usesLocalRoots({ opts }: Host): boolean {
  return opts.get('file_client') === 'local';
}

export async function fetchPillar(host: Host, master: MasterLink, request: PillarRequest): Promise<Dict> {
  if (usesLocalRoots(host)) return compileLocally(host, request);
  const fields = dict({
    ver: '2',
    grains: request.grains,
    saltenv: request.saltenv,
    pillarenv: request.pillarenv,
    pillar_override: request.override ?? new Dict(),
    extra_minion_data: extraMinionData(host),
  });
  const started = performance.now();
  const pillar = await master.request('_pillar', fields, host.signal);
  host.renders?.add({ file: 'pillar', kind: 'on the master', count: 1, ms: performance.now() - started });
  host.log.at('profile')?.(`Got the pillar from the master in ${since(started)}`);
  if (pillar instanceof Dict) return pillar;
  throw new SaltError('The master sent pillar that is not a mapping. See its log.');
}

/** Each option of `pass_to_ext_pillars` that is set, under the same path as in the config. */
function extraMinionData({ opts }: Host): Dict {
  const extra = new Dict();
  for (const path of opts.get('pass_to_ext_pillars')) {
    const value = traverse(opts.data, path);
    if (value === undefined) continue;
    const nested = path.split(':').reduceRight<Value>((inner, key) => new Dict([[key, inner]]), deepCopy(value));
    updateInPlace(extra, nested as Dict, { mergeLists: true });
  }
  return extra;
}

/** Pillar can call the tree's own modules and plugins, which must not run in the daemon. */
async function compileLocally(host: Host, request: PillarRequest): Promise<Dict> {
  const { opts, log, signal } = host;
  if (PILLAR_KINDS.every((kind) => moduleFiles(opts, kind, log).length === 0))
    return compilePillarFor(host, opts.get('id'), request);
  const modules = new ModuleProcess(opts, log);
  try {
    return (await modules.run('pillar', dict({ ...request, observer: undefined }), 0, signal)) as Dict;
  } catch (error) {
    signal.throwIfAborted();
    return dict({ _errors: [`Pillar could not be rendered: ${messageOf(error)}`] });
  } finally {
    modules.close();
  }
}

/** Returns the pillar that jobs start with. */
export function fetchDefaultPillar(host: Host, master: MasterLink, grains: Dict): Promise<Dict> {
  const { opts } = host;
  const [saltenv = null, pillarenv = null] = [opts.get('saltenv'), opts.get('pillarenv')];
  return fetchPillar(host, master, { grains, saltenv, pillarenv });
}
