import { StringDecoder } from 'node:string_decoder';
import { checkTextSize } from '../../../core/text.js';
import { chunksOf, readWhole, sizeOf } from '../../../system/files/content.js';
import { linesOf } from '../../../system/files/lines.js';
import type { Regex } from '../../../value/regex.js';

/** A whole file that is to become one text. */
export function readLimited(path: string): Buffer {
  checkTextSize(sizeOf({ path }), path);
  return readWhole({ path });
}

/** Reads a piece at a time, so the file may be of any size. */
export function fileContains(path: string, text: string): boolean {
  const wanted = Buffer.from(text);
  let pending: Buffer[] = [];
  let size = 0;
  for (const chunk of chunksOf({ path })) {
    pending.push(Buffer.from(chunk));
    size += chunk.length;
    if (size < 2 * wanted.length) continue;
    const bytes = Buffer.concat(pending);
    if (bytes.includes(wanted)) return true;
    [pending, size] = [[bytes.subarray(size - wanted.length)], wanted.length];
  }
  return Buffer.concat(pending).includes(wanted);
}

/** Whether the pattern is found in any line, as `prepare` gives it. The file may be of any size. */
export function anyLineMatches(path: string, regex: Regex, prepare: (line: string) => string): boolean {
  const matches = (text: string): boolean => regex.findLine(linesOf(text), (line) => regex.search(prepare(line))) >= 0;
  const decoder = new StringDecoder();
  let unfinished = '';
  for (const chunk of chunksOf({ path })) {
    const text = decoder.write(chunk);
    const end = text.lastIndexOf('\n') + 1;
    if (end > 0 && matches(unfinished + text.slice(0, end))) return true;
    unfinished = end > 0 ? text.slice(end) : unfinished + text;
    checkTextSize(unfinished.length, `A line of ${path}`);
  }
  return matches(unfinished + decoder.end());
}
