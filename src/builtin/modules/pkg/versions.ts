/** Negative, zero or positive, as the first version is older than, the same as or newer than the second. */
export type VersionOrder = (a: string, b: string) => number;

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

/** From oldest to newest: a tilde, the end of the text, a caret, letters, digits. */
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
export function compareRpmVersions(a: string, b: string): number {
  const [first, second] = [partsOf(a), partsOf(b)];
  const compared = first[2] && second[2] ? 3 : 2;
  return firstDifference(first.slice(0, compared), second.slice(0, compared), '', compareRpmPart);
}
