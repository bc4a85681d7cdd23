/** Pieces are looked up by at most this many of their first characters. */
const KEY_LENGTH = 256;
const FEW_PIECES = 200;

interface Piece {
  readonly text: string;
  readonly words: readonly string[];
}

/** The pieces that the text already holds, as they are written. */
export function heldExactly(text: string, pieces: readonly string[]): Set<string> {
  const plain = (piece: string): string => piece.replaceAll('\r\n', '\n');
  const held = new Set<string>();
  const byLength = new Map<number, Set<string>>();
  for (const piece of pieces.map(plain))
    byLength.set(piece.length, (byLength.get(piece.length) ?? new Set<string>()).add(piece));
  for (const [length, wanted] of byLength) {
    // A search for each of many pieces would take longer than one look at each place in the text.
    if (wanted.size > FEW_PIECES) {
      for (let at = 0; at + length <= text.length; at++) {
        if (wanted.has(text.slice(at, at + length))) held.add(text.slice(at, at + length));
      }
    } else for (const piece of wanted) if (text.includes(piece)) held.add(piece);
  }
  return new Set(pieces.filter((piece) => held.has(plain(piece))));
}

/** The pieces that whole lines of the text already hold, whatever the spacing between words. It reads the text once. */
export function heldLoosely(text: string, pieces: readonly string[]): Set<string> {
  const held = new Set<string>();
  const byFirstLine = new Map<string, Set<Piece>>();
  let hasBlankLine: boolean | undefined;
  for (const written of new Set(pieces)) {
    const piece = { text: written, words: written.match(/\S+/g) ?? [] };
    if (piece.words.length === 0) hasBlankLine ??= /^[^\S\r\n]*$/m.test(text);
    if (piece.words.length === 0 && hasBlankLine) held.add(written);
    for (const key of keysOf(piece)) byFirstLine.set(key, (byFirstLine.get(key) ?? new Set<Piece>()).add(piece));
  }
  const initials = new Set(Array.from(byFirstLine.keys(), (key) => key[0]));
  for (const { 0: line, index } of text.matchAll(/\S.*/g)) {
    if (!initials.has(line[0])) continue;
    const candidates = byFirstLine.get(line.replace(/\s+/g, '').slice(0, KEY_LENGTH)) ?? new Set();
    for (const piece of candidates) {
      const outcome = compareAt(text, index, piece.words);
      if (outcome === 'same') held.add(piece.text);
      if (outcome !== 'different') candidates.delete(piece);
    }
  }
  return held;
}

/** What the first line may be without its spaces, since the text can break the line after any word. */
function keysOf({ words }: Piece): string[] {
  const keys: string[] = [];
  for (const word of words) {
    const key = (keys.at(-1) ?? '') + word;
    keys.push(key.slice(0, KEY_LENGTH));
    if (key.length >= KEY_LENGTH) break;
  }
  return keys;
}

function compareAt(text: string, start: number, words: readonly string[]): 'same' | 'different' | 'text ends' {
  const [space, lineEnd] = [/\s*/y, /[^\S\r\n]*$/my];
  let at = start;
  for (const word of words) {
    space.lastIndex = at;
    space.test(text);
    at = space.lastIndex + word.length;
    if (at > text.length) return 'text ends';
    if (!text.startsWith(word, space.lastIndex)) return 'different';
  }
  lineEnd.lastIndex = at;
  return lineEnd.test(text) ? 'same' : 'different';
}
