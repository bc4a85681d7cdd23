import type { ProviderTable } from '../../plugin/catalog.js';
import type { FunctionSpec } from '../../plugin/function.js';

export const builtinFunctions: ProviderTable<FunctionSpec> = {
  // In alphabetical order.
};
