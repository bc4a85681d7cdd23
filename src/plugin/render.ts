import type { SourcePlace } from '../core/source-error.js';
import type { Dict, Value } from '../value/value.js';
import type { FileClient } from './files.js';

export interface RenderRequest {
  /** The text to render. Bytes are decoded as a source file. */
  readonly source: string | Uint8Array;
  /** The name that errors show: `salt://web/init.sls` or a path. */
  readonly file: string;
  /** The path within the environment, which relative imports and `tpldir` start from. */
  readonly path?: string;
  readonly saltenv: string;
  /** The dotted name, when this is an SLS file or is rendered for one. */
  readonly sls?: string;
  /** Renderers to run, such as `jinja` or `jinja|yaml`. */
  readonly pipe: string;
  /** Whether a `#!` first line replaces `pipe`. True for SLS files; false for a managed file's template. */
  readonly honourShebang?: boolean;
  /** Whether `pipe` is a `template` argument. As in Salt, a tree's renderer then does not replace a built-in one. */
  readonly isTemplate?: boolean;
  /** Whether a Jinja template's byte order mark is part of its result, as it is for a managed file. */
  readonly keepsMark?: boolean;
  /** Where imports come from, if not from the state tree. */
  readonly imports?: FileClient;
  /** Variables that are added to the usual ones of a template, and override them. */
  readonly variables?: Dict;
  /** Gives what `{{ value }}` is to print in its place. */
  readonly screen?: (value: Value) => Value;
}

export interface Located extends SourcePlace {
  /** Whether an expression printed the entry, whose text is then not on this line. */
  readonly computed?: boolean;
  /** The includes and macro calls that led here, innermost first. */
  readonly chain?: readonly SourcePlace[];
}

export interface Rendered {
  /** The result, which is text if the last renderer was a template engine. */
  readonly data: Value;
  /** The template line that produced the entry at this path of keys and indexes, or its nearest parent. */
  locate(path: readonly Value[]): Located | undefined;
}
