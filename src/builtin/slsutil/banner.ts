import { ArgumentError } from '../../core/errors.js';
import { defineFunction, type FunctionSpec } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { center } from '../../value/strings.js';
import { wrapText } from '../../value/textwrap.js';

// These end up in managed files, so any other wording would change every one of them.
const TITLE = 'THIS FILE IS MANAGED BY SALT - DO NOT EDIT';
const TEXT =
  'The contents of this file are managed by Salt. Any changes to this file may be overwritten automatically and without warning.';

const WIDEST = 10_000;

export const banner: FunctionSpec = defineFunction({
  summary: 'Make a boxed comment that says a file is managed.',
  params: {
    width: p.int('The width of the box').default(72),
    commentchar: p.str('What starts a comment line').default('#'),
    borderchar: p.str('The character of the top and bottom').default('#'),
    blockstart: p.str('A line to put before the box').optional(),
    blockend: p.str('A line to put after it').optional(),
    title: p.str('The heading').optional(),
    text: p.str('The body').optional(),
    newline: p.bool('End with a newline').default(false),
  },
  examples: ["{{ salt['slsutil.banner'](commentchar='//', borderchar='=') }}"],
  run: (a) => {
    const [left, right] = [a.commentchar.trimEnd(), a.commentchar.trim()];
    const room = a.width - left.length - right.length - 2;
    if (room <= 0 || a.width > WIDEST)
      throw new ArgumentError(`Width is too ${room <= 0 ? 'small' : 'large'} to render banner`);
    const border = a.commentchar + a.borderchar.slice(0, 1).repeat(room + 2) + right;
    const gap = a.commentchar.padEnd(a.width - a.commentchar.length) + a.commentchar;
    const heading = wrapText(a.title ?? TITLE, room).map((line) => `${left} ${center(line, room)} ${right}`);
    const body = wrapText(a.text ?? TEXT, room).map(
      (line) => `${left} ${line}${' '.repeat(room - [...line].length)} ${right}`,
    );
    const lines = [a.blockstart, border, gap, ...heading, gap, ...body, border, a.blockend];
    return lines.filter((line) => line !== null).join('\n') + (a.newline ? '\n' : '');
  },
});
