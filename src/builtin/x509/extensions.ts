import { CommandError } from '../../core/errors.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import { type Asn1, bytesOf, decode, der, encode, flagOf, oidOf, partsOf } from './der.js';
import { EXTENSION_KINDS, type ExtensionKind, type Parties } from './extension-kinds.js';

export type ExtensionName = keyof typeof EXTENSION_KINDS;

export interface Extension {
  readonly oid: string;
  readonly critical: boolean;
  readonly value: Buffer;
}

// biome-ignore format: the names read best as rows.
export const CERTIFICATE_EXTENSIONS: readonly ExtensionName[] = [
  'basicConstraints', 'keyUsage', 'extendedKeyUsage', 'subjectKeyIdentifier', 'authorityKeyIdentifier', 'issuerAltName',
  'authorityInfoAccess', 'subjectAltName', 'crlDistributionPoints', 'certificatePolicies', 'policyConstraints',
  'inhibitAnyPolicy', 'nameConstraints', 'noCheck', 'tlsfeature',
];

const ABOUT_THE_ISSUER = ['authorityKeyIdentifier', 'issuerAltName', 'authorityInfoAccess', 'crlDistributionPoints'];

export const REQUEST_EXTENSIONS = CERTIFICATE_EXTENSIONS.filter((name) => !ABOUT_THE_ISSUER.includes(name));

const KINDS: readonly [string, ExtensionKind][] = Object.entries(EXTENSION_KINDS);

/** An extension is written as in OpenSSL's config, as a list or as a mapping, and each has its way to say `critical`. */
function itemsOf(written: Value): { critical: boolean; items: readonly Value[] } {
  if (written instanceof Dict) {
    const rest = new Dict(written);
    rest.delete('critical');
    return { critical: truthy(written.get('critical')), items: rest.size > 0 ? [rest] : [] };
  }
  const split = (text: string): string[] =>
    text
      .replace(/^critical\s/, 'critical,')
      .split(',')
      .map((item) => item.trim());
  const all = typeof written === 'string' ? split(written) : (sequenceOf(written) ?? [written]);
  return { critical: all.includes('critical'), items: all.filter((item) => item !== 'critical' && item !== '') };
}

function buildExtension(name: ExtensionName, written: Value, parties: Parties): Extension {
  const kind: ExtensionKind = EXTENSION_KINDS[name];
  const { critical, items } = itemsOf(written);
  if (critical && kind.neverCritical) throw new CommandError(`${name} must be marked as non-critical`);
  try {
    if (items.length === 0 && name !== 'noCheck') throw new CommandError('It is empty');
    return { oid: kind.oid, critical, value: encode(kind.build(items, parties)) };
  } catch (error) {
    throw error instanceof CommandError
      ? new CommandError(`Invalid configuration for ${name}: ${error.message}`)
      : error;
  }
}

/** Builds those of the named extensions that are among the arguments, and are not None or False. */
export function buildExtensions(names: readonly ExtensionName[], given: Dict, parties: Parties): Extension[] {
  return names.flatMap((name) => {
    const written = given.get(name) ?? null;
    return written === null || written === false ? [] : buildExtension(name, written, parties);
  });
}

/** As `buildExtensions`, in the order of a mapping. Salt passes over other names in it, so they only get a warning. */
export function buildListed(
  allowed: readonly ExtensionName[],
  given: Dict,
  parties: Parties,
  warn: (text: string) => void,
): Extension[] {
  const names = [...given.keys()].flatMap((key) => {
    const name = allowed.find((one) => one === key);
    if (!name) warn(`The extension '${str(key)}' has no effect here. Valid: ${allowed.join(', ')}`);
    return name ?? [];
  });
  return buildExtensions(names, given, parties);
}

export function encodeExtensions(extensions: readonly Extension[]): Asn1 | undefined {
  const each = extensions.map(({ oid, critical, value }) =>
    der.sequence(der.oid(oid), der.flag(critical), der.octets(value)),
  );
  return each.length > 0 ? der.list(each) : undefined;
}

export function parseExtensions(list: Asn1 | undefined): Extension[] {
  return (list ? partsOf(list) : []).map(partsOf).map((parts) => ({
    oid: oidOf(parts[0]),
    critical: parts.length > 2 && flagOf(parts[1]),
    value: bytesOf(parts.at(-1)),
  }));
}

export function findExtension(extensions: readonly Extension[], name: ExtensionName): Extension | undefined {
  return extensions.find(({ oid }) => oid === EXTENSION_KINDS[name].oid);
}

export function extensionValue(extensions: readonly Extension[], name: ExtensionName): Asn1 | undefined {
  const found = findExtension(extensions, name);
  return found && decode(found.value);
}

export function describeExtensions(extensions: readonly Extension[]): Dict {
  const described = new Dict();
  for (const [name, kind] of KINDS) {
    const found = extensions.find(({ oid }) => oid === kind.oid);
    if (found) described.set(name, dict({ critical: found.critical, ...kind.show(decode(found.value)) }));
  }
  return described;
}

/** What was added, changed and removed among things with these keys, or undefined if nothing was. */
export function listChanges<T>(
  old: ReadonlyMap<string, T>,
  wanted: ReadonlyMap<string, T>,
  same: (a: T, b: T) => boolean,
): Dict | undefined {
  const added = [...wanted.keys()].filter((key) => !old.has(key));
  const changed = [...wanted].filter(([key, value]) => !same(old.get(key) ?? value, value)).map(([key]) => key);
  const removed = [...old.keys()].filter((key) => !wanted.has(key));
  return added.length + changed.length + removed.length > 0 ? dict({ added, changed, removed }) : undefined;
}

export function extensionChanges(old: readonly Extension[], wanted: readonly Extension[]): Dict | undefined {
  const byName = (extensions: readonly Extension[]): Map<string, Extension> =>
    new Map(
      extensions.map((extension) => {
        const [name, kind] = KINDS.find(([, { oid }]) => oid === extension.oid) ?? [];
        return [kind?.reported ?? name ?? extension.oid, extension];
      }),
    );
  return listChanges(byName(old), byName(wanted), (a, b) => a.critical === b.critical && a.value.equals(b.value));
}
