/** The quote that is open at the cursor, if any. */
type Quote = '' | "'" | '"';

export interface TypedLine {
  /** The finished words, without their quotes. */
  readonly words: readonly string[];
  /** The word at the cursor, so far. */
  readonly current: string;
  readonly quote: Quote;
}

/** Reads a shell's command line that may stop anywhere, even inside quotes. Nothing in it is expanded. */
export function readTyped(line: string): TypedLine {
  const words: string[] = [];
  let [current, quote]: [string | undefined, Quote] = [undefined, ''];
  for (let at = 0; at < line.length; at++) {
    const char = line.charAt(at);
    const escapes = char === '\\' && (quote === '' || (quote === '"' && /[$`"\\]/.test(line.charAt(at + 1))));
    if (quote === '' && /[ \t\n]/.test(char)) {
      if (current !== undefined) words.push(current);
      current = undefined;
      continue;
    }
    current ??= '';
    if (escapes) current += line.charAt(++at);
    else if (char === quote) quote = '';
    else if (quote === '' && (char === "'" || char === '"')) quote = char;
    else current += char;
  }
  return { words, current: current ?? '', quote };
}

/** Returns text that bash reads back unchanged when it is typed at a place where this quote is open. */
export function quoteFor(quote: Quote, text: string): string {
  if (quote === '') return text.replace(/[^\w.,=:@%+/\u0080-\uffff-]/g, '\\$&');
  if (quote === "'") return text.replaceAll("'", "'\\''");
  // Between double quotes a backslash before `!` would stay in the word.
  return text.replace(/[$`"\\]/g, '\\$&').replaceAll('!', '"\\!"');
}

/**
 * Returns what replaces `typed` to add `rest` to the word. Readline takes a quote at either end of the result for the
 * word's own, so one that is part of the text gets another beside it.
 */
export function bashReplacement(quote: Quote, typed: string, rest: string): string {
  const text = typed + quoteFor(quote, rest);
  return `${text.startsWith(quote) ? quote : ''}${text}${text.endsWith(quote) ? quote : ''}`;
}
