import { messageOf } from '../../../core/errors.js';
import { Float, integer, type Value } from '../../../value/value.js';
import { decodeEscapes } from '../python/codecs.js';
import type { BinaryOperator, Comparison } from '../python/operators.js';
import type { Site } from '../runtime/site.js';
import { type Application, type CallArguments, type ComparisonLink, type Expression, NO_ARGUMENTS } from './ast.js';
import type { TokenStream } from './token-stream.js';

export const CONSTANTS: ReadonlyMap<string, Value> = new Map([
  ['true', true],
  ['True', true],
  ['false', false],
  ['False', false],
  ['none', null],
  ['None', null],
]);

/** The operators, from the loosest to the tightest. All group to the left, even `**`. */
const PRECEDENCE: readonly (readonly BinaryOperator[])[] = [['+', '-'], ['~'], ['*', '/', '//', '%'], ['**']];
const COMPARISONS: readonly Comparison[] = ['==', '!=', '<', '<=', '>', '>=', 'in'];

export class ExpressionParser {
  /** The variables read so far. */
  reads = new Set<string>();
  /** The filters and tests that must exist. Under a condition, a missing one is an error only if it is reached. */
  readonly required: Application[] = [];

  constructor(
    private readonly tokens: TokenStream,
    private readonly newline: string,
  ) {}

  expression(): Expression {
    return this.tokens.nested(() => this.#choice());
  }

  /** Reads an expression that stops before `if`. */
  unconditional(): Expression {
    return this.#logical('or');
  }

  /** Reads one expression, or several with commas as a tuple. */
  tuple(item: () => Expression = () => this.expression()): Expression {
    const { tokens } = this;
    const first = item();
    if (!tokens.sees(',')) return first;
    const items = [first];
    while (tokens.accept(',') && !this.#endsTuple()) items.push(item());
    return { type: 'tuple', items, site: first.site };
  }

  /** Reads a filter's name and arguments, after its bar. */
  filter(): Application {
    const { name, site } = this.#dottedName();
    return this.#application('filter', name, this.tokens.sees('(') ? this.#arguments() : NO_ARGUMENTS, site);
  }

  #endsTuple(): boolean {
    const { kind } = this.tokens.peek();
    return kind === 'endprint' || kind === 'endtag' || this.tokens.sees(')');
  }

  #choice(): Expression {
    const requiredBefore = this.required.length;
    let result = this.unconditional();
    while (this.tokens.accept('if')) {
      const test = this.unconditional();
      const no = this.tokens.accept('else') ? this.expression() : undefined;
      result = { type: 'choice', test, yes: result, no, site: test.site };
      this.required.length = requiredBefore;
    }
    return result;
  }

  #logical(type: 'or' | 'and'): Expression {
    const operand = (): Expression => (type === 'or' ? this.#logical('and') : this.#negation());
    let left = operand();
    while (this.tokens.accept(type)) left = { type, left, right: operand(), site: left.site };
    return left;
  }

  #negation(): Expression {
    if (!this.tokens.accept('not')) return this.#comparison();
    const operand = this.tokens.nested(() => this.#negation());
    return { type: 'not', operand, site: operand.site };
  }

  #comparison(): Expression {
    const { tokens } = this;
    const first = this.#binary(0);
    const links: ComparisonLink[] = [];
    for (;;) {
      const negated = tokens.sees('not') && tokens.sees('in', 1);
      const operator = negated ? 'not in' : COMPARISONS.find((word) => tokens.sees(word));
      if (!operator) return links.length > 0 ? { type: 'compare', first, links, site: first.site } : first;
      const site = tokens.site();
      tokens.next();
      if (negated) tokens.next();
      links.push({ operator, operand: this.#binary(0), site });
    }
  }

  #binary(level: number): Expression {
    const operators = PRECEDENCE[level];
    if (!operators) return this.#applications(this.#unary());
    let left = this.#binary(level + 1);
    for (;;) {
      const operator = operators.find((word) => this.tokens.sees(word));
      if (!operator) return left;
      const site = this.tokens.site();
      this.tokens.next();
      left = { type: 'binary', operator, left, right: this.#binary(level + 1), site };
    }
  }

  #unary(): Expression {
    const { tokens } = this;
    if (!tokens.sees('-') && !tokens.sees('+')) return this.#postfix(this.#primary());
    const site = tokens.site();
    const type = tokens.next().text === '-' ? 'negative' : 'positive';
    return { type, operand: tokens.nested(() => this.#unary()), site };
  }

  #primary(): Expression {
    const { tokens } = this;
    const site = tokens.site();
    const { kind, text } = tokens.peek();
    if (kind === 'string') return { type: 'constant', value: this.#strings(), site };
    if (kind === 'integer' || kind === 'float') return this.#number();
    if (kind === 'name') {
      tokens.next();
      const value = CONSTANTS.get(text);
      if (value !== undefined) return { type: 'constant', value, site };
      this.reads.add(text);
      return { type: 'name', name: text, site };
    }
    if (tokens.accept('[')) return { type: 'list', items: this.commaList(']', () => this.expression()), site };
    if (tokens.accept('{')) return { type: 'dict', items: this.commaList('}', () => this.#pair()).flat(), site };
    if (!tokens.accept('(')) tokens.fail(`Expected an expression, got '${tokens.describe()}'`);
    const inner: Expression = tokens.sees(')') ? { type: 'tuple', items: [], site } : this.tuple();
    tokens.expect(')');
    return inner;
  }

  #number(): Expression {
    const site = this.tokens.site();
    const { kind, text } = this.tokens.next();
    const digits = text.replaceAll('_', '');
    return { type: 'constant', value: kind === 'float' ? new Float(Number(digits)) : integer(BigInt(digits)), site };
  }

  /** Neighbouring strings are one. */
  #strings(): string {
    let value = '';
    while (this.tokens.peek().kind === 'string') {
      try {
        value += decodeEscapes(this.tokens.peek().text.slice(1, -1).replaceAll('\n', this.newline));
      } catch (error) {
        this.tokens.fail(messageOf(error));
      }
      this.tokens.next();
    }
    return value;
  }

  #pair(): Expression[] {
    const key = this.expression();
    this.tokens.expect(':');
    return [key, this.expression()];
  }

  /** Reads items with commas between them, and perhaps after them, up to a closing bracket. */
  commaList<T>(closer: string, item: () => T): T[] {
    const items: T[] = [];
    while (!this.tokens.accept(closer)) {
      items.push(item());
      if (!this.tokens.sees(closer)) this.tokens.expect(',');
    }
    return items;
  }

  #postfix(start: Expression): Expression {
    for (let result = start; ; ) {
      if (this.tokens.accept('.')) result = this.#attribute(result);
      else if (this.tokens.accept('[')) result = this.#subscript(result);
      else if (this.tokens.sees('(')) result = this.#call(result);
      else return result;
    }
  }

  #attribute(owner: Expression): Expression {
    const site = this.tokens.site();
    const { kind } = this.tokens.peek();
    if (kind === 'integer') return { type: 'item', owner, key: this.#number(), site };
    if (kind !== 'name') this.tokens.fail('expected name or number');
    return { type: 'attribute', owner, name: this.tokens.next().text, site };
  }

  #subscript(owner: Expression): Expression {
    const { tokens } = this;
    const site = tokens.site();
    const bound = (): Expression =>
      tokens.sees(':') || tokens.sees(']') ? { type: 'constant', value: null, site } : this.expression();
    const first: Expression = tokens.sees(']') ? { type: 'tuple', items: [], site } : bound();
    const parts = [first];
    const isSlice = tokens.sees(':');
    if (isSlice) while (parts.length < 3 && tokens.accept(':')) parts.push(bound());
    else while (tokens.accept(',')) parts.push(this.expression());
    tokens.expect(']');
    if (isSlice) return { type: 'slice', owner, bounds: parts, site };
    return { type: 'item', owner, key: parts.length > 1 ? { type: 'tuple', items: parts, site } : first, site };
  }

  #call(callee: Expression): Expression {
    return { type: 'call', callee, args: this.#arguments(), site: { ...callee.site, callee: calleeName(callee) } };
  }

  #arguments(): CallArguments {
    const { tokens } = this;
    const positional: Expression[] = [];
    const named: [string, Expression][] = [];
    let spread: Expression | undefined;
    let spreadNamed: Expression | undefined;
    tokens.expect('(');
    this.commaList(')', () => {
      if (spreadNamed) tokens.fail('invalid syntax for function call expression');
      if (tokens.accept('**')) spreadNamed = this.expression();
      else if (!spread && tokens.accept('*')) spread = this.expression();
      else if (tokens.peek().kind === 'name' && tokens.sees('=', 1)) {
        const name = tokens.peek().text;
        if (named.some(([other]) => other === name)) tokens.fail(`keyword argument repeated: ${name}`);
        tokens.next();
        tokens.next();
        named.push([name, this.expression()]);
      } else if (spread || named.length > 0) tokens.fail('invalid syntax for function call expression');
      else positional.push(this.expression());
    });
    return { positional, named, spread, spreadNamed };
  }

  #applications(start: Expression): Expression {
    for (let subject = start; ; ) {
      if (this.tokens.accept('|')) subject = applied(subject, this.filter());
      else if (this.tokens.accept('is')) subject = this.#test(subject);
      else if (this.tokens.sees('(')) subject = this.#call(subject);
      else return subject;
    }
  }

  #test(subject: Expression): Expression {
    const negated = this.tokens.accept('not');
    const { name, site } = this.#dottedName();
    const test = applied(subject, this.#application('test', name, this.#testArguments(), site));
    return negated ? { type: 'not', operand: test, site } : test;
  }

  /** A test's one argument needs no brackets: `is divisibleby 3`. */
  #testArguments(): CallArguments {
    const { tokens } = this;
    if (tokens.sees('(')) return this.#arguments();
    const startsValue =
      ['name', 'string', 'integer', 'float'].includes(tokens.peek().kind) || tokens.sees('[') || tokens.sees('{');
    if (!startsValue || tokens.sees('else') || tokens.sees('or') || tokens.sees('and')) return NO_ARGUMENTS;
    if (tokens.sees('is')) tokens.fail('You cannot chain multiple tests with is');
    return { positional: [this.#postfix(this.#primary())], named: [] };
  }

  #dottedName(): { name: string; site: Site } {
    const site = this.tokens.site();
    let name = this.tokens.expectKind('name');
    while (this.tokens.accept('.')) name += `.${this.tokens.expectKind('name')}`;
    return { name, site: { ...site, callee: name } };
  }

  #application(kind: 'filter' | 'test', name: string, args: CallArguments, site: Site): Application {
    const application = { kind, name, args, site };
    this.required.push(application);
    return application;
  }
}

function applied(subject: Expression, application: Application): Expression {
  return { type: 'apply', subject, application, site: application.site };
}

function calleeName(callee: Expression): string | undefined {
  if (callee.type === 'name' || callee.type === 'attribute') return callee.name;
  const key = callee.type === 'item' && callee.key.type === 'constant' ? callee.key.value : undefined;
  return typeof key === 'string' ? key : undefined;
}
