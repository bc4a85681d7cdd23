import { didYouMean } from '../core/suggest.js';
import type { Library } from '../languages/jinja/runtime/run.js';
import type { Application, Body, CallArguments, Expression, Statement } from '../languages/jinja/syntax/ast.js';
import { blocker, softened, unjudged } from './findings.js';
import { COMPUTED, spelling } from './sketch.js';
import { judgeKeyword, type Names } from './support.js';
import { assignedBy, contentsOf, functionNamed, grainNamed, isSalt, operandsOf } from './syntax.js';
import type { NoteAt } from './values.js';

export interface TemplateReader {
  readonly functions: Names;
  readonly libraries: Readonly<Record<Application['kind'], Library>>;
  readonly note: NoteAt;
}

/** The parts of a template that are read in their own right. */
export interface TemplateParts {
  /** The paths that it imports or includes, which may hold COMPUTED. */
  readonly imports: { readonly path: string; readonly isYaml: boolean }[];
  readonly macros: Body[];
  /** The bodies of `load_yaml` blocks. */
  readonly documents: Body[];
  /** The values that it compares the `os_family` grain with. */
  readonly families: { readonly family: string; readonly offset: number }[];
}

/** The variables of these statements last only for their own bodies. */
const SCOPES: readonly Statement['type'][] = ['for', 'with', 'macro', 'call', 'block'];

/** Checks every function, filter and test that a template names, in all of its branches. */
export function checkTemplate(body: Body, reader: TemplateReader): TemplateParts {
  const walk = new TemplateWalk(reader);
  walk.body(body);
  return walk.parts;
}

class TemplateWalk {
  readonly parts: TemplateParts = { imports: [], macros: [], documents: [], families: [] };
  /** The functions whose existence the template has asked about so far. */
  readonly #probed = new Set<string>();
  /** Whether the template has given the name `salt` to a variable of its own. */
  #ownsSalt = false;

  constructor(private readonly reader: TemplateReader) {}

  body(body: Body): void {
    for (const [at, statement] of body.entries()) {
      this.#collect(statement, body[at + 1]);
      const [expressions, inner] = contentsOf(statement);
      for (const expression of expressions) this.#expression(expression);
      const [before, isScope] = [this.#ownsSalt, SCOPES.includes(statement.type)];
      const setsSalt = assignedBy(statement).includes('salt');
      this.#ownsSalt ||= isScope && setsSalt;
      this.body(inner);
      this.#ownsSalt = isScope ? before : this.#ownsSalt || setsSalt;
    }
  }

  #collect(statement: Statement, next: Statement | undefined): void {
    if (statement.type === 'macro') this.parts.macros.push(statement.macro.body);
    else if (statement.type === 'import' || statement.type === 'include') {
      // `import_yaml` is parsed as an import and then an assignment.
      const reads = next?.type === 'set' && next.value.type === 'apply' ? next.value.application.name : undefined;
      this.parts.imports.push({ path: spelling(statement.template), isYaml: reads === 'load_yaml' });
    } else if (statement.type === 'capture') {
      for (const filter of statement.filters) this.#application(filter);
      if (statement.filters[0]?.name === 'load_yaml') this.parts.documents.push(statement.body);
    }
  }

  #expression(expression: Expression): void {
    if (expression.type === 'compare') {
      this.#comparison([expression.first, ...expression.links.map(({ operand }) => operand)]);
    } else if (expression.type === 'apply') {
      this.#application(expression.application);
      const probed = /^(?:un)?defined$/.test(expression.application.name) && functionNamed(expression.subject);
      if (probed) return void this.#probed.add(probed);
    } else if (!this.#ownsSalt) this.#use(expression);
    for (const operand of operandsOf(expression)) this.#expression(operand);
  }

  #comparison(sides: readonly Expression[]): void {
    if (sides[0] && sides.some(isSalt)) this.#probed.add(spelling(sides[0]));
    if (!sides.some((side) => grainNamed(side) === 'os_family')) return;
    for (const side of sides.flatMap((one) => (one.type === 'list' || one.type === 'tuple' ? one.items : one))) {
      if (side.type === 'constant') this.parts.families.push({ family: spelling(side), offset: side.site.offset });
    }
  }

  /** `salt.a.b` names a function only where it is called, as a state may give its template a variable called `salt`. */
  #use(expression: Expression): void {
    if (expression.type === 'item') this.#function(expression);
    if (expression.type !== 'call') return;
    if (expression.callee.type === 'attribute') this.#function(expression.callee);
    this.#keywords(functionNamed(expression.callee), expression.args);
  }

  #function(expression: Expression): void {
    const [name, { functions, note }] = [functionNamed(expression) ?? '', this.reader];
    const { offset } = expression.site;
    if (name.includes(COMPUTED)) {
      note(functions.judgeComputed(name) ?? unjudged('function', "A template computes a function's name."), offset);
    } else if (name.includes('.')) {
      const finding = functions.judge(name);
      note(this.#probed.has(name) ? softened(finding, 'The template asks first whether it exists.') : finding, offset);
    }
  }

  #keywords(callee: string | undefined, { named }: CallArguments): void {
    if (callee === undefined) return;
    const { functions, note } = this.reader;
    for (const [name, given] of named) {
      const value = given.type === 'constant' ? given.value : undefined;
      note(judgeKeyword(callee, functions.declarations(callee), { name, value }), given.site.offset);
    }
  }

  #application({ kind, name, site }: Application): void {
    const library = this.reader.libraries[kind];
    if (library.has(name)) return;
    const message = `The Jinja ${kind} '${name}' is not supported.${didYouMean(name, library.names())}`;
    this.reader.note(blocker('jinja', message), site.offset);
  }
}
