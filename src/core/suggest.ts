import { distance } from 'fastest-levenshtein';

const LONGEST_COMPARED = 200;

/** The known name that `name` most likely misspells, if any is close. */
export function nearestName(name: string, known: Iterable<string>): string | undefined {
  if (name.length > LONGEST_COMPARED) return undefined;
  let best: string | undefined;
  let bestDistance = Math.min(name.length, Math.max(3, Math.floor(name.length / 4) + 1));
  for (const candidate of known) {
    if (candidate === name || Math.abs(candidate.length - name.length) >= bestDistance) continue;
    const apart = slipsBetween(name.toLowerCase(), candidate.toLowerCase());
    if (apart < bestDistance) [best, bestDistance] = [candidate, apart];
  }
  return best;
}

/** Two neighbours that have changed places count as two edits, but are a likelier slip than any other two. */
function slipsBetween(a: string, b: string): number {
  const edits = distance(a, b);
  if (edits !== 2 || a.length !== b.length) return edits;
  const at = a.split('').findIndex((char, index) => char !== b[index]);
  return a[at] === b[at + 1] && a[at + 1] === b[at] ? 1.5 : edits;
}

/** A sentence to append to a message, with its leading space, or '' when nothing is close. */
export function didYouMean(name: string, known: Iterable<string>): string {
  const nearest = nearestName(name, known);
  return nearest === undefined ? '' : ` Did you mean '${nearest}'?`;
}
