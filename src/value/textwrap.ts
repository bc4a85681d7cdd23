import { ValueError } from '../core/errors.js';
import { characters, substring } from './strings.js';

export interface WrapOptions {
  readonly breakLongWords?: boolean;
  readonly breakOnHyphens?: boolean;
}

const BLANKS = /([\t-\r ]+)/;
/** A word may break after a hyphen that joins words, and on both sides of a dash. */
const HYPHEN_BREAK =
  /(?<=(?:[\p{L}_]{2}|[\p{L}_]-[\p{L}_])-)(?=[\p{L}_]-?[\p{L}_])|(?<=[\p{L}\p{N}_!"'&.,?])(?=-{2,}[\p{L}\p{N}_])|(?<=[\p{L}\p{N}_!"'&.,?]-{2,})(?=[\p{L}\p{N}_])/u;

/** Fills lines of at most `width` characters, breaking where Python's `textwrap` does. */
export function wrapText(text: string, width: number, options: WrapOptions = {}): string[] {
  const { breakLongWords = true, breakOnHyphens = true } = options;
  if (width <= 0) throw new ValueError(`invalid width ${width} (must be > 0)`);
  const words = text.split(BLANKS).filter(Boolean);
  // The pieces are reversed, so that taking the next one is cheap.
  const pieces = (breakOnHyphens ? words.flatMap((word) => word.split(HYPHEN_BREAK)) : words).reverse();
  const isBlank = (piece: string | undefined): boolean => piece?.trim() === '';
  const size = (piece: string | undefined): number => characters(piece ?? '').length;
  const lines: string[] = [];
  while (pieces.length > 0) {
    if (lines.length > 0 && isBlank(pieces.at(-1))) pieces.pop();
    const line: string[] = [];
    let room = width;
    while (pieces.length > 0 && size(pieces.at(-1)) <= room) {
      room -= size(pieces.at(-1));
      line.push(pieces.pop() ?? '');
    }
    if (size(pieces.at(-1)) > width && (breakLongWords || line.length === 0)) {
      const long = pieces.pop() ?? '';
      const head = breakLongWords ? fitting(long, room, breakOnHyphens) : long;
      line.push(head);
      if (head !== long) pieces.push(long.slice(head.length));
    }
    if (isBlank(line.at(-1))) line.pop();
    if (line.length > 0) lines.push(line.join(''));
  }
  return lines;
}

function fitting(word: string, room: number, preferHyphen: boolean): string {
  const head = substring(word, 0, room);
  const hyphen = preferHyphen ? head.lastIndexOf('-') : -1;
  return hyphen > 0 && /[^-]/.test(head.slice(0, hyphen)) ? head.slice(0, hyphen + 1) : head;
}
