import type { Awaitable } from '../../core/awaitable.js';
import { ArgumentError } from '../../core/errors.js';
import { fnmatch, isGlob } from '../../value/glob.js';

/** The result is negative, zero or positive as the first version is older than, the same as or newer than the second. */
export type VersionOrder = (a: string, b: string) => number;

/** A tree's own order has to be waited for. */
export type VersionComparison = (a: string, b: string) => Awaitable<number>;

/** A version's epoch, its main part, and the revision or release after the last hyphen. */
function partsOf(version: string): [epoch: string, main: string, revision: string] {
  const [, epoch = '0', rest = ''] = /^(?:(\d+):)?(.*)$/s.exec(version) ?? [];
  const hyphen = rest.lastIndexOf('-');
  return hyphen < 0 ? [epoch, rest, ''] : [epoch, rest.slice(0, hyphen), rest.slice(hyphen + 1)];
}

function compareDigits(a: string, b: string): number {
  return Number(BigInt(a) > BigInt(b)) - Number(BigInt(a) < BigInt(b));
}

function firstDifference<T>(a: readonly T[], b: readonly T[], end: T, order: (x: T, y: T) => number): number {
  for (let at = 0; at < Math.max(a.length, b.length); at++) {
    const difference = order(a[at] ?? end, b[at] ?? end);
    if (difference !== 0) return difference;
  }
  return 0;
}

/** Debian Policy 5.6.12: a tilde sorts before the end of the text, and letters before other characters. */
function debianWeights(text: string): number[] {
  return Array.from(text, (char) => (char === '~' ? -1 : char.charCodeAt(0) + (/[a-z]/i.test(char) ? 0 : 256)));
}

function compareDebianPart(a: string, b: string): number {
  const runs = (text: string): string[][] => Array.from(text.matchAll(/(\D*)(\d*)/g), (match) => match.slice(1));
  return firstDifference(runs(a), runs(b), [], ([xText = '', xDigits = ''], [yText = '', yDigits = '']) => {
    const byText = firstDifference(debianWeights(xText), debianWeights(yText), 0, (x, y) => x - y);
    return byText || compareDigits(xDigits, yDigits);
  });
}

export function compareDebianVersions(a: string, b: string): number {
  return firstDifference(partsOf(a), partsOf(b), '', compareDebianPart);
}

/** The order, from oldest to newest, is a tilde, the end of the text, a caret, letters and digits. */
function rpmRank(segment: string): number {
  return [/^~/, /^$/, /^\^/, /^[a-z]/i, /^\d/].findIndex((kind) => kind.test(segment));
}

function compareRpmPart(a: string, b: string): number {
  const segments = (text: string): string[] => text.match(/[~^]|\d+|[a-z]+/gi) ?? [];
  return firstDifference(segments(a), segments(b), '', (x, y) => {
    return rpmRank(x) - rpmRank(y) || (/^\d/.test(x) ? compareDigits(x, y) : Number(x > y) - Number(x < y));
  });
}

/** A version with no release stands for every release of it. */
function compareByParts(a: string, b: string, order: VersionOrder): number {
  const [first, second] = [partsOf(a), partsOf(b)];
  const compared = first[2] && second[2] ? 3 : 2;
  return firstDifference(first.slice(0, compared), second.slice(0, compared), '', order);
}

export function compareRpmVersions(a: string, b: string): number {
  return compareByParts(a, b, compareRpmPart);
}

/** vercmp(8): letters right after a number come before the end of the text, and a longer separator is newer. */
function comparePacmanPart(a: string, b: string): number {
  const segments = (text: string): string[] => text.match(/[^\da-z]*(?:\d+|[a-z]+)/gi) ?? [];
  const rank = (segment: string): number =>
    segment === '' ? 0.5 : 2 * segment.search(/[\da-z]/i) + Number(/\d/.test(segment));
  return firstDifference(segments(a), segments(b), '', (x, y) => rank(x) - rank(y) || compareRpmPart(x, y));
}

export function comparePacmanVersions(a: string, b: string): number {
  return compareByParts(a, b, comparePacmanPart);
}

/** What may follow a part of an apk version, from oldest to newest: apk-package(5). The empty one is the end. */
const APK_PARTS = [
  ...[/^_alpha/, /^_beta/, /^_pre/, /^_rc/, /^$/, /^-r/, /^~/],
  ...[/^_cvs/, /^_svn/, /^_git/, /^_hg/, /^_p/, /^[a-z]/, /^\.?\d/],
];

export function compareApkVersions(a: string, b: string): number {
  const bothHaveRelease = a.includes('-r') && b.includes('-r');
  const parts = (version: string): string[] =>
    (bothHaveRelease ? version : version.replace(/-r\d+$/, '')).match(/\.?\d+|_[a-z]+\d*|~[\da-f]+|-r\d+|[a-z]/g) ?? [];
  const rank = (part: string): number => APK_PARTS.findIndex((kind) => kind.test(part));
  return firstDifference(parts(a), parts(b), '', (x, y) => {
    // Letters, hashes and later numbers with a leading zero are compared as text.
    const asText = [x, y].some((part) => /^(?:[a-z~]|\.0)/.test(part));
    const numberIn = (part: string): string => /\d+/.exec(part)?.[0] ?? '-1';
    return rank(x) - rank(y) || (asText ? Number(x > y) - Number(x < y) : compareDigits(numberIn(x), numberIn(y)));
  });
}

export function withoutEpoch(version: string): string {
  return version.replace(/^\d+:/, '');
}

export interface VersionRules {
  /** By default an epoch counts only where the condition has one, or asks for older or newer. */
  readonly ignore_epoch?: boolean | null;
  /** One exact version also admits newer ones. */
  readonly allow_updates?: boolean;
}

/** The signs of a comparison that each operator admits. */
const OPERATORS: ReadonlyMap<string, readonly number[]> = new Map(
  Object.entries({ '': [0], '=': [0], '==': [0], '!=': [-1, 1], '<': [-1], '<=': [-1, 0], '>': [1], '>=': [0, 1] }),
);

/** The versions that meet every condition of a list such as `>=1.2,!=1.4` or `1.2*`. */
export async function meeting(
  versions: readonly string[],
  wanted: string,
  compare: VersionComparison,
  rules: VersionRules,
): Promise<string[]> {
  const met: string[] = [];
  for (const version of versions) if (await satisfies(version, wanted, compare, rules)) met.push(version);
  return met;
}

async function satisfies(
  version: string,
  wanted: string,
  compare: VersionComparison,
  rules: VersionRules,
): Promise<boolean> {
  const conditions = wanted.split(',');
  for (const condition of conditions) {
    const [, operator = '', bound = ''] = /^\s*([<>=!]*)\s*([^<>=!\s]+)\s*$/.exec(condition) ?? [];
    const signs = OPERATORS.get(operator);
    if (!signs || !bound) throw new ArgumentError(`Invalid version specification '${wanted}'.`);
    const exact = !/[<>!]/.test(operator);
    const orNewer = exact && rules.allow_updates === true && conditions.length === 1;
    const ignoreEpoch = rules.ignore_epoch ?? !(orNewer || /[<>]/.test(operator) || bound.includes(':'));
    const [have, want] = ignoreEpoch ? [withoutEpoch(version), withoutEpoch(bound)] : [version, bound];
    if (exact && fnmatch(have, want)) continue;
    const sign = Math.sign(await compare(have, want));
    if (orNewer ? sign < 0 : !signs.includes(sign) || (exact && isGlob(want))) return false;
  }
  return true;
}
