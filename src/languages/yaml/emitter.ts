import { escapeText, type ScalarStyle } from './scalar-style.js';

export interface EmitterLayout {
  readonly indent: number;
  /** A line is folded at the first chance after this column. */
  readonly width: number;
  readonly allowUnicode: boolean;
}

/** YAML text being written. It places spaces and line breaks where libyaml does. */
export class Emitter {
  #text = '';
  #column = 0;
  /** Whether the next token needs no space before it. */
  #spaced = true;
  /** Whether the line holds only indentation and `-`, `?` or `:` marks, so that a nested block may start on it. */
  #inMargin = true;
  /** Whether the text ends in blank lines that belong to a block scalar. */
  #endsOpen = false;

  constructor(private readonly layout: EmitterLayout) {}

  /** Writes a token, with a space before it if it needs one. */
  word(text: string): void {
    this.attach(this.#spaced ? text : ` ${text}`);
  }

  attach(text: string): void {
    this.#text += text;
    this.#column += text.length;
    this.#spaced = this.#inMargin = false;
  }

  openBracket(bracket: string): void {
    this.word(bracket);
    this.#spaced = true;
  }

  /** Starts an entry of a block with `-`, `?` or `:`. */
  mark(sign: string, margin: number): void {
    this.startLine(margin);
    this.word(sign);
    this.#inMargin = true;
  }

  get inMargin(): boolean {
    return this.#inMargin;
  }

  startLine(margin: number): void {
    if (!this.#inMargin || this.#column > margin || (this.#column === margin && !this.#spaced)) this.#endLines(1);
    this.attach(' '.repeat(margin - this.#column));
    this.#spaced = this.#inMargin = true;
  }

  foldIfFull(margin: number): void {
    if (this.#isFull()) this.startLine(margin);
  }

  /** Writes a scalar whose further lines start at `margin`. Without a margin, the scalar stays on one line. */
  scalar(text: string, style: ScalarStyle, margin: number | undefined): void {
    if (style === '|' || style === '>') {
      this.#block(text, style, margin ?? 0);
      return;
    }
    this.word(style);
    if (style === '"') this.#folded(escapeText(text, this.layout.allowUnicode), /(?<=[^ ]) (?!$)/, margin, true);
    else {
      for (const piece of (style ? text.replaceAll("'", "''") : text).split(/(\n+)/)) {
        if (!piece.startsWith('\n')) this.#folded(piece, /(?<=[^ ]) (?=[^ ])/, margin);
        else {
          this.#endLines(piece.length + 1);
          this.startLine(margin ?? 0);
        }
      }
    }
    this.attach(style);
  }

  finish(explicitEnd: boolean): string {
    this.startLine(0);
    return explicitEnd || this.#endsOpen ? `${this.#text}...\n` : this.#text;
  }

  /** Writes one line's text, turning a space that `gap` matches into a line break once the line is full. */
  #folded(text: string, gap: RegExp, margin: number | undefined, guardSpace = false): void {
    if (margin === undefined || this.#column + text.length <= this.layout.width) {
      this.attach(text);
      return;
    }
    for (const [at, word] of text.split(gap).entries()) {
      if (at > 0 && this.#isFull()) {
        this.startLine(margin);
        if (guardSpace && word.startsWith(' ')) this.attach('\\');
      } else if (at > 0) this.attach(' ');
      this.attach(word);
    }
  }

  #block(text: string, style: '|' | '>', margin: number): void {
    const keepsBlankLines = text === '\n' || text.endsWith('\n\n');
    const chomping = keepsBlankLines ? '+' : text.endsWith('\n') ? '' : '-';
    this.word(`${style}${/^[ \n]/.test(text) ? this.layout.indent : ''}${chomping}`);
    this.#endsOpen = keepsBlankLines;
    this.#endLines(1);
    const pieces = text.split(/(\n+)/);
    const isProse = (line: string | undefined): boolean => style === '>' && /^[^ ]/.test(line ?? '');
    for (const [at, piece] of pieces.entries()) {
      // A single break between two lines of prose would read as a space.
      if (at % 2 === 1) this.#endLines(piece.length + Number(isProse(pieces[at - 1]) && isProse(pieces[at + 1])));
      else if (piece !== '') {
        this.startLine(margin);
        this.#folded(piece, / (?=[^ ])/, isProse(piece) ? margin : undefined);
      }
    }
  }

  #isFull(): boolean {
    return this.#column > this.layout.width;
  }

  #endLines(count: number): void {
    this.#text += '\n'.repeat(count);
    this.#column = 0;
    this.#spaced = this.#inMargin = true;
  }
}
