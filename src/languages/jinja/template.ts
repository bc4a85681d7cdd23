import { BoundedCache } from '../../core/bounded-cache.js';
import { ArgumentError, CommandError, isExplained, messageOf } from '../../core/errors.js';
import { SourceError, type SourcePlace } from '../../core/source-error.js';
import { activate } from './compile/composition.js';
import { compileBody } from './compile/statements.js';
import { UndefinedError } from './runtime/objects.js';
import type { Output } from './runtime/output.js';
import { type JinjaEnvironment, TemplateRun } from './runtime/run.js';
import type { Template } from './runtime/scope.js';
import { chainOf, placeOf, syntaxError, type TemplateSource } from './runtime/site.js';
import { Delimiters, tokenize } from './syntax/lexer.js';
import type { SyntaxOptions } from './syntax/options.js';
import { type ParsedTemplate, Parser, type TagParser } from './syntax/parser.js';
import { JINJA_TAGS } from './syntax/tags.js';
import { TokenStream } from './syntax/token-stream.js';

/** The capacity is counted in characters of source. */
const CACHE_CAPACITY = 2 * 1024 * 1024;
const SMALLEST_WEIGHT = 512;
const CACHED_SYNTAXES = 16;

/** Compiles templates, and remembers the most recent ones by their content. */
export class TemplateCompiler {
  readonly #templates = new BoundedCache<string, Template>(CACHE_CAPACITY);
  readonly #delimiters = new BoundedCache<string, Delimiters>(CACHED_SYNTAXES);
  readonly #tags: ReadonlyMap<string, TagParser>;

  constructor(extraTags: Readonly<Record<string, TagParser>>) {
    this.#tags = new Map(Object.entries({ ...JINJA_TAGS, ...extraTags }));
  }

  /** `skippedLine` is the index of a line, such as a header, that is no part of the template. */
  compile(file: string, text: string, options: SyntaxOptions, skippedLine = -1): Template {
    const syntax = JSON.stringify(Object.values(options));
    const key = `${syntax}${JSON.stringify(file)}${skippedLine}:${text}`;
    const known = this.#templates.get(key);
    if (known) return known;
    const delimiters = this.#delimiters.get(syntax) ?? new Delimiters(options);
    this.#delimiters.set(syntax, delimiters);
    const source = { file, text: text.replace(/\r\n?/g, '\n') };
    const template = withinStack(source, () => {
      const { body, blocks, required } = this.#parse(source, delimiters, skippedLine);
      const compiled = blocks.map((block) => ({ ...block, body: compileBody(block.body) }));
      return { source, body: compileBody(body), blocks: compiled, required };
    });
    this.#templates.set(key, template, Math.max(key.length, SMALLEST_WEIGHT));
    return template;
  }

  /** A template's syntax tree, for reading it without running it. Its text has `\n` for every line end. */
  syntaxTree(source: TemplateSource, options: SyntaxOptions, skippedLine: number): ParsedTemplate {
    const delimiters = new Delimiters({ ...options, newline_sequence: '\n' });
    return withinStack(source, () => this.#parse(source, delimiters, skippedLine));
  }

  #parse(source: TemplateSource, delimiters: Delimiters, skippedLine: number): ParsedTemplate {
    const tokens = new TokenStream(source, tokenize(source, delimiters, skippedLine));
    return new Parser(tokens, delimiters.options.newline_sequence, this.#tags).template();
  }
}

function withinStack<T>(source: TemplateSource, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    throw syntaxError('an expression or a chain of conditions is too long', { source, offset: 0 });
  }
}

/** Any failure that the template is to blame for is a SourceError. */
export async function renderTemplate(template: Template, environment: JinjaEnvironment): Promise<Output> {
  const run = new TemplateRun(environment, { source: template.source, offset: 0 });
  try {
    return await run.capture(() => activate(template, run, environment.globals()));
  } catch (error) {
    throw located(error, run);
  }
}

function located(error: unknown, run: TemplateRun): unknown {
  const [place, chain] = [placeOf(run.at), chainOf(run.callers)];
  if (error instanceof SourceError) {
    const inner = error.details.chain ?? [];
    // A fault in text that this render produced already lists some of these callers.
    const complete = [...inner, ...[place, ...chain].filter((step) => !inner.some((known) => onSameLine(known, step)))];
    return new SourceError(error.reason, error.place, { ...error.details, chain: complete });
  }
  if (error instanceof UndefinedError) {
    const origin = placeOf(error.origin);
    const sameLine = onSameLine(origin, place);
    const note = sameLine ? '' : `\n  looked up in ${origin.file}, line ${origin.line}, and used`;
    return new SourceError(`Jinja variable ${error.message}${note}`, sameLine ? origin : place, { chain });
  }
  const reason = reasonFor(error, run);
  return reason === undefined ? error : new SourceError(reason, place, { chain, cause: error });
}

function onSameLine(a: SourcePlace, b: SourcePlace): boolean {
  return a.file === b.file && a.line === b.line;
}

function reasonFor(error: unknown, { at }: TemplateRun): string | undefined {
  if (error instanceof RangeError) {
    const tooDeep = error.message.includes('call stack');
    return `Jinja error: ${tooDeep ? 'maximum recursion depth exceeded' : `a value is too large (${error.message})`}`;
  }
  if (!isExplained(error)) return undefined;
  if (error instanceof CommandError) return `Problem running salt function in Jinja template: ${error.message}`;
  const callee = error instanceof ArgumentError && at.callee ? `${at.callee}() ` : '';
  return `Jinja error: ${callee}${messageOf(error)}`;
}
