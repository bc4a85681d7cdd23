import type { Site } from '../languages/jinja/runtime/site.js';
import type { Body, Expression, Statement } from '../languages/jinja/syntax/ast.js';
import { compileGlob } from '../value/glob.js';

/** This private-use character, which YAML reads as a letter, stands for text that a template computes. */
export const COMPUTED = '\ue000';

export interface SketchLine {
  readonly text: string;
  /** The offset in the template of the line's first visible character. */
  readonly offset: number;
}

/** What an expression is known to spell, with COMPUTED for the rest. */
export function spelling(expression: Expression): string {
  if (expression.type === 'constant' && typeof expression.value === 'string') return expression.value;
  const joins = expression.type === 'binary' && (expression.operator === '~' || expression.operator === '+');
  return joins ? spelling(expression.left) + spelling(expression.right) : COMPUTED;
}

/** A text as findings show it. */
export function shown(text: string): string {
  return text.replaceAll(COMPUTED, '{{ }}');
}

/** Tests whether a text could come out as a name. Its own `*` matches anything too. */
export function couldSpell(text: string): (name: string) => boolean {
  return compileGlob(text.replace(/[?[]/g, '[$&]').replaceAll(COMPUTED, '*'));
}

/** The lines that a template could write, without running it: every branch is taken and every loop goes round once. */
export function sketch(body: Body): SketchLine[] {
  const writer = new SketchWriter();
  writer.add(body);
  return writer.lines;
}

class SketchWriter {
  #current = { text: '', offset: 0 };
  readonly lines: SketchLine[] = [this.#current];

  add(body: Body): void {
    for (const statement of body) this.#statement(statement);
  }

  #statement(statement: Statement): void {
    switch (statement.type) {
      case 'text':
        this.#write(statement.text, statement.site);
        break;
      case 'print':
      case 'include':
      case 'call':
        this.#write(COMPUTED, statement.site);
        break;
      case 'if':
      case 'for':
        this.#alternatives(statement.body, statement.otherwise);
        break;
      case 'capture':
        this.add(statement.target ? [] : statement.body);
        break;
      case 'with':
      case 'autoescape':
      case 'profile':
      case 'block':
        this.add(statement.body);
        break;
    }
  }

  /** Each alternative continues the line as it was before the first. */
  #alternatives(first: Body, second: Body): void {
    const before = { ...this.#current };
    this.add(first);
    if (second.length === 0) return;
    const opensLine = second[0]?.type === 'text' && /^[ \t]*\n/.test(second[0].text);
    this.#startLine(opensLine ? '' : before.text, before.offset);
    this.add(second);
  }

  #write(text: string, site: Site): void {
    let { offset } = site;
    for (const [index, part] of text.split('\n').entries()) {
      if (index > 0) this.#startLine('', offset);
      if (this.#current.text.trim() === '') this.#current.offset = offset;
      this.#current.text += part;
      offset += part.length + 1;
    }
  }

  #startLine(text: string, offset: number): void {
    this.#current = { text, offset };
    this.lines.push(this.#current);
  }
}
