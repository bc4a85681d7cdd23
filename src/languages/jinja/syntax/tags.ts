import type { Site } from '../runtime/site.js';
import type { Application, AssignmentTarget, BlockStatement, Expression, ImportStatement, Statement } from './ast.js';
import type { Parser, TagParser } from './parser.js';

/** Jinja's tags, with those of its `do` and `loopcontrols` extensions. */
export const JINJA_TAGS: Readonly<Record<string, TagParser>> = {
  if: parseIf,
  for: parseFor,
  set: parseSet,
  with: parseWith,
  block: parseBlock,
  include: parseInclude,
  from: parseFrom,
  call: parseCall,
  import: (parser, site) => parser.moduleImport(site),
  do: ({ expressions }, site) => ({ type: 'do', value: expressions.tuple(), site }),
  print: ({ expressions }, site) => {
    const printed = expressions.tuple();
    return (printed.type === 'tuple' ? printed.items : [printed]).map((value) => ({ type: 'print', value, site }));
  },
  extends: (parser, site) => {
    if (parser.open.slice(0, -1).some(({ name }) => name !== 'if')) {
      parser.tokens.fail('cannot use extend from a non top-level scope', site);
    }
    return { type: 'extends', value: parser.expressions.expression(), site };
  },
  macro: (parser, site) => ({
    type: 'macro',
    macro: parser.macroBody(parser.variable(), parser.parameters(), 'endmacro'),
    site,
  }),
  filter: (parser, site) => ({
    type: 'capture',
    filters: [parser.expressions.filter(), ...furtherFilters(parser)],
    body: parser.bodyThrough('endfilter'),
    site,
  }),
  autoescape: (parser, site) => ({
    type: 'autoescape',
    value: parser.expressions.expression(),
    body: parser.bodyThrough('endautoescape'),
    site,
  }),
  break: (parser, site) => loopControl('break', parser, site),
  continue: (parser, site) => loopControl('continue', parser, site),
};

function parseIf(parser: Parser, site: Site): Statement {
  const { expressions, tokens } = parser;
  const requiredBefore = expressions.required.length;
  const test = expressions.tuple(() => expressions.unconditional());
  const body = parser.bodyBefore('elif', 'else', 'endif');
  const closer = tokens.next().text;
  const rest = closer === 'else' ? parser.bodyThrough('endif') : [];
  const otherwise = closer === 'elif' ? [parseIf(parser, site)] : rest;
  expressions.required.length = requiredBefore;
  return { type: 'if', test, body, otherwise, site };
}

function parseFor(parser: Parser, site: Site): Statement {
  const { expressions, tokens } = parser;
  const target = parser.target();
  if (assigns(target, 'loop')) tokens.fail("Can't assign to special loop variable in for-loop target", site);
  tokens.expect('in');
  const items = expressions.tuple(() => expressions.unconditional());
  const condition = tokens.accept('if') ? expressions.expression() : undefined;
  const recursive = tokens.accept('recursive');
  const body = parser.bodyBefore('else', 'endfor');
  const otherwise = tokens.next().text === 'else' ? parser.bodyThrough('endfor') : [];
  return { type: 'for', target, items, condition, recursive, body, otherwise, site };
}

function assigns(target: AssignmentTarget, name: string): boolean {
  return target.type === 'unpack' ? target.targets.some((inner) => assigns(inner, name)) : target.name === name;
}

function loopControl(type: 'break' | 'continue', parser: Parser, site: Site): Statement {
  const enclosing = parser.open.findLast(({ name }) => ['for', 'macro', 'call', 'block'].includes(name));
  if (enclosing?.name !== 'for') parser.tokens.fail(`'${type}' outside loop`, site);
  return { type, site };
}

function parseSet(parser: Parser, site: Site): Statement {
  const target = parser.target(true);
  if (parser.tokens.accept('=')) return { type: 'set', target, value: parser.expressions.tuple(), site };
  return { type: 'capture', target, filters: furtherFilters(parser), body: parser.bodyThrough('endset'), site };
}

function furtherFilters({ tokens, expressions }: Parser): Application[] {
  const filters: Application[] = [];
  while (tokens.accept('|')) filters.push(expressions.filter());
  return filters;
}

function parseWith(parser: Parser, site: Site): Statement {
  const targets: AssignmentTarget[] = [];
  const values: Expression[] = [];
  while (parser.tokens.peek().kind !== 'endtag') {
    if (targets.length > 0) parser.tokens.expect(',');
    targets.push(parser.target());
    parser.tokens.expect('=');
    values.push(parser.expressions.expression());
  }
  return { type: 'with', targets, values, body: parser.bodyThrough('endwith'), site };
}

function parseBlock(parser: Parser, site: Site): Statement {
  const { tokens } = parser;
  const name = tokens.expectKind('name');
  const [scoped, required] = [tokens.accept('scoped'), tokens.accept('required')];
  if (tokens.sees('-')) tokens.fail('Block names may not contain hyphens, use an underscore instead.');
  const body = parser.bodyThrough('endblock');
  tokens.accept(name);
  if (required && body.some((statement) => statement.type !== 'text' || statement.text.trim() !== '')) {
    tokens.fail('Required blocks can only contain comments or whitespace', site);
  }
  if (parser.blocks.some((other) => other.name === name)) tokens.fail(`block '${name}' defined twice`, site);
  const block: BlockStatement = { type: 'block', name, scoped, required, body, site };
  parser.blocks.push(block);
  return block;
}

function parseInclude(parser: Parser, site: Site): Statement {
  const template = parser.expressions.expression();
  const ignoreMissing = parser.tokens.accept('ignore');
  if (ignoreMissing) parser.tokens.expect('missing');
  return { type: 'include', template, ignoreMissing, withContext: parser.contextChoice() ?? true, site };
}

function parseFrom(parser: Parser, site: Site): Statement {
  const { tokens } = parser;
  const template = parser.expressions.expression();
  const bindings: ImportStatement['bindings'][number][] = [];
  tokens.expect('import');
  let withContext = parser.contextChoice();
  while (withContext === undefined) {
    const nameSite = tokens.site();
    const name = parser.variable();
    if (name.startsWith('_')) tokens.fail('names starting with an underline can not be imported', nameSite);
    bindings.push({ name, alias: tokens.accept('as') ? parser.variable() : name, site: nameSite });
    const continues = tokens.accept(',');
    withContext = parser.contextChoice() ?? (continues ? undefined : false);
  }
  return { type: 'import', template, bindings, withContext, site };
}

function parseCall(parser: Parser, site: Site): Statement {
  const params = parser.tokens.sees('(') ? parser.parameters() : [];
  const call = parser.expressions.expression();
  if (call.type !== 'call') return parser.tokens.fail('expected call', site);
  return { type: 'call', call, caller: parser.macroBody('caller', params, 'endcall'), site };
}
