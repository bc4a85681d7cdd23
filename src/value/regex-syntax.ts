import { ValueError } from '../core/errors.js';
import { repr } from './repr.js';
import { SPACE_CLASS } from './strings.js';

/** Python's flags, with its numbers. Combine them with `|`. */
export const RegexFlag = Object.freeze({
  IGNORECASE: 2,
  MULTILINE: 8,
  DOTALL: 16,
  UNICODE: 32,
  VERBOSE: 64,
  ASCII: 256,
});

const { IGNORECASE, MULTILINE, DOTALL, UNICODE, VERBOSE, ASCII } = RegexFlag;
const FLAG_LETTERS: Readonly<Record<string, number>> = {
  i: IGNORECASE,
  m: MULTILINE,
  s: DOTALL,
  u: UNICODE,
  x: VERBOSE,
  a: ASCII,
};

/** The letters that stand for a control character after a backslash, in a pattern or a replacement. */
export const CONTROL_ESCAPES: Readonly<Record<string, number>> = { a: 7, b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 };

const ASCII_CLASSES: Readonly<Record<string, string>> = { d: '0-9', s: '\\t-\\r ', w: 'A-Za-z0-9_' };
const UNICODE_CLASSES: Readonly<Record<string, string>> = { d: '\\p{Nd}', s: SPACE_CLASS, w: '\\p{L}\\p{N}_' };

const DEEPEST_NESTING = 200;
const LAST_CASED_CHARACTER = 0x1e943;

export interface Translation {
  /** The pattern for a JavaScript RegExp, in which Python's group 1 is the group named `g1`. */
  readonly source: string;
  readonly jsFlags: string;
  readonly groupCount: number;
  readonly groupNames: ReadonlyMap<string, number>;
}

/** Rewrites a Python pattern for JavaScript's engine. One that is invalid or has no equivalent is a ValueError. */
export function translateRegex(pattern: string, flags: number): Translation {
  return new Translator(pattern, flags).translate();
}

/** `\d` and its kin: the body of a character class, or everything outside it. */
interface Category {
  readonly body: string;
  readonly negated: boolean;
}

interface Atom {
  readonly source: string;
  readonly kind: 'repeatable' | 'anchor' | 'repeated';
}

class Translator {
  #at = 0;
  #depth = 0;
  #groupCount = 0;
  #atomicCount = 0;
  /** Node 20 can only ignore case in a whole pattern, and for all of Unicode. Otherwise both cases are spelt out. */
  #spellsOutCase = false;
  readonly #openGroups = new Set<number>();
  /** The group that each conditional asks about, by its position. The group may come later. */
  readonly #conditions = new Map<number, number>();
  readonly #groupNames = new Map<string, number>();

  constructor(
    private readonly pattern: string,
    private flags: number,
  ) {}

  translate(): Translation {
    for (;;) {
      this.#skipIgnored();
      const letters = this.#read(/\(\?([aimsux]+)\)/y)?.[1];
      if (letters === undefined) break;
      this.flags |= flagsOf(letters);
    }
    this.#spellsOutCase = this.#has(ASCII) || /\(\?[-imsux]*[ia][-aimsux]*:/.test(this.pattern);
    const source = this.#alternatives();
    if (this.#at < this.pattern.length) throw this.#fault('unbalanced parenthesis');
    for (const [start, group] of this.#conditions) {
      if (group > this.#groupCount) throw this.#fault(`invalid group reference ${group}`, start);
    }
    const jsFlags = this.#has(IGNORECASE) && !this.#spellsOutCase ? 'iu' : 'u';
    return { source, jsFlags, groupCount: this.#groupCount, groupNames: this.#groupNames };
  }

  #alternatives(): string {
    const branches = [this.#sequence()];
    while (this.#read(/\|/y)) branches.push(this.#sequence());
    return branches.join('|');
  }

  #sequence(): string {
    const atoms: Atom[] = [];
    for (this.#skipIgnored(); !'|)'.includes(this.pattern[this.#at] ?? ')'); this.#skipIgnored()) {
      const start = this.#at;
      const repeat = this.#read(/([*+?]|\{(?!\})(\d*)(,\d*)?\})([?+]?)/y);
      atoms.push(repeat ? this.#repeated(atoms.pop(), repeat, start) : this.#atom());
    }
    return atoms.map((atom) => atom.source).join('');
  }

  #skipIgnored(): void {
    const ignored = this.#has(VERBOSE) ? /\(\?#[^)]*\)|[\t-\r ]+|#[^\n]*/y : /\(\?#[^)]*\)/y;
    while (this.#read(ignored));
  }

  #repeated(atom: Atom | undefined, [, sign, least, most = '', mode]: RegExpExecArray, start: number): Atom {
    if (!atom || atom.kind === 'anchor') throw this.#fault('nothing to repeat', start);
    if (atom.kind === 'repeated') throw this.#fault('multiple repeat', start);
    if (most.length > 1 && Number(most.slice(1)) < Number(least)) {
      throw this.#fault('min repeat greater than max repeat', start);
    }
    const greedy = atom.source + (least === undefined ? sign : `{${least || 0}${most}}`);
    return { source: mode === '+' ? this.#atomic(greedy) : greedy + mode, kind: 'repeated' };
  }

  /** A lookahead never backtracks, so matching what it captured is an atomic group. */
  #atomic(source: string): string {
    const name = `a${this.#atomicCount++}`;
    return `(?:(?=(?<${name}>${source}))\\k<${name}>)`;
  }

  #atom(): Atom {
    const anchor = this.#read(/[$^]|\\[AZbB]/y);
    if (anchor) return { source: this.#anchor(anchor[0]), kind: 'anchor' };
    return { source: this.#matcher(), kind: 'repeatable' };
  }

  /** JavaScript's multiline mode also breaks lines at a carriage return, so it is never used. */
  #anchor(token: string): string {
    if (token === '^') return this.#has(MULTILINE) ? '(?:^|(?<=\\n))' : '^';
    if (token === '$') return this.#has(MULTILINE) ? '(?=\\n|$)' : '(?=\\n?$)';
    if (token === '\\A') return '^';
    if (token === '\\Z') return '$';
    const word = `[${this.#category('w').body}]`;
    const boundary = `(?<=${word})(?!${word})|(?<!${word})(?=${word})`;
    return token === '\\b' ? `(?:${boundary})` : `(?!${boundary}|^$)`;
  }

  #matcher(): string {
    const start = this.#at;
    if (this.#read(/\./y)) return this.#has(DOTALL) ? '[^]' : '[^\\n]';
    if (this.#read(/\(/y)) return this.#group(start);
    if (this.#read(/\[/y)) return this.#characterClass(start);
    const number = this.#read(/\\(?![0-7]{3})([1-9]\d?)/y)?.[1];
    if (number !== undefined) return this.#backreference(Number(number), start);
    const member = this.#member();
    if (typeof member !== 'number') return `[${member.negated ? '^' : ''}${member.body}]`;
    const others = this.#otherCases(member, member);
    return others ? `[${literal(member)}${others}]` : literal(member);
  }

  #group(start: number): string {
    if (!this.#read(/\?/y)) return this.#capture(start);
    const name = this.#read(/P<([^>]*)>/y)?.[1];
    if (name !== undefined) return this.#capture(start, name);
    const reference = this.#read(/P=([^)]*)\)/y)?.[1];
    if (reference !== undefined) return this.#backreference(this.#groupNames.get(reference) ?? reference, start);
    const look = this.#read(/<?[=!]/y)?.[0];
    if (look) return `(?:(?${look}${this.#body(start)}))`;
    if (this.#read(/>/y)) return this.#atomic(this.#body(start));
    const scoped = this.#read(/([aimsux]*)(?:-([imsx]+))?:/y);
    if (scoped) {
      const [, on = '', off = ''] = scoped;
      const outer = this.flags;
      this.flags = (outer | flagsOf(on)) & ~flagsOf(on.includes('u') ? `${off}a` : off);
      const body = this.#body(start);
      this.flags = outer;
      return `(?:${body})`;
    }
    if (this.#read(/[aimsux]+\)/y)) throw this.#fault('global flags not at the start of the expression', start);
    if (this.#read(/\(/y)) return this.#conditional(start);
    throw this.#fault(`unknown extension ${this.pattern.slice(start + 1, start + 3)}`, start + 1);
  }

  /** `\K<g1>` holds where group 1 has taken part. V8 refuses it, which leaves the pattern to the `Backtracker`. */
  #conditional(start: number): string {
    const name = this.#read(/([^)]*)\)/y)?.[1];
    if (name === undefined) throw this.#fault('missing ), unterminated name', start);
    const group = /^\d+$/.test(name) ? Number(name) : this.#groupNames.get(name);
    if (!group) throw this.#fault(`unknown group name ${repr(name)}`, start);
    this.#conditions.set(start, group);
    const body = this.#body(start, () => {
      const [yes, no] = [this.#sequence(), this.#read(/\|/y) ? this.#sequence() : ''];
      if (this.#read(/\|/y)) throw this.#fault('conditional backref with more than two branches', start);
      return `\\K<g${group}>${yes}|(?!\\K<g${group}>)${no}`;
    });
    return `(?:${body})`;
  }

  #capture(start: number, name?: string): string {
    const number = ++this.#groupCount;
    if (name !== undefined) {
      if (!/^[\p{XID_Start}_]\p{XID_Continue}*$/u.test(name)) throw this.#fault(`bad group name ${repr(name)}`, start);
      if (this.#groupNames.has(name)) throw this.#fault(`redefinition of group name ${repr(name)}`, start);
      this.#groupNames.set(name, number);
    }
    this.#openGroups.add(number);
    const body = this.#body(start);
    this.#openGroups.delete(number);
    return `(?<g${number}>${body})`;
  }

  #body(start: number, read = (): string => this.#alternatives()): string {
    if (++this.#depth > DEEPEST_NESTING) throw this.#fault(`more than ${DEEPEST_NESTING} nested groups`, start);
    const body = read();
    this.#depth--;
    if (!this.#read(/\)/y)) throw this.#fault('missing ), unterminated subpattern', start);
    return body;
  }

  #backreference(group: number | string, start: number): string {
    if (typeof group === 'string') throw this.#fault(`unknown group name ${repr(group)}`, start);
    if (group > this.#groupCount) throw this.#fault(`invalid group reference ${group}`, start);
    if (this.#openGroups.has(group)) throw this.#fault('cannot refer to an open group', start);
    if (this.#spellsOutCase && this.#has(IGNORECASE)) {
      throw this.#fault('a backreference is not supported where case is ignored in part of a pattern', start);
    }
    return `\\k<g${group}>`;
  }

  #characterClass(start: number): string {
    const negated = this.#read(/\^/y) !== null;
    const complements: string[] = [];
    let body = '';
    do {
      if (this.#at >= this.pattern.length) throw this.#fault('unterminated character set', start);
      const memberStart = this.#at;
      const low = this.#member();
      const high = this.#read(/-(?!\]|$)/y) ? this.#member() : low;
      if (typeof low === 'number' && typeof high === 'number' && low <= high) {
        body += (low === high ? literal(low) : `${literal(low)}-${literal(high)}`) + this.#otherCases(low, high);
      } else if (typeof low === 'number' || low !== high) {
        throw this.#fault(`bad character range ${this.pattern.slice(memberStart, this.#at)}`, memberStart);
      } else if (low.negated) complements.push(`[^${low.body}]`);
      else body += low.body;
    } while (!this.#read(/\]/y));
    if (complements.length === 0) return `[${negated ? '^' : ''}${body}]`;
    return `(?:(?${negated ? '!' : '='}[${body}]|${complements.join('|')})[^])`;
  }

  /** Reads one member of a character class: a code point or a category. */
  #member(): number | Category {
    const start = this.#at;
    if (!this.#read(/\\/y)) return this.#nextCode();
    const category = this.#read(/[dswDSW]/y)?.[0];
    if (category) return this.#category(category);
    const digits = this.#read(/x[\da-fA-F]{2}|u[\da-fA-F]{4}|U00(?:0[\da-fA-F]|10)[\da-fA-F]{4}/y)?.[0];
    if (digits) return Number.parseInt(digits.slice(1), 16);
    const octal = this.#read(/(?![4-7][0-7]{2})[0-7]{1,3}/y)?.[0];
    if (octal) return Number.parseInt(octal, 8);
    if (this.#read(/N\{/y)) throw this.#fault('named characters, \\N{...}, are not supported', start);
    if (this.#at >= this.pattern.length) throw this.#fault('bad escape (end of pattern)', start);
    const letter = this.#read(/[\dA-Za-z]/y)?.[0];
    const code = letter === undefined ? this.#nextCode() : CONTROL_ESCAPES[letter];
    if (code === undefined) throw this.#fault(`bad escape \\${letter}`, start);
    return code;
  }

  #category(letter: string): Category {
    const lower = letter.toLowerCase();
    return { body: (this.#has(ASCII) ? ASCII_CLASSES : UNICODE_CLASSES)[lower] ?? '', negated: letter !== lower };
  }

  #otherCases(low: number, high: number): string {
    if (!this.#spellsOutCase || !this.#has(IGNORECASE)) return '';
    let others = '';
    for (let code = low; code <= Math.min(high, this.#has(ASCII) ? 0x7f : LAST_CASED_CHARACTER); code++) {
      const char = String.fromCodePoint(code);
      for (const other of [char.toLowerCase(), char.toUpperCase()]) {
        if (other !== char && other.length === char.length) others += other;
      }
    }
    return others;
  }

  #nextCode(): number {
    const code = this.pattern.codePointAt(this.#at) ?? 0;
    this.#at += code > 0xffff ? 2 : 1;
    return code;
  }

  #read(token: RegExp): RegExpExecArray | null {
    token.lastIndex = this.#at;
    const found = token.exec(this.pattern);
    if (found) this.#at = token.lastIndex;
    return found;
  }

  #has(flag: number): boolean {
    return (this.flags & flag) !== 0;
  }

  #fault(reason: string, at = this.#at): ValueError {
    return new ValueError(`Invalid regular expression ${repr(this.pattern)}: ${reason} at position ${at}`);
  }
}

function flagsOf(letters: string): number {
  return Array.from(letters).reduce((flags, letter) => flags | (FLAG_LETTERS[letter] ?? 0), 0);
}

function literal(code: number): string {
  const char = String.fromCodePoint(code);
  return /^\w$/.test(char) ? char : `\\u{${code.toString(16)}}`;
}
