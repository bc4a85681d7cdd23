import type { ProviderTable } from '../../plugin/catalog.js';
import type { FunctionSpec } from '../../plugin/function.js';

export const builtinWheel: ProviderTable<FunctionSpec> = {
  // In alphabetical order.
  key: [{ load: async () => (await import('./key.js')).functions }],
};
