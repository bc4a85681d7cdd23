import { MAX_NESTING } from '../runtime/limits.js';
import { type Site, syntaxError, type TemplateSource } from '../runtime/site.js';
import type { Token, TokenKind } from './lexer.js';

const DESCRIPTIONS: Partial<Record<TokenKind, string>> = {
  text: 'template data / text',
  print: 'begin of print statement',
  endprint: 'end of print statement',
  tag: 'begin of statement block',
  endtag: 'end of statement block',
  end: 'end of template',
};

/** A cursor over a template's tokens. */
export class TokenStream {
  #at = 0;
  #nesting = 0;

  constructor(
    private readonly source: TemplateSource,
    private readonly tokens: readonly Token[],
  ) {}

  peek(ahead = 0): Token {
    return this.tokens[this.#at + ahead] ?? { kind: 'end', text: '', offset: this.source.text.length };
  }

  next(): Token {
    const token = this.peek();
    this.#at++;
    return token;
  }

  site(): Site {
    return { source: this.source, offset: this.peek().offset };
  }

  /** Whether a token is this keyword or operator. */
  sees(word: string, ahead = 0): boolean {
    const { kind, text } = this.peek(ahead);
    return text === word && (kind === 'name' || kind === 'operator');
  }

  accept(word: string): boolean {
    if (!this.sees(word)) return false;
    this.#at++;
    return true;
  }

  expect(word: string): void {
    if (!this.accept(word)) this.fail(`expected token '${word}', got '${this.describe()}'`);
  }

  expectKind(kind: TokenKind): string {
    if (this.peek().kind !== kind)
      this.fail(`expected token '${DESCRIPTIONS[kind] ?? kind}', got '${this.describe()}'`);
    return this.next().text;
  }

  describe(): string {
    const { kind, text } = this.peek();
    return kind === 'name' || kind === 'operator' ? text : (DESCRIPTIONS[kind] ?? kind);
  }

  /** Parses something that can contain itself. */
  nested<T>(parse: () => T): T {
    if (++this.#nesting > MAX_NESTING) this.fail(`nested more deeply than the limit of ${MAX_NESTING} levels`);
    const result = parse();
    this.#nesting--;
    return result;
  }

  fail(problem: string, site: Site = this.site()): never {
    throw syntaxError(problem, site);
  }
}
