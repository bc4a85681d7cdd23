import { escapeRegex } from '../../../value/regex.js';
import { stripEnd } from '../../../value/strings.js';
import { syntaxError, type TemplateSource } from '../runtime/site.js';
import type { SyntaxOptions } from './options.js';

export type TokenKind =
  'text' | 'print' | 'endprint' | 'tag' | 'endtag' | 'name' | 'string' | 'integer' | 'float' | 'operator' | 'end';

export interface Token {
  readonly kind: TokenKind;
  readonly text: string;
  readonly offset: number;
}

const SPACE = /\s+/y;
const WORDS: readonly (readonly [TokenKind, RegExp])[] = [
  ['name', /[\p{ID_Start}_]\p{ID_Continue}*/uy],
  ['operator', /\/\/|\*\*|[=!<>]=|[-+/*%~[\](){}<>=.:|,;]/y],
  ['string', /'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*"/sy],
  ['float', /(?<!\.)\d+(?:_\d+)*(?:(?:\.\d+(?:_\d+)*)?e[+-]?\d+(?:_\d+)*|\.\d+(?:_\d+)*)/iy],
  ['integer', /0b(?:_?[01])+|0o(?:_?[0-7])+|0x(?:_?[\da-f])+|[1-9](?:_?\d)*|0(?:_?0)*/iy],
];
const OPENERS = '([{';
const CLOSERS = ')]}';

/** The patterns that find the edges of tags under one set of options. */
export class Delimiters {
  /** This pattern has one group for each of `kinds`, then one for the `-` or `+` that follows. */
  readonly opening: RegExp;
  readonly kinds: readonly string[];
  readonly rawStart: RegExp;
  readonly rawEnd: RegExp;
  readonly commentEnd: RegExp;
  readonly tagEnd: RegExp;
  readonly printEnd: RegExp;
  readonly lineEnd: RegExp = /\s*(?:\n|$)/y;

  constructor(readonly options: SyntaxOptions) {
    const starts = [
      { kind: 'print', mark: options.variable_start_string, lead: '' },
      { kind: 'line', mark: options.line_statement_prefix, lead: '(?<![^\\n])[ \\t\\v]*' },
      { kind: 'remark', mark: options.line_comment_prefix, lead: '(?<![^\\S\\n])[^\\S\\n]*' },
      { kind: 'comment', mark: options.comment_start_string, lead: '' },
      { kind: 'tag', mark: options.block_start_string, lead: '' },
    ]
      .filter(({ mark }) => mark !== '')
      .sort((a, b) => b.mark.length - a.mark.length);
    const closing = (mark: string): string =>
      `(?:\\+${escapeRegex(mark)}|-${escapeRegex(mark)}\\s*|${escapeRegex(mark)}${options.trim_blocks ? '\\n?' : ''})`;
    const [tagStart, tagEnd] = [escapeRegex(options.block_start_string), escapeRegex(options.block_end_string)];
    const printEnd = escapeRegex(options.variable_end_string);
    this.kinds = starts.map(({ kind }) => kind);
    this.opening = new RegExp(
      `(?:${starts.map(({ mark, lead }) => `(${lead}${escapeRegex(mark)})`).join('|')})([-+]?)`,
      'g',
    );
    this.rawStart = new RegExp(`\\s*raw\\s*(?:-${tagEnd}\\s*|${tagEnd})`, 'y');
    this.rawEnd = new RegExp(`${tagStart}([-+]?)\\s*endraw\\s*${closing(options.block_end_string)}`, 'g');
    this.commentEnd = new RegExp(closing(options.comment_end_string), 'g');
    this.tagEnd = new RegExp(closing(options.block_end_string), 'y');
    this.printEnd = new RegExp(`-${printEnd}\\s*|${printEnd}`, 'y');
  }
}

export function tokenize(source: TemplateSource, delimiters: Delimiters, skippedLine: number): Token[] {
  return new Lexer(source, delimiters).run(skippedLine);
}

class Lexer {
  readonly #tokens: Token[] = [];
  readonly #text: string;
  #at = 0;

  constructor(
    private readonly source: TemplateSource,
    private readonly delimiters: Delimiters,
  ) {
    const dropsNewline = !delimiters.options.keep_trailing_newline && source.text.endsWith('\n');
    this.#text = dropsNewline ? source.text.slice(0, -1) : source.text;
  }

  run(skippedLine: number): Token[] {
    for (let line = 0; line <= skippedLine; line++) {
      const offset = this.#at;
      const text = this.#take(/[^\n]*\n?/y) ?? '';
      if (line < skippedLine) this.#tokens.push({ kind: 'text', text, offset });
    }
    const { opening, kinds } = this.delimiters;
    for (let found = this.#find(opening); found; found = this.#find(opening)) {
      const kind = kinds.find((_, at) => found[at + 1] !== undefined);
      this.#textBefore(found, found[kinds.length + 1], kind !== 'print');
      this.#construct(kind, found.index);
    }
    this.#addText(this.#text.slice(this.#at));
    this.#tokens.push({ kind: 'end', text: '', offset: this.#text.length });
    return this.#tokens;
  }

  #construct(kind: string | undefined, offset: number): void {
    const { printEnd, lineEnd, commentEnd, rawStart, rawEnd, tagEnd } = this.delimiters;
    if (kind === 'print') this.#code('print', printEnd, offset);
    else if (kind === 'line') this.#code('tag', lineEnd, offset);
    else if (kind === 'remark') this.#take(/[^\n]*/y);
    else if (kind === 'comment') {
      const end = this.#find(commentEnd) ?? this.#fail('Missing end of comment tag', offset);
      this.#at = end.index + end[0].length;
    } else if (this.#take(rawStart) !== undefined) {
      const end = this.#find(rawEnd) ?? this.#fail('Missing end of raw directive', offset);
      this.#textBefore(end, end[1], true);
    } else this.#code('tag', tagEnd, offset);
  }

  /** Adds the text up to a delimiter, less the white space that the delimiter removes, and moves past both. */
  #textBefore(delimiter: RegExpExecArray, sign: string | undefined, isBlock: boolean): void {
    let text = this.#text.slice(this.#at, delimiter.index);
    if (sign === '-') text = stripEnd(text);
    else if (sign !== '+' && isBlock && this.delimiters.options.lstrip_blocks) {
      const lineStart = text.lastIndexOf('\n') + 1;
      const startsLine = lineStart > 0 || this.#at === 0 || this.#text[this.#at - 1] === '\n';
      if (startsLine && stripEnd(text.slice(lineStart)) === '') text = text.slice(0, lineStart);
    }
    this.#addText(text);
    this.#at = delimiter.index + delimiter[0].length;
  }

  #addText(text: string): void {
    if (text !== '') this.#tokens.push({ kind: 'text', text, offset: this.#at });
  }

  #code(kind: 'print' | 'tag', end: RegExp, start: number): void {
    this.#tokens.push({ kind, text: '', offset: start });
    const open: Token[] = [];
    for (;;) {
      const offset = this.#at;
      if (open.length === 0 && this.#take(end) !== undefined) {
        this.#tokens.push({ kind: `end${kind}`, text: '', offset });
        return;
      }
      if (offset >= this.#text.length) {
        const unclosed = open.at(-1);
        this.#fail(
          `unexpected end of template: this ${unclosed ? `'${unclosed.text}'` : 'tag'} is never closed`,
          unclosed?.offset ?? start,
        );
      }
      if (this.#take(SPACE) !== undefined) continue;
      const token = this.#word();
      if (token.kind === 'operator') this.#balance(token, open);
      this.#tokens.push(token);
    }
  }

  #word(): Token {
    const offset = this.#at;
    for (const [kind, pattern] of WORDS) {
      const text = this.#take(pattern);
      if (text !== undefined) return { kind, text, offset };
    }
    const char = String.fromCodePoint(this.#text.codePointAt(offset) ?? 0);
    return this.#fail(`'"`.includes(char) ? 'this string is never closed' : `unexpected char '${char}'`, offset);
  }

  #balance(token: Token, open: Token[]): void {
    if (OPENERS.includes(token.text)) open.push(token);
    else if (CLOSERS.includes(token.text)) {
      const opener = open.pop() ?? this.#fail(`unexpected '${token.text}'`, token.offset);
      const wanted = CLOSERS[OPENERS.indexOf(opener.text)];
      if (wanted !== token.text) this.#fail(`unexpected '${token.text}', expected '${wanted}'`, token.offset);
    }
  }

  #find(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.#at;
    return pattern.exec(this.#text);
  }

  #take(pattern: RegExp): string | undefined {
    const start = this.#at;
    pattern.lastIndex = start;
    if (!pattern.test(this.#text)) return undefined;
    this.#at = pattern.lastIndex;
    return this.#text.slice(start, this.#at);
  }

  #fail(problem: string, offset: number): never {
    throw syntaxError(problem, { source: this.source, offset });
  }
}
