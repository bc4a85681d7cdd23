/**
 * Unified diffs with the hunks that Python's difflib chooses, which is what Salt reports. It anchors on the longest
 * common run of lines and repeats on either side. Diff libraries find the shortest edit instead, and so disagree
 * with it wherever lines repeat, as blank lines and braces do.
 */

const CONTEXT = 3;

/** After this many line comparisons, the nearest common run is taken instead of the longest. The diff is still true. */
const WORK_LIMIT = 1_000_000;

/** A longer diff would make a result that is too large to send or print. */
const LONGEST_DIFF_MIB = 32;

/** Lines `[oldStart, oldEnd)` of the old text against `[newStart, newEnd)` of the new. */
interface Span {
  readonly oldStart: number;
  readonly oldEnd: number;
  readonly newStart: number;
  readonly newEnd: number;
}

class Aligner {
  readonly #places = new Map<string, number[]>();
  readonly #differing: Span;
  #work = 0;

  constructor(
    private readonly before: readonly string[],
    private readonly after: readonly string[],
  ) {
    const whole = { oldStart: 0, oldEnd: before.length, newStart: 0, newEnd: after.length };
    this.#differing = 2 * before.length > WORK_LIMIT ? this.#withoutCommonEnds(whole) : whole;
    for (let at = this.#differing.newStart; at < this.#differing.newEnd; at++) {
      const line = after[at] ?? '';
      const places = this.#places.get(line);
      if (places) places.push(at);
      else this.#places.set(line, [at]);
    }
    // In a long text, a line that makes up over 1% of it extends a run but never starts one.
    if (after.length < 200) return;
    for (const [line, places] of this.#places) {
      if (places.length > Math.floor(after.length / 100) + 1) this.#places.delete(line);
    }
  }

  /** The spans that differ, in order. */
  edits(): Span[] {
    const edits: Span[] = [];
    const open: Span[] = [this.#differing];
    for (let span = open.pop(); span; span = open.pop()) {
      if (span.oldStart === span.oldEnd && span.newStart === span.newEnd) continue;
      const longest = this.#longestRun(span);
      const isCutShort = longest.oldStart === longest.oldEnd && this.#work >= WORK_LIMIT;
      const run = this.#widen(isCutShort ? this.#nearestRun(span) : longest, span);
      if (run.oldStart === run.oldEnd) edits.push(span);
      else {
        open.push(
          { ...span, oldStart: run.oldEnd, newStart: run.newEnd },
          { ...span, oldEnd: run.oldStart, newEnd: run.newStart },
        );
      }
    }
    return edits;
  }

  #withoutCommonEnds(whole: Span): Span {
    const head = this.#widen({ ...whole, oldEnd: 0, newEnd: 0 }, whole);
    const rest = { ...whole, oldStart: head.oldEnd, newStart: head.newEnd };
    const tail = this.#widen({ ...rest, oldStart: rest.oldEnd, newStart: rest.newEnd }, rest);
    return { ...rest, oldEnd: tail.oldStart, newEnd: tail.newStart };
  }

  /** The common line that the fewest others come before. Finding it costs no more than those lines. */
  #nearestRun(within: Span): Span {
    let best = { ...within, oldEnd: within.oldStart, newEnd: within.newStart };
    let fewest = Number.POSITIVE_INFINITY;
    for (let oldAt = within.oldStart; oldAt < Math.min(within.oldEnd, within.oldStart + fewest); oldAt++) {
      const newAt = firstFrom(this.#places.get(this.before[oldAt] ?? '') ?? [], within.newStart) ?? within.newEnd;
      const skipped = oldAt - within.oldStart + newAt - within.newStart;
      if (newAt >= within.newEnd || skipped >= fewest) continue;
      [best, fewest] = [{ oldStart: oldAt, oldEnd: oldAt + 1, newStart: newAt, newEnd: newAt + 1 }, skipped];
    }
    return best;
  }

  #longestRun(within: Span): Span {
    let best = { ...within, oldEnd: within.oldStart, newEnd: within.newStart };
    let runs = new Map<number, number>();
    for (let oldAt = within.oldStart; oldAt < within.oldEnd && this.#work++ < WORK_LIMIT; oldAt++) {
      const extended = new Map<number, number>();
      for (const newAt of this.#places.get(this.before[oldAt] ?? '') ?? []) {
        this.#work++;
        if (newAt < within.newStart || newAt >= within.newEnd) continue;
        const length = (runs.get(newAt - 1) ?? 0) + 1;
        extended.set(newAt, length);
        if (length > best.oldEnd - best.oldStart) {
          best = { oldStart: oldAt + 1 - length, oldEnd: oldAt + 1, newStart: newAt + 1 - length, newEnd: newAt + 1 };
        }
      }
      runs = extended;
    }
    return best;
  }

  #widen({ oldStart, oldEnd, newStart, newEnd }: Span, within: Span): Span {
    const { before, after } = this;
    while (oldStart > within.oldStart && newStart > within.newStart && before[oldStart - 1] === after[newStart - 1]) {
      oldStart--;
      newStart--;
    }
    while (oldEnd < within.oldEnd && newEnd < within.newEnd && before[oldEnd] === after[newEnd]) {
      oldEnd++;
      newEnd++;
    }
    return { oldStart, oldEnd, newStart, newEnd };
  }
}

/** The first of the sorted numbers that is at least `least`. */
function firstFrom(sorted: readonly number[], least: number): number | undefined {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((sorted[middle] ?? least) < least) low = middle + 1;
    else high = middle;
  }
  return sorted[low];
}

function lengthOf(lines: readonly string[], start: number, end: number): number {
  return lines.slice(start, end).reduce((sum, line) => sum + line.length + 1, 0);
}

/** The lines of the diff, or none if the texts are the same. Each line of text keeps whatever ending it came with. */
export function unifiedDiff(
  before: readonly string[],
  after: readonly string[],
  [oldName, newName]: readonly [string, string] = ['', ''],
  context: number = CONTEXT,
): string[] {
  const hunks: Span[][] = [];
  let length = 0;
  for (const edit of new Aligner(before, after).edits()) {
    length += lengthOf(before, edit.oldStart, edit.oldEnd) + lengthOf(after, edit.newStart, edit.newEnd);
    if (length > LONGEST_DIFF_MIB * 2 ** 20) return [`The diff is not shown, as it is over ${LONGEST_DIFF_MIB} MiB\n`];
    const hunk = hunks.at(-1);
    if (hunk && edit.oldStart - (hunk.at(-1)?.oldEnd ?? 0) <= 2 * context) hunk.push(edit);
    else hunks.push([edit]);
  }
  if (hunks.length === 0) return [];
  return [`--- ${oldName}\n`, `+++ ${newName}\n`, ...hunks.flatMap((hunk) => showHunk(hunk, before, after, context))];
}

function showHunk(
  edits: readonly Span[],
  before: readonly string[],
  after: readonly string[],
  context: number,
): string[] {
  const [first, last] = [edits[0], edits.at(-1)];
  if (!first || !last) return [];
  const lead = Math.min(context, first.oldStart);
  const trail = Math.min(context, before.length - last.oldEnd);
  const marked = (mark: string, lines: readonly string[], start: number, end: number): string[] =>
    lines.slice(start, end).map((line) => mark + line);
  const oldRange = showRange(first.oldStart - lead, last.oldEnd + trail);
  return [
    `@@ -${oldRange} +${showRange(first.newStart - lead, last.newEnd + trail)} @@\n`,
    ...edits.flatMap((edit, at) => [
      ...marked(' ', before, edits[at - 1]?.oldEnd ?? first.oldStart - lead, edit.oldStart),
      ...marked('-', before, edit.oldStart, edit.oldEnd),
      ...marked('+', after, edit.newStart, edit.newEnd),
    ]),
    ...marked(' ', before, last.oldEnd, last.oldEnd + trail),
  ];
}

function showRange(start: number, end: number): string {
  if (end - start === 1) return `${end}`;
  return `${start === end ? start : start + 1},${end - start}`;
}
