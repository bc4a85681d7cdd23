import { CommandError } from '../../../core/errors.js';
import { type Args, p } from '../../../plugin/params.js';
import { fileParam } from '../../../system/files/arguments.js';
import { endingOf, linesOf, withoutEnding } from '../../../system/files/lines.js';
import { compileRegex } from '../../../value/regex.js';
import { backupParam } from './replace.js';

export const blockParams = {
  marker_start: p.str('Text in the line that opens the block').default('#-- start managed zone --'),
  marker_end: p.str('Text in the line that closes it').default('#-- end managed zone --'),
  content: p.str('What goes between them').optional(''),
  append_if_not_found: p.bool('If there is no block, add it at the end').default(false),
  prepend_if_not_found: p.bool('If there is no block, add it at the start').default(false),
  ...backupParam,
};

export const blockAnchorParams = {
  insert_before_match: fileParam.text('If there is no block, add it before the first line that this regex finds'),
  insert_after_match: fileParam.text('The same, after that line'),
};

/** `append_newline` puts a newline between the content and the closing marker; null does so if the content lacks one. */
type BlockArgs = Args<typeof blockParams & typeof blockAnchorParams> & { readonly append_newline: boolean | null };

export function replaceBlock(text: string, a: BlockArgs): string {
  const fallbacks = [a.append_if_not_found, a.prepend_if_not_found, a.insert_before_match, a.insert_after_match];
  if (fallbacks.filter(Boolean).length > 1) {
    throw new CommandError(
      'Only one of append_if_not_found, prepend_if_not_found, insert_before_match, and insert_after_match is permitted',
    );
  }
  const lines = linesOf(text);
  const ending = endingOf(lines[0] ?? '') || '\n';
  const content = a.content ?? '';
  const body = content.replace(/\r?\n/g, ending) + ((a.append_newline ?? !content.endsWith('\n')) ? ending : '');
  const closed = (closing: string): string => body + withoutEnding(closing) + (endingOf(closing) || ending);
  const refilled = refill(lines, a, closed);
  if (refilled !== undefined) return refilled;
  const at = placeForNewBlock(lines, a);
  const head = lines.slice(0, at).join('');
  const gap = head === '' || head.endsWith('\n') ? '' : ending;
  return head + gap + a.marker_start + ending + closed(a.marker_end) + lines.slice(at).join('');
}

/** The text with every block refilled, or undefined if it has none. */
function refill(lines: readonly string[], a: BlockArgs, closed: (closing: string) => string): string | undefined {
  const kept: string[] = [];
  let [inside, found] = [false, false];
  for (const line of lines) {
    const closesAt = inside ? line.indexOf(a.marker_end) : -1;
    const opens = line.includes(a.marker_start);
    // The opening marker may be part of the closing one, or the other way round: the longer decides.
    if (closesAt !== -1 && !(opens && a.marker_start.length > a.marker_end.length)) {
      kept.push(closed(line.slice(closesAt)));
      [inside, found] = [false, true];
    } else if (!inside) {
      kept.push(line);
      inside = opens;
    }
  }
  if (inside) throw new CommandError('Unterminated marked block. End of file reached before marker_end.');
  return found ? kept.join('') : undefined;
}

function placeForNewBlock(lines: readonly string[], a: BlockArgs): number {
  if (a.prepend_if_not_found) return 0;
  if (a.append_if_not_found) return lines.length;
  const pattern = a.insert_before_match ?? a.insert_after_match;
  const regex = pattern === null ? undefined : compileRegex(pattern);
  const at = regex?.findLine(lines, (line) => regex.search(line)) ?? -1;
  if (at === -1) throw new CommandError('Cannot edit marked block. Markers were not found in file.');
  return a.insert_before_match === null ? at + 1 : at;
}
