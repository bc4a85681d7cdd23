import { ValueError } from '../core/errors.js';
import { CONTROL_ESCAPES, invalidRegex, RegexFlag, type Translation, translateRegex } from './regex-syntax.js';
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

export class Regex {
  readonly #compiled = new Map<string, RegExp>();

  constructor(
    readonly pattern: string,
    private readonly translation: Translation,
  ) {}

  get groupCount(): number {
    return this.translation.groupCount;
  }

  match(text: string): RegexMatch | undefined {
    return this.#run('y', '', text, 0);
  }

  fullmatch(text: string): RegexMatch | undefined {
    return this.#run('y', '$', text, 0);
  }

  search(text: string, from = 0): RegexMatch | undefined {
    return this.#run('g', '', text, from);
  }

  *finditer(text: string): Generator<RegexMatch> {
    for (let match = this.search(text); match; ) {
      yield match;
      match = match.text ? this.search(text, match.end) : this.#afterEmpty(text, match.end);
    }
  }

  /** Each match's text, its only group, or a tuple of its groups. */
  findall(text: string): Value[] {
    return Array.from(this.finditer(text), (match) => {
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
    for (const match of count < 0 ? [] : this.finditer(text)) {
      result += text.slice(copied, match.start) + replace(match);
      copied = match.end;
      if (++replaced === count) break;
    }
    return { text: result + text.slice(copied), count: replaced };
  }

  /** The pieces between matches, with each match's groups. */
  split(text: string, maxsplit = 0): (string | null)[] {
    const pieces: (string | null)[] = [];
    let [copied, splits] = [0, 0];
    for (const match of maxsplit < 0 ? [] : this.finditer(text)) {
      pieces.push(text.slice(copied, match.start), ...match.groups);
      copied = match.end;
      if (++splits === maxsplit) break;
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

  /** After an empty match, Python tries for a longer one at the same place before it moves on. */
  #afterEmpty(text: string, at: number): RegexMatch | undefined {
    if (at >= text.length) return undefined;
    const from = Math.max(0, at - (this.pattern.includes('(?<') ? LOOKBEHIND_CONTEXT : 2));
    const notStillHere = `(?<!^[^]{${Array.from(text.slice(from, at)).length}})`;
    const longer = this.#run('y', notStillHere, text.slice(from), at - from, from);
    return longer ?? this.search(text, at + ((text.codePointAt(at) ?? 0) > 0xffff ? 2 : 1));
  }

  #run(mode: 'g' | 'y', suffix: string, text: string, from: number, shift = 0): RegexMatch | undefined {
    const found = this.#exec(mode, suffix, text, from);
    if (!found) return undefined;
    // V8 can find an empty match between the halves of a surrogate pair.
    if ((text.codePointAt(found.index - 1) ?? 0) > 0xffff) return this.#run(mode, suffix, text, found.index + 1, shift);
    const groups = Array.from({ length: this.groupCount }, (_, at) => found.groups?.[`g${at + 1}`] ?? null);
    return new RegexMatch(found[0], found.index + shift, groups, this.translation.groupNames);
  }

  #exec(mode: 'g' | 'y', suffix: string, text: string, from: number): RegExpExecArray | null {
    try {
      let regexp = this.#compiled.get(mode + suffix);
      if (!regexp) {
        regexp = new RegExp(`(?:${this.translation.source})${suffix}`, this.translation.jsFlags + mode);
        this.#compiled.set(mode + suffix, regexp);
      }
      regexp.lastIndex = from;
      return regexp.exec(text);
    } catch {
      throw invalidRegex(this.pattern, 'it is too large, or needs too much memory for this text');
    }
  }
}
