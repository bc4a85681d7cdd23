import { messageOf, SaltError } from '../../core/errors.js';
import type { MasterLink, PillarRequest } from '../../plugin/context.js';
import { compilePillarFor, type Host } from '../../runtime/local.js';
import { moduleFiles } from '../../tree/extensions/contract/files.js';
import { ModuleProcess } from '../../tree/extensions/module-process.js';
import { Dict, dict } from '../../value/value.js';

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
    extra_minion_data: new Dict(),
  });
  const pillar = await master.request('_pillar', fields, host.signal);
  if (pillar instanceof Dict) return pillar;
  throw new SaltError('The master sent pillar that is not a mapping. See its log.');
}

/** Pillar files can call the tree's own modules, which must not run in the daemon. */
async function compileLocally(host: Host, request: PillarRequest): Promise<Dict> {
  const { opts, log, signal } = host;
  if (moduleFiles(opts, 'modules', log).length === 0) return compilePillarFor(host, opts.get('id'), request);
  const modules = new ModuleProcess(opts, log);
  try {
    return (await modules.run('pillar', dict({ ...request }), 0, signal)) as Dict;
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
