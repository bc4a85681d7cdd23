import { CommandError } from '../../../core/errors.js';
import { textOrBytes } from '../../../core/text.js';
import type { Context } from '../../../plugin/context.js';
import { type Args, p } from '../../../plugin/params.js';
import { fileParam } from '../../../system/files/arguments.js';
import { bareLines, joinLines } from '../../../system/files/lines.js';
import { ENCODING_ERRORS } from '../../../value/encodings.js';
import { traverse } from '../../../value/lookup.js';
import { str } from '../../../value/repr.js';
import { type Dict, sequenceOf, truthy, type Value } from '../../../value/value.js';

export const encodingParams = {
  encoding: fileParam.text('The encoding to write, if not UTF-8'),
  encoding_errors: p.oneOf('What to do with a character that the encoding lacks', ENCODING_ERRORS).default('strict'),
};

export const inlineParams = {
  contents: p.any('The content itself: text, or a list of lines').default(null),
  contents_pillar: p.any('The pillar key that holds the content, or a list of keys').default(null),
  contents_grains: p.any('The grain that holds the content, or a list of grains').default(null),
  contents_newline: p.bool('End that content with a newline').default(true),
  contents_delimiter: p.str('The separator within those keys').default(':'),
  allow_empty: p.bool('Accept empty content').default(true),
};

type InlineArgs = Args<typeof inlineParams>;

export function countInlineContents(a: InlineArgs): number {
  return [a.contents, a.contents_pillar, a.contents_grains].filter((given) => given !== null).length;
}

/** The content that a state gives directly or from pillar or grains, if any. Bytes stay bytes unless they are UTF-8. */
export function inlineContents(a: InlineArgs, ctx: Context): string | Uint8Array | null {
  const [origin, value] = chooseContents(a, ctx);
  if (value === null) return null;
  if (!a.allow_empty && !truthy(value)) {
    throw new CommandError(
      `${origin} value would result in empty contents. Set allow_empty to True to allow the managed file to be empty.`,
    );
  }
  const given = value instanceof Uint8Array ? textOrBytes(value) : value;
  if (given instanceof Uint8Array) return given;
  const parts = sequenceOf(given) ?? [given];
  if (parts.length === 0) {
    throw new CommandError(
      'Contents specified by contents/contents_pillar/contents_grains is not a string or list of strings, and is not binary data. SLS is likely malformed.',
    );
  }
  const text = joinLines(parts.flatMap((part) => bareLines(str(part))));
  return a.contents_newline ? text : text.replace(/(?<!\n)\n+$/, '');
}

function chooseContents(a: InlineArgs, ctx: Context): [origin: string, value: Value] {
  const look = (data: Dict, kind: string, keys: Value): Value => {
    const find = (key: Value): Value => {
      const found = traverse(data, str(key), a.contents_delimiter);
      if (found === undefined) throw new CommandError(`${kind} ${str(key)} does not exist`);
      return found;
    };
    return Array.isArray(keys) ? keys.map(find).map(str).join('\n') : find(keys);
  };
  if (a.contents_pillar !== null) {
    return [`contents_pillar ${str(a.contents_pillar)}`, look(ctx.pillar, 'Pillar', a.contents_pillar)];
  }
  if (a.contents_grains !== null) {
    return [`contents_grains ${str(a.contents_grains)}`, look(ctx.grains, 'Grain', a.contents_grains)];
  }
  return ["'contents'", a.contents];
}
