import type { Dict, Value } from '../value/value.js';

/** For a provider that suits only these families of operating systems. */
export function unlessFamily(...families: readonly Value[]): (grains: Dict) => string | undefined {
  const reason = 'There is no provider for this operating system.';
  return (grains) => (families.includes(grains.get('os_family') ?? null) ? undefined : reason);
}
