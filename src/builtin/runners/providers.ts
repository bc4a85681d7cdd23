import type { ProviderTable } from '../../plugin/catalog.js';
import type { FunctionSpec } from '../../plugin/function.js';

export const builtinRunners: ProviderTable<FunctionSpec> = {
  // In alphabetical order.
  event: [{ load: async () => (await import('./event.js')).functions }],
  jobs: [{ load: async () => (await import('./jobs.js')).functions }],
  manage: [{ load: async () => (await import('./manage.js')).functions }],
  saltutil: [{ load: async () => (await import('./saltutil.js')).functions }],
};
