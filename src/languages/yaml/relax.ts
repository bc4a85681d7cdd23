import { YamlFault } from './fault.js';

/**
 * Salt reads YAML with libyaml, which accepts more than the standard does, and real state trees rely on that.
 * This gives a stand-in of the same length that a strict parser accepts and that has the structure libyaml sees.
 * Scalars are then read from the original text at the same offsets.
 *
 * It also throws a YamlFault for the common slips, as it knows where the quote or bracket at fault was opened.
 */
export function relax(text: string): string {
  return new Scanner(text).standIn();
}

/** This replaces a character that is plain text to libyaml and an indicator to a strict parser. */
const FILLER = 'x';

const NO_KEY = "There is no key before this ':'. Quote the value if it is text.";

function isBreak(char: string | undefined): boolean {
  return char === '\n' || char === '\r';
}

function isBlank(char: string | undefined): boolean {
  return char === ' ' || char === '\n' || char === undefined || char === '\r' || char === '\t';
}

class Scanner {
  #at: number;
  #lineStart: number;
  /** The columns of the block collections that are open. */
  readonly #indents: number[] = [];
  /** The offsets of the brackets that are open. */
  readonly #brackets: number[] = [];
  /** Where the node that a colon would make a key begins. */
  #nodeStart: number | undefined;
  /** Whether a block list or mapping may start here: first on its line, or after a `-`. */
  #mayOpenBlock = true;
  #nodeMayBeKey = true;
  /** The columns of the `?` keys that still wait for their colon. */
  readonly #explicitKeys = new Set<number>();
  /** The extent of the token before this one. */
  #previousStart = 0;
  #previousEnd = 0;
  /** Where the current entry within brackets begins, unless it has a `?` key, which may span lines. */
  #entryStart: number | undefined;
  readonly #pieces: string[] = [];
  #copied = 0;

  readonly #restOfLine = /[^\n\r]*/y;
  readonly #spaces = / */y;
  readonly #documentMarker = /(?:---|\.\.\.)(?![^ \t\n\r])/y;

  constructor(private readonly text: string) {
    this.#at = this.#lineStart = text.startsWith('\ufeff') ? 1 : 0;
  }

  standIn(): string {
    for (this.#skipGap(); this.#at < this.text.length; this.#skipGap()) {
      const start = this.#at;
      if (this.#inFlow()) this.#flowToken();
      else this.#blockToken();
      this.#previousStart = start;
      this.#previousEnd = this.#at;
    }
    if (this.#inFlow()) throw this.#unclosedBracket();
    return this.#pieces.join('') + this.text.slice(this.#copied);
  }

  /** Passes white space and comments. Within brackets, lines are joined so that their indentation does not count. */
  #skipGap(): void {
    for (;;) {
      const start = this.#at;
      const char = this.text[start];
      if (char === ' ') this.#at++;
      else if (char === '\t') this.#tab();
      else if (char === '#') {
        this.#pass(this.#restOfLine);
        if (this.#inFlow() || !isBlank(this.text[start - 1])) this.#mask(start, this.#at, ' ');
      } else if (isBreak(char)) {
        this.#lineStart = ++this.#at;
        if (this.#inFlow()) this.#mask(start, this.#at, ' ');
        else [this.#mayOpenBlock, this.#nodeStart] = [true, undefined];
      } else return;
    }
  }

  #tab(): void {
    const start = this.#at;
    this.#pass(/[ \t]+/y);
    const next = this.text[this.#at];
    const indents = !this.#inFlow() && this.#mayOpenBlock && !isBlank(next) && next !== '#';
    if (indents) throw new YamlFault('Illegal tab character. Indent with spaces.', start);
    this.#mask(start, this.#at, ' ');
  }

  #blockToken(): void {
    const column = this.#at - this.#lineStart;
    const char = this.text[this.#at];
    while (this.#indent() > column) this.#indents.pop();
    if (column === 0 && (this.#pass(this.#documentMarker) || this.#pass(/%(?:YAML|TAG) [^\n\r]*/y))) {
      this.#indents.length = 0;
      this.#mayOpenBlock = false;
    } else if ((char === '-' || char === '?' || char === ':') && isBlank(this.text[this.#at + 1])) {
      this.#blockIndicator(char);
    } else if (char === '|' || char === '>') this.#blockScalar();
    else {
      if (this.#nodeStart === undefined) [this.#nodeStart, this.#nodeMayBeKey] = [this.#at, this.#mayOpenBlock];
      this.#mayOpenBlock = false;
      this.#node();
    }
  }

  #blockIndicator(char: string): void {
    const key = char === ':' ? this.#nodeStart : undefined;
    if (key === undefined ? !this.#mayOpenBlock : !this.#nodeMayBeKey || key < this.#lineStart) {
      const reason =
        char === ':'
          ? "Mapping values are not allowed here. Check the indentation, or quote a value that holds ': '."
          : `A '${char}' entry must start a line. Quote it if it is text.`;
      const continues = key !== undefined && key < this.#lineStart;
      throw new YamlFault(
        continues ? `${reason} Or is a ':' missing at the end of an earlier line?` : reason,
        this.#at,
      );
    }
    const column = (key ?? this.#at) - this.#lineStart;
    if (char === '?') this.#explicitKeys.add(column);
    else if (char === ':' && !this.#explicitKeys.delete(column) && key === undefined) {
      throw new YamlFault(NO_KEY, this.#at);
    }
    if (column > this.#indent()) this.#indents.push(column);
    this.#mayOpenBlock = key === undefined;
    this.#nodeStart = undefined;
    this.#at++;
  }

  #flowToken(): void {
    const char = this.text[this.#at];
    if (this.#atDocumentMarker()) throw this.#unclosedBracket();
    const previous = this.text.charAt(this.#previousStart);
    const startsEntry = '[{,'.includes(previous);
    if (startsEntry) this.#entryStart = char === '?' ? undefined : this.#at;
    if (startsEntry && char === ':') throw new YamlFault(NO_KEY, this.#at);
    // Joining the lines would hide a missing comma between two of them.
    const runsOn =
      char === ':'
        ? (this.#entryStart ?? this.#at) < this.#lineStart
        : !',]}'.includes(char ?? '') && !'[{,:?&!'.includes(previous);
    if (runsOn) throw new YamlFault("Expected a ',' or a closing bracket before this.", this.#at);
    if (char === ']' || char === '}') {
      if (this.text[this.#brackets.at(-1) ?? 0] !== (char === ']' ? '[' : '{')) throw this.#unclosedBracket();
      this.#brackets.pop();
      this.#entryStart = undefined;
      this.#at++;
    } else if (char === ',' || char === ':' || char === '?') this.#at++;
    else if (char === '-' && isBlank(this.text[this.#at + 1])) {
      throw new YamlFault("A '-' entry cannot be inside brackets. Is a closing bracket missing above?", this.#at);
    } else this.#node();
  }

  #node(): void {
    const char = this.text[this.#at] ?? '';
    if (char === '[' || char === '{') this.#brackets.push(this.#at++);
    else if (char === '"' || char === "'") this.#quoted(char);
    else if (char === '*' || char === '&') this.#anchor(char);
    else if (char === '!') this.#pass(/!<[^\s>]*>?|[^ \t\n\r,[\]{}]+/y);
    else if ('%@`|>,]}'.includes(char)) {
      throw new YamlFault(`Found the character '${char}', which cannot start a value. Quote the value.`, this.#at);
    } else this.#plain();
  }

  #anchor(sign: string): void {
    const start = this.#at;
    if (!this.#pass(/[*&][\w-]+(?=:?(?:[ \t\n\r]|$)|[,\]}])/y)) {
      const meaning = sign === '*' ? 'an alias' : 'an anchor';
      throw new YamlFault(`A leading '${sign}' starts ${meaning}, and no valid name follows. Quote the value.`, start);
    }
    // The standard lets an anchor's name hold a colon. A name that a colon ends is masked to pass as plain text, and
    // the builder knows it by its `&` or `*`.
    if (this.text[this.#at] === ':') this.#mask(start, start + 1, FILLER);
  }

  #quoted(mark: string): void {
    const start = this.#at++;
    const ordinary = mark === '"' ? /[^"\\\n\r]*/y : /[^'\n\r]*/y;
    for (;;) {
      this.#pass(ordinary);
      const char = this.text[this.#at++];
      const next = this.text[this.#at];
      if (isBreak(char)) {
        this.#mask(this.#at - 1, this.#at, ' ');
        this.#lineStart = this.#at;
      } else if (char === '\\' ? !isBreak(next) : char === "'" && next === "'") this.#at++;
      else if (char === mark) return;
      if (char === undefined || this.#atDocumentMarker()) throw new YamlFault('This quote is never closed.', start);
    }
  }

  #plain(): void {
    const start = this.#at;
    do this.#passPlainLine();
    while (this.#plainContinues());
    if (this.#inFlow() || this.#lineStart > start) this.#mask(start, this.#at, FILLER);
  }

  /** Stops after the last character on this line that belongs to the scalar. */
  #passPlainLine(): void {
    for (let at = this.#at; !this.#endsPlain(at); at++) {
      if (this.text[at] !== ' ' && this.text[at] !== '\t') this.#at = at + 1;
    }
  }

  #endsPlain(at: number): boolean {
    switch (this.text[at]) {
      case undefined:
      case '\n':
      case '\r':
        return true;
      case '#':
        return isBlank(this.text[at - 1]);
      case ':':
        return isBlank(this.text[at + 1]) || (this.#inFlow() && ',[]{}'.includes(this.text[at + 1] ?? ''));
      case ',':
      case '[':
      case ']':
      case '{':
      case '}':
        return this.#inFlow();
      default:
        return false;
    }
  }

  /** Moves to the next line's text if that is more of the same scalar. */
  #plainContinues(): boolean {
    let [at, lineStart] = [this.#at, this.#lineStart];
    for (; at < this.text.length && isBlank(this.text[at]); at++) {
      if (isBreak(this.text[at])) lineStart = at + 1;
      else if (this.text[at] === '\t' && lineStart > this.#at && at - lineStart <= this.#indent()) return false;
    }
    if (lineStart === this.#lineStart || this.#endsPlain(at)) return false;
    if (!this.#inFlow() && at - lineStart <= this.#indent()) return false;
    if (at === lineStart && this.#endOf(this.#documentMarker, at) !== undefined) return false;
    [this.#at, this.#lineStart] = [at, lineStart];
    return true;
  }

  /** Passes the line with a `|` or `>`, and gives the indentation that it states, if any. */
  #blockHeader(): number | undefined {
    const start = this.#at;
    if (!this.#pass(/[|>](?:[-+][1-9]?|[1-9][-+]?)?(?=[ \t]*(?:[#\n\r]|$))/y)) {
      throw new YamlFault(`The text of a '${this.text[start]}' block starts on the next line. Or quote it.`, start);
    }
    const header = this.text.slice(start, this.#at);
    this.#pass(this.#restOfLine);
    // libyaml does not mind how a header is indented, so it moves up to the indicator that it belongs to.
    const belongs = /^(?:|[-?:]|---|[&!].*)$/.test(this.text.slice(this.#previousStart, this.#previousEnd));
    const from = belongs ? Math.max(this.#previousEnd, this.#copied) : start;
    const gap = from > 0 && from < start ? ' ' : '';
    // Outside any collection, the standard counts a stated indentation from column -1.
    const moved = this.#indents.length > 0 ? header : header.replace(/[1-8]/, (digit) => String(Number(digit) + 1));
    this.#replace(from, (gap + moved).padEnd(this.#at - from));
    const stated = /\d/.exec(header)?.[0];
    return stated === undefined ? undefined : Math.max(this.#indent(), 0) + Number(stated);
  }

  #blockScalar(): void {
    let indent = this.#blockHeader();
    while (this.#at < this.text.length) {
      this.#lineStart = ++this.#at;
      this.#pass(this.#spaces);
      if (isBreak(this.text[this.#at])) continue;
      const column = this.#at - this.#lineStart;
      indent ??= Math.max(column, this.#indent() + 1, 1);
      if (column < indent || this.#atDocumentMarker()) break;
      this.#pass(this.#restOfLine);
    }
    if (this.#indents.length === 0 && /[^#]/.test(this.text.charAt(this.#at)) && !this.#atDocumentMarker()) {
      throw new YamlFault('This line is indented less than the text of its block.', this.#at);
    }
    [this.#mayOpenBlock, this.#nodeStart] = [true, undefined];
  }

  #inFlow(): boolean {
    return this.#brackets.length > 0;
  }

  #indent(): number {
    return this.#indents[this.#indents.length - 1] ?? -1;
  }

  #atDocumentMarker(): boolean {
    return this.#at === this.#lineStart && this.#endOf(this.#documentMarker, this.#at) !== undefined;
  }

  #unclosedBracket(): YamlFault {
    const at = this.#brackets.at(-1) ?? 0;
    return new YamlFault(`This '${this.text[at]}' is never closed.`, at);
  }

  #endOf(token: RegExp, at: number): number | undefined {
    token.lastIndex = at;
    return token.test(this.text) ? token.lastIndex : undefined;
  }

  #pass(token: RegExp): boolean {
    const end = this.#endOf(token, this.#at);
    if (end !== undefined) this.#at = end;
    return end !== undefined;
  }

  #mask(start: number, end: number, char: string): void {
    this.#replace(start, char.repeat(end - start));
  }

  #replace(start: number, standIn: string): void {
    this.#pieces.push(this.text.slice(this.#copied, start), standIn);
    this.#copied = start + standIn.length;
  }
}
