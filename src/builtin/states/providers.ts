import type { ProviderTable } from '../../plugin/catalog.js';
import type { StateSpec } from '../../plugin/state.js';

export const builtinStates: ProviderTable<StateSpec> = {
  // In alphabetical order.
  archive: [{ load: async () => (await import('./archive.js')).states }],
  cmd: [{ load: async () => (await import('./cmd.js')).states }],
  environ: [{ load: async () => (await import('./environ.js')).states }],
  grains: [{ load: async () => (await import('./grains.js')).states }],
  module: [{ load: async () => (await import('./module.js')).states }],
  stateconf: [{ load: async () => (await import('./stateconf.js')).states }],
  test: [{ load: async () => (await import('./test.js')).states }],
  file: [{ load: async () => (await import('./file.js')).states }],
};
