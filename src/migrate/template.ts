import { didYouMean } from '../core/suggest.js';
import type { Library } from '../languages/jinja/runtime/run.js';
import type { Application, Body, CallArguments, Expression, Statement } from '../languages/jinja/syntax/ast.js';
import { blocker, softened, unjudged } from './findings.js';
import { COMPUTED, spelling } from './sketch.js';
import { judgeKeyword, type Names } from './support.js';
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
}

/** Checks every function, filter and test that a template names, in all of its branches. */
export function checkTemplate(body: Body, reader: TemplateReader): TemplateParts {
  const walk = new TemplateWalk(reader);
  walk.body(body);
  return walk.parts;
}

/** The name in `salt['cmd.run']` or `salt.cmd.run`. */
function functionNamed(expression: Expression): string | undefined {
  if (expression.type === 'item' && isSalt(expression.owner)) return spelling(expression.key);
  if (expression.type !== 'attribute' || expression.owner.type !== 'attribute') return undefined;
  return isSalt(expression.owner.owner) ? `${expression.owner.name}.${expression.name}` : undefined;
}

function isSalt(expression: Expression): boolean {
  return expression.type === 'name' && expression.name === 'salt';
}

function present<T>(...items: readonly (T | undefined)[]): T[] {
  return items.filter((item) => item !== undefined);
}

function givenIn({ positional, named, spread, spreadNamed }: CallArguments): Expression[] {
  return [...positional, ...named.map(([, value]) => value), ...present(spread, spreadNamed)];
}

function operandsOf(expression: Expression): readonly Expression[] {
  switch (expression.type) {
    case 'constant':
    case 'name':
      return [];
    case 'list':
    case 'tuple':
    case 'dict':
      return expression.items;
    case 'attribute':
      return [expression.owner];
    case 'item':
      return [expression.owner, expression.key];
    case 'slice':
      return [expression.owner, ...expression.bounds];
    case 'compare':
      return [expression.first, ...expression.links.map(({ operand }) => operand)];
    case 'choice':
      return present(expression.test, expression.yes, expression.no);
    case 'apply':
      return [expression.subject, ...givenIn(expression.application.args)];
    case 'call':
      return [expression.callee, ...givenIn(expression.args)];
    default:
      return 'operand' in expression ? [expression.operand] : [expression.left, expression.right];
  }
}

function contentsOf(statement: Statement): [readonly Expression[], Body] {
  switch (statement.type) {
    case 'if':
      return [[statement.test], [...statement.body, ...statement.otherwise]];
    case 'for':
      return [present(statement.items, statement.condition), [...statement.body, ...statement.otherwise]];
    case 'capture':
      return [statement.filters.flatMap(({ args }) => givenIn(args)), statement.body];
    case 'with':
      return [statement.values, statement.body];
    case 'macro':
      return [present(...statement.macro.params.map(({ fallback }) => fallback)), statement.macro.body];
    case 'call':
      return [[statement.call], statement.caller.body];
    case 'import':
    case 'include':
      return [[statement.template], []];
    default:
      return ['value' in statement ? [statement.value] : [], 'body' in statement ? statement.body : []];
  }
}

class TemplateWalk {
  readonly parts: TemplateParts = { imports: [], macros: [], documents: [] };
  /** The functions whose existence the template has asked about so far. */
  readonly #probed = new Set<string>();

  constructor(private readonly reader: TemplateReader) {}

  body(body: Body): void {
    for (const [at, statement] of body.entries()) {
      this.#collect(statement, body[at + 1]);
      const [expressions, inner] = contentsOf(statement);
      for (const expression of expressions) this.#expression(expression);
      this.body(inner);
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
    if (expression.type === 'compare' && expression.links.some(({ operand }) => isSalt(operand))) {
      this.#probed.add(spelling(expression.first));
    } else if (expression.type === 'apply') {
      this.#application(expression.application);
      const probed = /^(?:un)?defined$/.test(expression.application.name) && functionNamed(expression.subject);
      if (probed) return void this.#probed.add(probed);
    } else if (expression.type === 'call') this.#keywords(functionNamed(expression.callee), expression.args);
    else this.#function(functionNamed(expression), expression.site.offset);
    for (const operand of operandsOf(expression)) this.#expression(operand);
  }

  #function(name: string | undefined, offset: number): void {
    const { functions, note } = this.reader;
    if (name?.includes(COMPUTED)) note(unjudged('function', "A template computes a function's name."), offset);
    else if (name?.includes('.')) {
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
