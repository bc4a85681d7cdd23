import { codePointEscape } from '../../value/repr.js';

/** A scalar is plain, single-quoted, double-quoted, or a literal or folded block. */
export type ScalarStyle = '' | "'" | '"' | '|' | '>';

export interface ScalarContext {
  readonly inFlow: boolean;
  /** Whether the scalar is a key that is written without `?`, which must stay on one line. */
  readonly isSimpleKey: boolean;
  readonly allowUnicode: boolean;
}

/** libyaml escapes everything outside the basic plane, emoji included. */
const UNPRINTABLE = /[^\n -~\xa0-\ud7ff\ue000-\ufefe\uff00-\ufffd]/;
const NOT_ASCII = /[^\n -~]/;
const NEVER_PLAIN = /^(?:---|\.\.\.|[ #,[\]{}&*!|>'"%@`]|[-?](?: |$))|:(?: |$)| #| $/;
const NOT_PLAIN_IN_FLOW = /[,?:[\]{}]|^$/;

export function hasLineBreak(text: string): boolean {
  return /[\n\r\x85\u2028\u2029]/.test(text);
}

/** Chooses as libyaml does: the wanted style if it can hold the text here, and otherwise the next that can. */
export function chooseStyle(text: string, wanted: ScalarStyle, context: ScalarContext): ScalarStyle {
  const multiline = hasLineBreak(text);
  if (wanted === '"' || (context.allowUnicode ? UNPRINTABLE : NOT_ASCII).test(text)) return '"';
  // A space before a line break would be lost, and so would the indentation after an unusual break.
  if (multiline && (context.isSimpleKey || / \n|[\u2028\u2029]/.test(text))) return '"';
  if (wanted === '|' || wanted === '>') {
    return context.inFlow || context.isSimpleKey || text === '' || text.endsWith(' ') ? '"' : wanted;
  }
  if (multiline) return text.includes('\n ') ? '"' : "'";
  const fitsPlain = !NEVER_PLAIN.test(text) && !(context.inFlow && NOT_PLAIN_IN_FLOW.test(text));
  return wanted === '' && fitsPlain ? '' : "'";
}

const ESCAPES: Readonly<Record<string, string>> = {
  '\0': '0',
  '\x07': 'a',
  '\b': 'b',
  '\t': 't',
  '\n': 'n',
  '\v': 'v',
  '\f': 'f',
  '\r': 'r',
  '\x1b': 'e',
  '"': '"',
  '\\': '\\',
  '\x85': 'N',
  '\xa0': '_',
  '\u2028': 'L',
  '\u2029': 'P',
};

/** How a character is written between double quotes when it cannot stand for itself. */
export function escapeCharacter(char: string): string {
  const code = codePointEscape(char.codePointAt(0) ?? 0);
  return `\\${ESCAPES[char] ?? code.charAt(1) + code.slice(2).toUpperCase()}`;
}

/** The text as it stands between double quotes. */
export function escapeText(text: string, allowUnicode: boolean): string {
  return text.replace(/["\\]|[^ -~]/gu, (char) =>
    allowUnicode && char > '~' && !UNPRINTABLE.test(char) && !hasLineBreak(char) ? char : escapeCharacter(char),
  );
}
