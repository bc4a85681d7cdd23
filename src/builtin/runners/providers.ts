import type { ProviderTable } from '../../plugin/catalog.js';
import type { FunctionSpec } from '../../plugin/function.js';

export const builtinRunners: ProviderTable<FunctionSpec> = {
  // In alphabetical order.
  batch: [{ load: async () => (await import('../batch.js')).functions }],
  cache: [{ load: async () => (await import('../cache/runners.js')).functions }],
  config: [{ load: async () => (await import('../config/runners.js')).functions }],
  event: [{ load: async () => (await import('../event/runners.js')).functions }],
  fileserver: [{ load: async () => (await import('../fileserver/runners.js')).functions }],
  git_pillar: [{ load: async () => (await import('../git-pillar.js')).functions }],
  jobs: [{ load: async () => (await import('../jobs/runners.js')).functions }],
  manage: [{ load: async () => (await import('../manage.js')).functions }],
  saltutil: [{ load: async () => (await import('../saltutil/runners.js')).functions }],
  mine: [{ load: async () => (await import('../mine/runners.js')).functions }],
  pillar: [{ load: async () => (await import('../pillar/runners.js')).functions }],
  salt: [{ load: async () => (await import('../salt/runners.js')).functions }],
  state: [{ load: async () => (await import('../state/runners.js')).functions }],
  test: [{ load: async () => (await import('../test/runners.js')).functions }],
  migrate: [{ load: async () => (await import('../../migrate/runners.js')).functions }],
};
