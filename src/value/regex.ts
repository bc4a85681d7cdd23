import { RefusedError, ValueError } from '../core/errors.js';
import { TimeLimit } from '../core/time-limit.js';
import { Backtracker, MOST_BACKTRACKING_MIB } from './regex-backtracker.js';
import { CONTROL_ESCAPES, RegexFlag, type Translation, translateRegex } from './regex-syntax.js';
import { repr } from './repr.js';
import { Dict, Tuple, type Value } from './value.js';

export { RegexFlag };

/** Python's `re.compile`, with `RegexFlag` values. Its ValueError quotes the pattern and names the fault. */
export function compileRegex(pattern: string, flags = 0): Regex {
  return new Regex(pattern, translateRegex(pattern, flags));
}

/** Python's `re.escape`. */
export function escapeRegex(text: string): string {
  return text.replace(/[()[\]{}?*+\-|^$\\.&~# \t-\r]/g, '\\$&');
}

/** Offsets are JavaScript's, in UTF-16 units, so that they suit `slice`. */
export class RegexMatch {
  readonly end: number;

  constructor(
    readonly text: string,
    readonly start: number,
    /** Group 1 comes first. A group that took no part is null. */
    readonly groups: readonly (string | null)[],
    private readonly names: ReadonlyMap<string, number>,
  ) {
    this.end = start + text.length;
  }

  group(which: number | string): string | null {
    const number = typeof which === 'string' ? (this.names.get(which) ?? -1) : which;
    const text = number === 0 ? this.text : this.groups[number - 1];
    if (text === undefined) throw new ValueError(`no such group: ${repr(which)}`);
    return text;
  }

  groupdict(): Dict {
    return new Dict(Array.from(this.names, ([name, number]) => [name, this.group(number)]));
  }
}

/** A template with `\1` and `\g<name>`, or a function whose result is used as it is. */
export type Replacement = string | ((match: RegexMatch) => string);

/** How many characters before its position a retried match can look behind at. */
const LOOKBEHIND_CONTEXT = 64;

/** A search may go on for as long as it gets through this many characters in each period. */
const STRETCH = 10_000;
const PERIOD_SECONDS = 5;
/** One match can span the whole text, so the period is a second longer for each this many characters. */
const CHARACTERS_A_SECOND = 1_000_000;
/** A search that cannot take more steps than this is not worth the cost of timing it. */
const FEW_STEPS = 10_000_000;
const MATCHES_AT_ONCE = 10_000;
const QUOTED_LENGTH = 100;

/** How far a search has come. It goes on from here when it has been interrupted. */
interface Progress {
  at: number;
}

/** Some patterns backtrack for years and nothing else can interrupt them, so a search that stalls is a RefusedError. */
export class Regex {
  readonly #compiled = new Map<string, RegExp | Backtracker>();
  readonly #repeats: number;
  readonly #choices: number;

  constructor(
    readonly pattern: string,
    private readonly translation: Translation,
  ) {
    const count = (marks: RegExp): number => pattern.match(marks)?.length ?? 0;
    this.#repeats = /\)\s*[*+{#]/.test(pattern) ? Number.POSITIVE_INFINITY : count(/[*+{]/g);
    this.#choices = count(/[|?]/g);
  }

  get groupCount(): number {
    return this.translation.groupCount;
  }

  match(text: string): RegexMatch | undefined {
    return this.#timed(text.length, () => this.#run('', '', text, 0));
  }

  fullmatch(text: string): RegexMatch | undefined {
    return this.#timed(text.length, () => this.#run('', '$', text, 0));
  }

  search(text: string): RegexMatch | undefined {
    return this.#timed(text.length, (progress) => this.#search(text, progress));
  }

  /**
   * The index of the first line that passes a test, or -1. The test's uses of this pattern are timed together, which
   * costs far less than timing each. It may be called twice for a line.
   */
  findLine(lines: readonly string[], test: (line: string, at: number) => unknown): number {
    const longest = lines.reduce((most, line) => Math.max(most, line.length), 0);
    let at = 0;
    const scan = (progress: Progress): number => {
      for (let line = lines[at]; line !== undefined; line = lines[++at]) {
        if (test(line, at)) return at;
        progress.at += line.length + 1;
      }
      return -1;
    };
    return this.#timed(longest, scan, lines.length);
  }

  /** Converts each line, timed as `findLine` is. */
  mapLines<T>(lines: readonly string[], convert: (line: string) => T): T[] {
    const results: T[] = [];
    this.findLine(lines, (line, at) => {
      results[at] = convert(line);
    });
    return results;
  }

  /** Each match's text, its only group, or a tuple of its groups. */
  findall(text: string): Value[] {
    return Array.from(this.#matches(text), (match) => {
      const groups = match.groups.map((group) => group ?? '');
      return groups.length > 1 ? new Tuple(groups) : (groups[0] ?? match.text);
    });
  }

  /** A count of 0 replaces every match. */
  sub(replacement: Replacement, text: string, count = 0): string {
    return this.subn(replacement, text, count).text;
  }

  subn(replacement: Replacement, text: string, count = 0): { text: string; count: number } {
    const replace = typeof replacement === 'string' ? this.template(replacement) : replacement;
    let [result, copied, replaced] = ['', 0, 0];
    for (const match of this.#matches(text, count)) {
      result += text.slice(copied, match.start) + replace(match);
      copied = match.end;
      replaced++;
    }
    return { text: result + text.slice(copied), count: replaced };
  }

  /** The pieces between matches, with each match's groups. */
  split(text: string, maxsplit = 0): (string | null)[] {
    const pieces: (string | null)[] = [];
    let copied = 0;
    for (const match of this.#matches(text, maxsplit)) {
      pieces.push(text.slice(copied, match.start), ...match.groups);
      copied = match.end;
    }
    return [...pieces, text.slice(copied)];
  }

  /** Checks a replacement template and gives the function that fills it in: Python's `match.expand`. */
  template(template: string): (match: RegexMatch) => string {
    const parts = template
      .split(/(\\(?:g<[^>]*>|0[0-7]{0,2}|[0-7]{3}|\d\d?|.|$))/su)
      .map((part, at) => (at % 2 === 0 ? part : this.#templateEscape(part.slice(1), template)));
    return (match) => parts.map((part) => (typeof part === 'string' ? part : (match.group(part) ?? ''))).join('');
  }

  /** Reads one escape of a replacement template, as literal text or a group's number. */
  #templateEscape(body: string, template: string): string | number {
    const fault = (reason: string): ValueError => new ValueError(`Invalid replacement ${repr(template)}: ${reason}`);
    if (/^(?:0[0-7]*|[1-3][0-7]{2})$/.test(body)) return String.fromCharCode(Number.parseInt(body, 8));
    const group = /^g<(.*)>$/s.exec(body)?.[1] ?? /^\d\d?$/.exec(body)?.[0];
    if (group !== undefined) {
      const number = /^\d+$/.test(group) ? Number(group) : this.translation.groupNames.get(group);
      if (number === undefined) throw fault(`unknown group name ${repr(group)}`);
      if (number > this.groupCount) throw fault(`invalid group reference ${number}`);
      return number;
    }
    const control = CONTROL_ESCAPES[body];
    if (control !== undefined) return String.fromCharCode(control);
    if (/^[\dA-Za-z]*$/.test(body)) throw fault(`bad escape \\${body}`);
    return body === '\\' ? body : `\\${body}`;
  }

  /** Runs work on this many texts of at most this length. */
  #timed<T>(length: number, work: (progress: Progress) => T, texts = 1): T {
    const progress = { at: 0 };
    // Each repeat can stop anywhere in the text, and a repeated group can do so on every turn.
    const mostSteps = texts * (length + 2) ** (1 + this.#repeats) * 2 ** this.#choices;
    if (TimeLimit.isInForce || mostSteps <= FEW_STEPS) return work(progress);
    const seconds = PERIOD_SECONDS + Math.floor(length / CHARACTERS_A_SECOND);
    const refusal = `took longer than the limit of ${seconds} seconds at one place in the text. Look for a repeat within a repeat, such as (a+)+`;
    let [result, checked]: [T | undefined, number] = [undefined, 0];
    new TimeLimit(seconds * 1000, this.#explain(refusal)).runRepeatable(
      () => {
        result = work(progress);
      },
      () => {
        const passed = progress.at - checked;
        checked = progress.at;
        return passed >= STRETCH;
      },
    );
    return result as T;
  }

  #explain(fault: string): string {
    const cut = this.pattern.length > QUOTED_LENGTH ? '...' : '';
    return `The regular expression ${repr(this.pattern.slice(0, QUOTED_LENGTH))}${cut} ${fault}`;
  }

  /** Python's `finditer`, up to `count` matches unless that is 0. */
  *#matches(text: string, count = 0): Generator<RegexMatch> {
    let last: RegexMatch | undefined;
    for (let left = count || Number.POSITIVE_INFINITY; left > 0; left -= MATCHES_AT_ONCE) {
      const found: RegexMatch[] = [];
      this.#timed(text.length, (progress) => {
        while (found.length < Math.min(left, MATCHES_AT_ONCE)) {
          const match = this.#next(text, found.at(-1) ?? last, progress);
          if (!match) return;
          found.push(match);
        }
      });
      yield* found;
      if (found.length < MATCHES_AT_ONCE) return;
      last = found.at(-1);
    }
  }

  /** After an empty match, Python tries for a longer one at the same place before it moves on. */
  #next(text: string, last: RegexMatch | undefined, progress: Progress): RegexMatch | undefined {
    const at = last?.end ?? 0;
    progress.at = Math.max(progress.at, at);
    if (last?.text === '' && progress.at === at) {
      if (at >= text.length) return undefined;
      const from = Math.max(0, at - (this.pattern.includes('(?<') ? LOOKBEHIND_CONTEXT : 2));
      const notStillHere = `(?<!^[^]{${Array.from(text.slice(from, at)).length}})`;
      const longer = this.#run('', notStillHere, text.slice(from), at - from, from);
      if (longer) return longer;
      progress.at = wholeCharacter(text, at + 1);
    }
    return this.#search(text, progress);
  }

  /** V8 is given one stretch of starting places at a time, as it does not tell how far it has come. */
  #search(text: string, progress: Progress): RegexMatch | undefined {
    for (; progress.at <= text.length; progress.at = wholeCharacter(text, progress.at + STRETCH)) {
      const match = this.#run(`[^]{0,${STRETCH}}?`, '', text, progress.at);
      if (match) return match;
    }
    return undefined;
  }

  #run(prefix: string, suffix: string, text: string, from: number, shift = 0): RegexMatch | undefined {
    const key = prefix + suffix;
    try {
      const matcher = this.#compiled.get(key) ?? this.#compile(RegExp, prefix, suffix);
      matcher.lastIndex = from;
      const found = matcher.exec(text)?.groups;
      if (found?.whole === undefined) return undefined;
      const groups = Array.from({ length: this.groupCount }, (_, at) => found[`g${at + 1}`] ?? null);
      const start = matcher.lastIndex - found.whole.length + shift;
      return new RegexMatch(found.whole, start, groups, this.translation.groupNames);
    } catch {
      if (this.#compiled.get(key) instanceof Backtracker) {
        throw new RefusedError(
          this.#explain(`needs more than the limit of ${MOST_BACKTRACKING_MIB} MiB for this text`),
        );
      }
      this.#compile(Backtracker, prefix, suffix);
      return this.#run(prefix, suffix, text, from, shift);
    }
  }

  #compile(Matcher: typeof RegExp | typeof Backtracker, prefix: string, suffix: string): RegExp | Backtracker {
    const { source, jsFlags } = this.translation;
    const matcher = new Matcher(`${prefix}(?<whole>${source})${suffix}`, `${jsFlags}y`);
    this.#compiled.set(prefix + suffix, matcher);
    return matcher;
  }
}

/** The offset, or the next one if it lies between the halves of a surrogate pair. */
function wholeCharacter(text: string, at: number): number {
  return (text.codePointAt(at - 1) ?? 0) > 0xffff ? at + 1 : at;
}
