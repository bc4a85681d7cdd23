import { escapeControls } from '../../core/text.js';

const CODES = {
  green: '0;32',
  red: '0;31',
  cyan: '0;36',
  blue: '0;34',
  magenta: '0;35',
  darkGray: '0;1;30',
  lightGray: '0;37',
  white: '0;1;37',
  lightYellow: '0;1;33',
  lightRed: '0;1;31',
  lightGreen: '0;1;32',
  lightBlue: '0;1;34',
  lightMagenta: '0;1;35',
} as const;

export type Colour = keyof typeof CODES;

const ESCAPE = '\u001b';

/** Colours text. All that an outputter prints passes through here, where control characters are made harmless. */
export class Style {
  constructor(
    readonly coloured: boolean,
    /** Under `strip_colors: False`, the data's colour codes are let through, and no other control. */
    private readonly keepsColours = false,
  ) {}

  paint(colour: Colour, text: string): string {
    return this.coloured ? `${ESCAPE}[${CODES[colour]}m${this.plain(text)}${ESCAPE}[0;0m` : this.plain(text);
  }

  plain(text: string): string {
    const safe = escapeControls(text);
    return this.keepsColours ? safe.replace(/\\x1b(?=\[[\d;]*m)/g, ESCAPE) : safe;
  }
}

/** Returns the lines of a text, without a last empty one. */
export function linesOf(text: string): string[] {
  const lines = text.split(/\r\n|[\n\r\f\v\u0085\u2028\u2029]/);
  if (lines.at(-1) === '') lines.pop();
  return lines;
}
