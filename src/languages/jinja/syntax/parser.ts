import { didYouMean } from '../../../core/suggest.js';
import type { Site } from '../runtime/site.js';
import type {
  Application,
  AssignmentTarget,
  BlockStatement,
  Body,
  Expression,
  ImportStatement,
  MacroDefinition,
  Statement,
} from './ast.js';
import { CONSTANTS, ExpressionParser } from './expression-parser.js';
import type { TokenStream } from './token-stream.js';

/** Reads a tag from just after its name to just before its last closing delimiter. */
export type TagParser = (parser: Parser, site: Site) => Statement | Body;

export interface ParsedTemplate {
  readonly body: Body;
  readonly blocks: readonly BlockStatement[];
  readonly required: readonly Application[];
}

export class Parser {
  readonly expressions: ExpressionParser;
  readonly blocks: BlockStatement[] = [];
  /** The tags that enclose the current one, outermost first. */
  readonly open: { readonly name: string; readonly site: Site }[] = [];

  constructor(
    readonly tokens: TokenStream,
    private readonly newline: string,
    private readonly tags: ReadonlyMap<string, TagParser>,
  ) {
    this.expressions = new ExpressionParser(this.tokens, this.newline);
  }

  template(): ParsedTemplate {
    return { body: this.#statements([]), blocks: this.blocks, required: this.expressions.required };
  }

  /** Ends the current tag and reads up to the name of one of `closers`, which is left unread. */
  bodyBefore(...closers: string[]): Body {
    this.tokens.accept(':');
    this.tokens.expectKind('endtag');
    return this.tokens.nested(() => this.#statements(closers));
  }

  bodyThrough(closer: string): Body {
    const body = this.bodyBefore(closer);
    this.tokens.next();
    return body;
  }

  /** Reads a name that can be assigned to. */
  variable(): string {
    if (CONSTANTS.has(this.tokens.peek().text)) this.tokens.fail(`can't assign to '${this.tokens.describe()}'`);
    return this.tokens.expectKind('name');
  }

  target(allowFields = false): AssignmentTarget {
    const { tokens } = this;
    const first = this.#singleTarget(allowFields);
    if (!tokens.sees(',')) return first;
    const targets = [first];
    while (tokens.accept(',') && !tokens.sees(')') && !tokens.sees('in')) targets.push(this.#singleTarget(allowFields));
    return { type: 'unpack', targets };
  }

  #singleTarget(allowFields: boolean): AssignmentTarget {
    if (this.tokens.accept('(')) {
      const inner = this.tokens.nested(() => this.target());
      this.tokens.expect(')');
      return inner;
    }
    const name = this.variable();
    if (!allowFields || !this.tokens.accept('.')) return { type: 'name', name };
    return { type: 'field', namespace: name, name: this.tokens.expectKind('name') };
  }

  /** Reads `with context` or `without context`, if either comes next. */
  contextChoice(): boolean | undefined {
    const { tokens } = this;
    if (!(tokens.sees('with') || tokens.sees('without')) || !tokens.sees('context', 1)) return undefined;
    const choice = tokens.next().text === 'with';
    tokens.next();
    return choice;
  }

  /** Reads `TEMPLATE as NAME [with context]`. */
  moduleImport(site: Site): ImportStatement & { readonly alias: string } {
    const template = this.expressions.expression();
    this.tokens.expect('as');
    const alias = this.variable();
    return {
      type: 'import',
      template,
      alias,
      bindings: [{ alias, site }],
      withContext: this.contextChoice() ?? false,
      site,
    };
  }

  parameters(): MacroDefinition['params'] {
    const params: { name: string; fallback?: Expression }[] = [];
    this.tokens.expect('(');
    this.expressions.commaList(')', () => {
      const site = this.tokens.site();
      const name = this.variable();
      const fallback = this.tokens.accept('=') ? this.expressions.expression() : undefined;
      if (params.some((param) => param.name === name)) this.tokens.fail(`duplicate argument '${name}'`, site);
      if (!fallback && params.at(-1)?.fallback) this.tokens.fail('non-default argument follows default argument', site);
      params.push({ name, fallback });
    });
    return params;
  }

  macroBody(name: string, params: MacroDefinition['params'], closer: string): MacroDefinition {
    const outer = this.expressions.reads;
    const reads = new Set<string>();
    this.expressions.reads = reads;
    const body = this.bodyThrough(closer);
    for (const read of reads) outer.add(read);
    this.expressions.reads = outer;
    return { name, params, body, reads };
  }

  #statements(closers: readonly string[]): Body {
    const { tokens } = this;
    const body: Statement[] = [];
    for (;;) {
      const site = tokens.site();
      const { kind, text } = tokens.next();
      if (kind === 'text') body.push({ type: 'text', text: text.replaceAll('\n', this.newline), site });
      else if (kind === 'print') {
        body.push({ type: 'print', value: this.expressions.tuple(), site });
        tokens.expectKind('endprint');
      } else if (kind === 'tag') {
        if (closers.some((closer) => tokens.sees(closer))) return body;
        body.push(...[this.#tag(closers)].flat());
        tokens.expectKind('endtag');
      } else if (closers.length === 0) return body;
      else tokens.fail(`Unexpected end of template.${this.#awaiting(closers)}`, this.open.at(-1)?.site);
    }
  }

  #tag(closers: readonly string[]): Statement | Body {
    const site = this.tokens.site();
    const { kind, text: name } = this.tokens.next();
    if (kind !== 'name') this.tokens.fail('tag name expected', site);
    const parse = this.tags.get(name);
    if (!parse) {
      const hint = didYouMean(name, [...closers, ...this.tags.keys()]);
      return this.tokens.fail(`Encountered unknown tag '${name}'.${hint}${this.#awaiting(closers)}`, site);
    }
    this.open.push({ name, site });
    const statement = parse(this, site);
    this.open.pop();
    return statement;
  }

  #awaiting(closers: readonly string[]): string {
    const innermost = this.open.at(-1);
    if (!innermost) return '';
    return ` The innermost block that needs to be closed is '${innermost.name}', with '${closers.at(-1)}'.`;
  }
}
