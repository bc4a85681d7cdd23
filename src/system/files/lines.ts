/** Each line with its own ending. Only the last can have none. */
export function linesOf(text: string): string[] {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

/** The line's ending, or '' if it has none. */
export function endingOf(line: string): string {
  if (!line.endsWith('\n')) return '';
  return line.endsWith('\r\n') ? '\r\n' : '\n';
}

export function withoutEnding(line: string): string {
  return line.slice(0, line.length - endingOf(line).length);
}

/** The lines of text that a user gave, without their endings. */
export function bareLines(text: string): string[] {
  return linesOf(text).map(withoutEnding);
}

/** The lines of a file that is to be written back. One that ends in CRLF keeps its CR, so `joinLines` restores it. */
export function storedLines(text: string): string[] {
  return terminated(text).split('\n').slice(0, -1);
}

/** The text, ready to have a line put after it. */
export function terminated(text: string): string {
  return text === '' || text.endsWith('\n') ? text : `${text}\n`;
}

export function joinLines(lines: readonly string[]): string {
  return lines.map((line) => `${line}\n`).join('');
}
