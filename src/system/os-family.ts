import { NO_PROVIDER } from '../plugin/providers.js';
import type { Dict, Value } from '../value/value.js';

/** The test of a provider that suits only these families of operating systems. */
export function onFamily(...families: readonly Value[]): (grains: Dict) => boolean {
  return (grains) => families.includes(grains.get('os_family') ?? null);
}

/** The same test for a subject with no registry, which gives the reason where it fails. */
export function unlessFamily(...families: readonly Value[]): (grains: Dict) => string | undefined {
  return (grains) => (onFamily(...families)(grains) ? undefined : NO_PROVIDER);
}
