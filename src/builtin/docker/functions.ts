import type { FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { Dict, Tuple } from '../../value/value.js';
import { commandFunctions } from './commands.js';
import { containerFunctions, inspectContainer } from './containers.js';
import { dockerFunction, EngineError, filtersOf, textAt, undefinedIfAbsent } from './engine.js';
import { imageFunctions, inspectImage } from './images.js';
import { inspectNetwork, networkFunctions } from './networks.js';
import { strings } from './options.js';
import { inspectVolume, volumeFunctions } from './volumes.js';

const pruneParams = {
  containers: p.bool('Remove stopped containers').default(false),
  networks: p.bool('Remove unused networks').default(false),
  images: p.bool('Remove images that have no tags or, with `dangling=False`, all unused ones').default(false),
  build: p.bool('Empty the build cache').default(false),
  volumes: p.bool('Remove unused volumes').default(false),
  system: p.bool('Prune the first four; the default is True if none of the five is chosen').optional(),
  filters: p.extra("The engine's filters, such as `until` and `label`"),
};

export const functions: FunctionTable = {
  ...containerFunctions,
  ...commandFunctions,
  ...imageFunctions,
  ...networkFunctions,
  ...volumeFunctions,
  info: dockerFunction('Describe the engine.', {}, (engine) => engine.get('/info')),
  version: dockerFunction("Give the engine's version.", {}, async (engine) => {
    const found = await engine.get('/version');
    for (const key of ['Version', 'ApiVersion']) {
      const digits = /^\d+(\.\d+)*/.exec(textAt(found, key))?.[0];
      if (digits) found.set(`${key}Info`, new Tuple(digits.split('.').map(Number)));
    }
    return found;
  }),
  inspect: dockerFunction(
    'Describe a container, image, volume or network.',
    { name: p.str('Its name or ID') },
    async (engine, { name }) => {
      const kinds = name.includes('/', 1)
        ? [inspectImage]
        : [inspectContainer, inspectImage, inspectVolume, inspectNetwork];
      for (const inspect of kinds) {
        const found = await inspect(engine, name).catch(undefinedIfAbsent);
        if (found) return found;
      }
      throw new EngineError(404, `No such image/container/volume/network: ${name}`);
    },
  ),
  prune: dockerFunction('Remove what is not in use.', pruneParams, async (engine, a) => {
    const kinds = ['containers', 'images', 'networks', 'build', 'volumes'] as const;
    const system = a.system ?? !kinds.some((kind) => a[kind]);
    const lists = Array.from(
      a.filters,
      ([key, value]) => [key, typeof value === 'string' ? strings(value) : value] as const,
    );
    const request = { query: { filters: filtersOf(new Dict(lists)) }, takes: Infinity };
    const result = new Dict();
    for (const kind of kinds) {
      if (a[kind] || (system && kind !== 'volumes')) result.set(kind, await engine.post(`/${kind}/prune`, request));
    }
    return result;
  }),
};
