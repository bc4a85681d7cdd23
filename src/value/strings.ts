import { ValueError } from '../core/errors.js';
import { joinText, repeatText } from './text-limit.js';

/** Python's white space, as the inside of a character class. It is not quite JavaScript's `\s`. */
export const SPACE_CLASS = '\\t-\\r\\x1c-\\x20\\x85\\xa0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000';
const SPACE = new RegExp(`[${SPACE_CLASS}]`);
const WORD = new RegExp(`[^${SPACE_CLASS}]+`, 'g');
const LINE_END_CLASS = '\\n-\\r\\x1c-\\x1e\\x85\\u2028\\u2029';
const LINE_END = new RegExp(`(\\r\\n|[${LINE_END_CLASS}])`);
const SURROGATE = /[\ud800-\udfff]/;

/** The text in a form that is indexed by code point, as in Python. */
export function characters(text: string): string | string[] {
  return SURROGATE.test(text) ? [...text] : text;
}

export function substring(text: string, start: number, end?: number): string {
  const part = characters(text).slice(start, end);
  return typeof part === 'string' ? part : part.join('');
}

export function hasSpace(text: string): boolean {
  return SPACE.test(text);
}

function stripped(char: string, chars: string | undefined): boolean {
  return chars === undefined ? SPACE.test(char) : chars.includes(char);
}

export function stripStart(text: string, chars?: string): string {
  let start = 0;
  for (const char of text) {
    if (!stripped(char, chars)) break;
    start += char.length;
  }
  return text.slice(start);
}

export function stripEnd(text: string, chars?: string): string {
  let end = text.length;
  while (end > 0) {
    const width = (text.codePointAt(end - 2) ?? 0) > 0xffff ? 2 : 1;
    if (!stripped(text.slice(end - width, end), chars)) break;
    end -= width;
  }
  return text.slice(0, end);
}

export function strip(text: string, chars?: string): string {
  return stripEnd(stripStart(text, chars), chars);
}

/** Python's `str.split`. With no separator it splits at runs of white space, and a negative limit is no limit. */
export function split(text: string, separator?: string, limit = -1): string[] {
  if (separator === '') throw new ValueError('empty separator');
  if (separator === undefined) {
    const words: string[] = [];
    for (const word of text.matchAll(WORD)) {
      if (words.length === limit) return [...words, text.slice(word.index)];
      words.push(word[0]);
    }
    return words;
  }
  const parts = text.split(separator);
  return limit < 0 || parts.length <= limit + 1
    ? parts
    : [...parts.slice(0, limit), parts.slice(limit).join(separator)];
}

export function reverseText(text: string): string {
  return [...text].reverse().join('');
}

export function splitFromEnd(text: string, separator?: string, limit = -1): string[] {
  return split(reverseText(text), separator && reverseText(separator), limit)
    .map(reverseText)
    .reverse();
}

export function splitLines(text: string, keepEnds = false): string[] {
  const parts = text.split(LINE_END);
  const lines: string[] = [];
  for (let at = 0; at < parts.length; at += 2) {
    const [line = '', end = ''] = [parts[at], parts[at + 1]];
    if (line || end) lines.push(keepEnds ? line + end : line);
  }
  return lines;
}

export function replace(text: string, old: string, replacement: string, count = -1): string {
  if (old !== '') return joinText(split(text, old, count), replacement);
  const parts = ['', ...text, ''];
  if (count < 0 || count >= parts.length) return joinText(parts, replacement);
  return joinText(parts.slice(0, count + 1), replacement) + parts.slice(count + 1).join('');
}

export function capitalize(text: string): string {
  const [first = ''] = text;
  const [head = '', ...rest] = first.toUpperCase();
  return head + (rest.join('') + text.slice(first.length)).toLowerCase();
}

export function titleCase(text: string): string {
  return text.replace(/\p{Cased}+/gu, capitalize);
}

export type Alignment = '<' | '>' | '^';

export function pad(text: string, width: number, alignment: Alignment, fill = ' '): string {
  const room = width - characters(text).length;
  const before = { '<': 0, '>': room, '^': Math.floor(room / 2) }[alignment];
  return repeatText(fill, before) + text + repeatText(fill, room - before);
}

/** Unlike `^` in a format, `str.center` gives the odd space to the left when the width is odd. */
export function center(text: string, width: number, fill = ' '): string {
  const room = Math.max(0, width - characters(text).length);
  const before = Math.floor(room / 2) + (room & width & 1);
  return repeatText(fill, before) + text + repeatText(fill, room - before);
}
