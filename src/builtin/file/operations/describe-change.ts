import { type Args, p } from '../../../plugin/params.js';
import { type Content, looksBinary, readWhole, sizeOf } from '../../../system/files/content.js';
import { unifiedDiff } from '../../../system/files/diff.js';
import { linesOf } from '../../../system/files/lines.js';
import { printable, utf8 } from '../../../value/encodings.js';

/** Larger files are replaced without a diff, so that they are never held in memory or sent to the master. */
const LARGEST_DIFFED_MIB = 4;

export const HIDDEN_CHANGES = '<show_changes=False>';
export const HIDDEN_TEMPLATE = '<Obfuscated Template>';

/** What a state reports as its `diff` when it replaces one content with another. */
export function describeChange(before: Content, after: Content, names?: readonly [string, string]): string {
  const [wasBinary, isBinary] = [looksBinary(before), looksBinary(after)];
  if (wasBinary && isBinary) return 'Replace binary file';
  if (wasBinary) return 'Replace binary file with text file';
  if (isBinary) return 'Replace text file with binary file';
  if (Math.max(sizeOf(before), sizeOf(after)) > LARGEST_DIFFED_MIB * 1024 * 1024) {
    return `Replace text file (no diff is made of files over ${LARGEST_DIFFED_MIB} MiB)`;
  }
  return printable(unifiedDiff(textLines(before), textLines(after), names).join(''));
}

function textLines(content: Content): string[] {
  return linesOf(utf8.decode(readWhole(content)));
}

/** The kinds of difference that should not set off the states that watch a file. */
export const ignoreParams = {
  ignore_ordering: p.bool('Do not set off watchers when lines have only moved').default(false),
  ignore_whitespace: p.bool('Do not set off watchers when only the space around lines changes').default(false),
  ignore_comment_characters: p.strings('Do not set off watchers when only what follows these changes').default(null),
};

export function differOnlyInIgnored(before: Content, after: Content, ignored: Args<typeof ignoreParams>): boolean {
  const { ignore_ordering, ignore_whitespace, ignore_comment_characters: commentMarks } = ignored;
  if (!ignore_ordering && !ignore_whitespace && commentMarks.length === 0) return false;
  if (looksBinary(before) || looksBinary(after)) return false;
  const normalised = (content: Content): string => {
    const lines = textLines(content)
      .map((line) => commentMarks.reduce((rest, mark) => rest.split(mark, 1)[0] ?? '', line))
      .map((line) => (ignore_whitespace ? line.trim() : line.replace(/\n$/, '')))
      .filter((line) => line !== '');
    return (ignore_ordering ? lines.sort() : lines).join('\n');
  };
  return normalised(before) === normalised(after);
}
