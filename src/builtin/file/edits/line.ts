import { CommandError } from '../../../core/errors.js';
import { type Args, p } from '../../../plugin/params.js';
import { fileParam } from '../../../system/files/arguments.js';
import { bareLines, endingOf, linesOf, terminated, withoutEnding } from '../../../system/files/lines.js';
import { compileRegex, RegexFlag } from '../../../value/regex.js';
import { localFields, strftime } from '../../../value/strftime.js';

export const lineParams = {
  content: p.str('The line').optional(),
  match: fileParam.text('Text or a regular expression for the line to replace or delete; by default, the content'),
  mode: fileParam.text('ensure, insert, replace or delete'),
  location: p.oneOf('Where to insert, instead of before or after', ['start', 'end']).optional(),
  before: fileParam.text('Text or a regular expression for the one line that should follow it'),
  after: fileParam.text('The same, for the one line that it should follow'),
  show_changes: p.bool('Report the diff').default(true),
  backup: p.bool('Keep a copy of the old file, named with the time').default(false),
  quiet: p.bool('In the function, answer False for a missing file instead of failing').default(false),
  indent: p.bool('Indent it like its neighbour').default(true),
};

type LineArgs = Args<typeof lineParams>;
/** Gives the indexes of the lines that match. */
type Matcher = (lines: readonly string[]) => number[];

/** The ending that `backup` adds to the old file's name, or null. */
export function datedBackup({ backup }: LineArgs): string | null {
  return backup ? strftime(localFields(new Date()), '.%Y-%m-%d-%H-%M-%S') : null;
}

export function editLine(text: string, a: LineArgs): string {
  const mode = a.mode?.toLowerCase();
  if (mode === undefined) throw new CommandError('Mode was not defined. How to process the file?');
  if (!['ensure', 'insert', 'replace', 'delete'].includes(mode)) throw new CommandError(`Unknown mode: "${mode}"`);
  if (mode !== 'delete' && a.content === null)
    throw new CommandError("Content can only be empty if mode is ['delete']");
  const editor = new LineEditor(linesOf(text), a.content ?? '', a.indent);
  if (mode === 'delete' || mode === 'replace') {
    const pattern = a.match ?? (a.before === null && a.after === null ? a.content : null);
    if (pattern) editor[mode](matcher(pattern));
  } else if (mode === 'insert' && a.location !== null) editor.insertAtEdge(a.location);
  else placeByAnchors(editor, mode === 'ensure', a);
  return editor.text();
}

function matcher(pattern: string): Matcher {
  const regex = compileRegex(pattern, RegexFlag.DOTALL);
  const matches = (line: string): unknown => line.includes(pattern) || regex.search(line.replace(/\r\n$/, '\n'));
  return (lines) => regex.mapLines(lines, matches).flatMap((found, at) => (found ? [at] : []));
}

function placeByAnchors(editor: LineEditor, ensuring: boolean, a: LineArgs): void {
  if (!ensuring && a.before === null && a.after === null) {
    throw new CommandError('On insert either "location" or "before/after" conditions are required.');
  }
  const [before, after] = [editor.findOnly(a.before, 'before'), editor.findOnly(a.after, 'after')];
  if (ensuring && before !== undefined && after !== undefined) editor.fillBetween(after, before);
  else if (before !== undefined) editor.insertBefore(before, ensuring ? before - 1 : before);
  else if (after !== undefined) editor.insertAfter(after);
  else if (!ensuring) throw new CommandError('Neither before or after was found in file');
  else {
    throw new CommandError(
      'Wrong conditions? Unable to ensure line without knowing where to put it before and/or after.',
    );
  }
}

/** Each operation does nothing if the content is already in place. */
class LineEditor {
  readonly #wanted: readonly string[];

  constructor(
    private lines: string[],
    private readonly content: string,
    private readonly indent: boolean,
  ) {
    this.#wanted = bareLines(terminated(content) || '\n');
  }

  text(): string {
    return this.lines.join('');
  }

  findOnly(pattern: string | null, role: string): number | undefined {
    if (pattern === null) return undefined;
    const found = matcher(pattern)(this.lines);
    if (found.length > 1) throw new CommandError(`Found more than expected occurrences in "${role}" expression`);
    return found[0];
  }

  delete(matching: Matcher): void {
    const found = new Set(matching(this.lines));
    this.lines = this.lines.filter((_, at) => !found.has(at));
  }

  /** Replaces the first match, and goes on for as long as a later run would find another. */
  replace(matching: Matcher): void {
    const [within = -1] = matching(this.#wanted.map((line) => `${line}\n`));
    const { length } = this.lines;
    let done = -1;
    for (const found of matching(this.lines)) {
      const at = found + this.lines.length - length;
      if (at <= done) continue;
      if (within > 0 && this.#standsAt(at - within)) return;
      const placed = this.#splice(at, within === 0 && this.#standsAt(at) ? this.#wanted.length : 1, at);
      if (matching(placed).length > 0) return;
      done = at;
    }
  }

  insertAtEdge(edge: 'start' | 'end'): void {
    if (edge === 'start') this.insertAfter(-1);
    else if (!this.#standsAt(this.lines.length - this.#wanted.length)) this.#splice(this.lines.length, 0, undefined);
  }

  insertBefore(anchor: number, model: number): void {
    if (!this.#standsAt(anchor - this.#wanted.length)) this.#splice(anchor, 0, Math.max(model, 0));
  }

  insertAfter(anchor: number): void {
    if (!this.#standsAt(anchor + 1)) this.#splice(anchor + 1, 0, anchor < 0 ? undefined : anchor);
  }

  fillBetween(first: number, last: number): void {
    const gap = last - first - 1;
    const isThere = this.lines.some((_, at) => at > first && at < last && this.#standsAt(at));
    if (gap > 1 && isThere) return;
    if (gap < 0 || gap > 1) throw new CommandError('Found more than one line between boundaries "before" and "after".');
    this.#splice(first + 1, gap, first);
  }

  #standsAt(start: number): boolean {
    const bare = (line: string): string => (this.indent ? line.trim() : line.trimEnd());
    return this.#wanted.every((line, offset) => {
      const there = this.lines[start + offset];
      return there !== undefined && bare(there) === bare(line);
    });
  }

  /** Puts the content in the place of `count` lines, indented like the line at `model`, and returns the new lines. */
  #splice(at: number, count: number, model: number | undefined): string[] {
    const { lines } = this;
    const ending =
      [lines[at + count - 1], lines[at], lines[0]].map((line) => endingOf(line ?? '')).find(Boolean) ?? '\n';
    const margin = this.indent && model !== undefined ? /^[ \t]*/.exec(lines[model] ?? '')?.[0] : undefined;
    const placed = this.#wanted.map(
      (line, offset) => (offset === 0 && margin !== undefined ? margin + line.trimStart() : line) + ending,
    );
    // A file that has no newline at its end stays so.
    if (at + count === lines.length && endingOf(lines.at(-1) ?? '\n') === '') {
      if (count === 0) lines[at - 1] += ending;
      if (!this.content.endsWith('\n')) placed.push(withoutEnding(placed.pop() ?? ''));
    }
    // The content stays one item, so that replacing a line moves no other.
    lines.splice(at, count, placed.join(''));
    return placed;
  }
}
