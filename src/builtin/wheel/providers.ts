import type { ProviderTable } from '../../plugin/catalog.js';
import type { FunctionSpec } from '../../plugin/function.js';

export const builtinWheel: ProviderTable<FunctionSpec> = {
  // In alphabetical order.
  config: [{ load: async () => (await import('../config/wheel.js')).functions }],
  key: [{ load: async () => (await import('../key/wheel.js')).functions }],
  minions: [{ load: async () => (await import('../minions.js')).functions }],
};
