import type { ProviderTable } from '../../plugin/catalog.js';
import type { FunctionSpec } from '../../plugin/function.js';
import { Dict, type Value } from '../../value/value.js';

/** A plain command only waits for its process. One with `template`, by keyword or position, needs a job process. */
function rendersNothing(name: string, wireArg: readonly Value[]): boolean {
  const plain = (item: Value, at: number): boolean => (item instanceof Dict ? !item.has('template') : at === 0);
  return !name.startsWith('cmd.script') && wireArg.every(plain);
}

export const builtinFunctions: ProviderTable<FunctionSpec> = {
  // In alphabetical order.
  cmd: [{ load: async () => (await import('./cmd.js')).functions, light: rendersNothing }],
  saltutil: [{ load: async () => (await import('./saltutil.js')).functions, light: true }],
  state: [{ load: async () => (await import('./state.js')).functions }],
  test: [{ load: async () => (await import('./test.js')).functions, light: true }],
};
