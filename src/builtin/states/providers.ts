import type { ProviderTable } from '../../plugin/catalog.js';
import type { StateSpec } from '../../plugin/state.js';

export const builtinStates: ProviderTable<StateSpec> = {
  // In alphabetical order.
};
