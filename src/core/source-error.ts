import { SaltError } from './errors.js';

/** A place in a user's file. Lines and columns count from 1. */
export interface SourcePlace {
  /** As the user knows it: `salt://web/init.sls` or a path. */
  readonly file: string;
  readonly line: number;
  readonly column: number;
  /** The text of that line. */
  readonly text: string;
}

export interface SourceDetails {
  /** The imports, includes and macro calls that led here, innermost first. */
  readonly chain?: readonly SourcePlace[];
  /** What the template's line rendered to, when the fault is in the generated text. */
  readonly rendered?: SourcePlace;
  readonly cause?: unknown;
}

const EXCERPT_WIDTH = 160;

/** A fault in a template, YAML document or state file. Its message quotes the line. */
export class SourceError extends SaltError {
  override name = 'SourceError';

  constructor(
    readonly reason: string,
    readonly place: SourcePlace,
    readonly details: SourceDetails = {},
  ) {
    super(describe(reason, place, details), { cause: details.cause });
  }
}

function describe(reason: string, place: SourcePlace, { chain = [], rendered }: SourceDetails): string {
  return [
    reason,
    `  in ${locate(place)}`,
    ...excerpt(place),
    ...(rendered ? ['  which rendered to', ...excerpt(rendered)] : []),
    ...chain.map((step) => `  reached from ${locate(step)}`),
  ].join('\n');
}

function locate({ file, line, column }: SourcePlace): string {
  return `${file}, line ${line}, column ${column}`;
}

function excerpt({ text, column }: SourcePlace): string[] {
  const start = Math.max(0, column - 1 - EXCERPT_WIDTH / 2);
  const shown = text.slice(start, start + EXCERPT_WIDTH);
  const lead = shown.slice(0, column - 1 - start).replace(/[^\t]/g, ' ');
  return [`    | ${shown}`, `    | ${lead}^`];
}

/** A message without the lines that it quotes from a file or from rendered text, which may hold secrets. */
export function withoutExcerpts(message: string): string {
  return message.replace(/\n +(?:\| [^\n]*\n +\| [ \t]*\^|which rendered to(?=\n))/g, '');
}

/** The place of a character offset in a file's text. */
export function placeAt(file: string, source: string, offset: number): SourcePlace {
  const lineStart = offset > 0 ? source.lastIndexOf('\n', offset - 1) + 1 : 0;
  const lineEnd = source.indexOf('\n', lineStart);
  let line = 1;
  for (let at = source.indexOf('\n'); at !== -1 && at < lineStart; at = source.indexOf('\n', at + 1)) line++;
  const text = source.slice(lineStart, lineEnd === -1 ? undefined : lineEnd).replace(/\r$/, '');
  return { file, line, column: offset - lineStart + 1, text };
}
