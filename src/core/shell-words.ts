import { ValueError } from './errors.js';

/** Splits a line at white space, honouring quotes and backslashes and expanding nothing: Python's `shlex.split`. */
export function splitWords(line: string): string[] {
  const piece = /([ \t\r\n]+)|'([^']*)'|"((?:[^"\\]+(?![^"\\])|\\.)*)"|\\(.)|([^ \t\r\n'"\\]+)/sy;
  const words: string[] = [];
  let word: string | undefined;
  while (piece.lastIndex < line.length) {
    const next = line[piece.lastIndex];
    const match = piece.exec(line);
    if (!match) throw new ValueError(next === '\\' ? 'No escaped character' : 'No closing quotation');
    const [, space, single, double, escaped, plain] = match;
    if (space === undefined) word = (word ?? '') + (single ?? double?.replace(/\\(["\\])/g, '$1') ?? escaped ?? plain);
    else if (word !== undefined) {
      words.push(word);
      word = undefined;
    }
  }
  return word === undefined ? words : [...words, word];
}

/** The text as one word of a POSIX shell. */
export function quoteWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;
}
