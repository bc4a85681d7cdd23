import { nearestName } from '../core/suggest.js';
import { equal } from '../value/compare.js';
import { repr } from '../value/repr.js';
import { isSdbReference } from '../value/sdb-reference.js';
import { Dict, dict, truthy, typeName, type Value } from '../value/value.js';
import { ABSENT_FEATURE_OPTIONS } from './options/absent.js';
import { IGNORED_OPTIONS } from './options/ignored.js';
import { fromLiteral, type Literal, type MissingOptions, type Option, type Role } from './options/option.js';
import { REFUSED_ALGORITHMS, REFUSED_OPTIONS } from './options/refused.js';
import type { Findings } from './read.js';
import { defaultOf, OPTIONS } from './table.js';

/** Shorter names are too often near an option's by chance. */
const SHORTEST_MISSPELLING = 5;

export function missingOptions(): MissingOptions[] {
  return [...REFUSED_OPTIONS, ...ABSENT_FEATURE_OPTIONS, ...IGNORED_OPTIONS];
}

export function namesOf({ both, master, minion, unlisted = [] }: MissingOptions): string[] {
  return [...Object.keys({ ...both, ...master, ...minion }), ...unlisted];
}

/** What Salt's `opts` holds for a role before any file is read. */
export function listedDefaults(role: Role): Dict {
  const defaults = new Dict();
  for (const group of missingOptions()) {
    for (const table of [group.both, group[role]]) {
      for (const name in table) defaults.set(name, fromLiteral(table[name] ?? null));
    }
  }
  for (const [name, option] of OPTIONS) {
    if (!option.unlisted && role in option.defaults) defaults.set(name, defaultOf(name, role));
  }
  return defaults;
}

/** The settings in the form that the product reads. Whatever is wrong with them is added to `findings`. */
export function checkSettings(settings: Dict, role: Role, findings: Findings): Dict {
  const checked = new Dict(settings);
  for (const [key, value] of settings) {
    if (typeof key !== 'string') continue;
    const option = OPTIONS.get(key);
    if (!option) {
      checkUnread(key, value, role, findings);
      continue;
    }
    const read = readOption(option, value, defaultOf(key, role));
    if (read === undefined) findings.faults.push({ key, message: typeFault(key, option, value) });
    else checked.set(key, read);
  }
  return checked;
}

function readOption({ type }: Option, value: Value, fallback: Value): Value | undefined {
  if (isSdbReference(value)) return undefined;
  const read = type.read(value);
  // YAML gives None for a key whose entries are all commented out.
  const isEmptied = value === null && (fallback === '' || typeof fallback === 'object');
  return read === undefined && isEmptied ? fallback : read;
}

function typeFault(name: string, { type }: Option, value: Value): string {
  if (isSdbReference(value))
    return `The option '${name}' is an sdb:// reference that was not looked up. One cannot lead to another.`;
  const explanation = type.explain?.(value);
  if (explanation) return `The option '${name}' ${explanation}`;
  // A collection is not shown, as it may hold secrets.
  const shown = value instanceof Dict || Array.isArray(value) ? `this ${typeName(value)}` : repr(value);
  return `The option '${name}' must be ${type.wanted}, not ${value === null ? 'empty' : shown}.`;
}

/** Checks a key that the product does not read: one of Salt's, a misspelling, or the user's own. */
function checkUnread(key: string, value: Value, role: Role, { faults, warnings }: Findings): void {
  const group = missingOptions().find((candidate) => saltDefault(candidate, key, role) !== undefined);
  if (typeof value === 'string' && REFUSED_ALGORITHMS.get(key)?.includes(value)) {
    faults.push({ key, message: `The option '${key}' asks for ${value}, which is not supported.` });
  } else if (!group) {
    const message = misspelling(key);
    if (message) warnings.push({ key, message });
  } else if (
    !group.implied &&
    !isOurFeature(key, value) &&
    !asksForNothing(value, saltDefault(group, key, role) ?? null)
  ) {
    const [list, outcome] = REFUSED_OPTIONS.includes(group)
      ? [faults, 'is not supported']
      : [warnings, 'has no effect'];
    list.push({ key, message: `The option '${key}' ${outcome}. ${group.reason}` });
  }
}

/** Salt's default for an option of this group, or undefined if the option is not in it. */
function saltDefault(group: MissingOptions, name: string, role: Role): Literal | undefined {
  if (group.unlisted?.includes(name)) return null;
  const tables = [group[role], group.both, group.master, group.minion];
  return tables.find((table) => table && Object.hasOwn(table, name))?.[name];
}

/** Our `x509` is the module that this flag chooses in Salt. */
function isOurFeature(key: string, value: Value): boolean {
  return key === 'features' && equal(value, dict({ x509_v2: true }));
}

function asksForNothing(value: Value, literal: Literal): boolean {
  const fallback = fromLiteral(literal);
  return equal(value, fallback) || equal([value], fallback) || (!truthy(value) && !truthy(fallback));
}

function misspelling(key: string): string | undefined {
  if (key.includes('\xa0'))
    return `The key ${repr(key)} has a no-break space (U+00A0), which does not count as a space.`;
  if (key.length < SHORTEST_MISSPELLING || key.startsWith('__')) return undefined;
  const nearest = nearestName(key, [...OPTIONS.keys(), ...missingOptions().flatMap(namesOf)]);
  return nearest && `'${key}' is not an option, and is only kept for config.get. Did you mean '${nearest}'?`;
}
