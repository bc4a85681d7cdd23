import type { ProviderTable } from '../../plugin/catalog.js';
import type { FunctionSpec } from '../../plugin/function.js';

export const builtinRunners: ProviderTable<FunctionSpec> = {
  // In alphabetical order.
  batch: [{ load: async () => (await import('./batch.js')).functions }],
  cache: [{ load: async () => (await import('./cache.js')).functions }],
  config: [{ load: async () => (await import('./config.js')).functions }],
  event: [{ load: async () => (await import('./event.js')).functions }],
  fileserver: [{ load: async () => (await import('./fileserver.js')).functions }],
  git_pillar: [{ load: async () => (await import('./git-pillar.js')).functions }],
  jobs: [{ load: async () => (await import('./jobs.js')).functions }],
  manage: [{ load: async () => (await import('./manage.js')).functions }],
  saltutil: [{ load: async () => (await import('./saltutil.js')).functions }],
  mine: [{ load: async () => (await import('./mine.js')).functions }],
  pillar: [{ load: async () => (await import('./pillar.js')).functions }],
  salt: [{ load: async () => (await import('./salt.js')).functions }],
  state: [{ load: async () => (await import('./state.js')).functions }],
  test: [{ load: async () => (await import('./test.js')).functions }],
  migrate: [{ load: async () => (await import('./migrate.js')).functions }],
};
