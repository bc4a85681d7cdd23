import { entryOf } from './native.js';

const RAW = 'If this is not meant as Jinja, put it between {% raw %} and {% endraw %}.';
/** This many characters of a line are enough to recognise a mistake. */
const CONTEXT = 200;

/** Habits from other languages. Each is known by the text of the line before a syntax error and from it on. */
const COMMON_MISTAKES: readonly (readonly [before: RegExp, from: RegExp, advice: string])[] = [
  [/\belse\s+$/, /^if\b/, "Write 'elif'."],
  [/$/, /^&&/, "Write 'and'."],
  [/\|$/, /^\|/, "Write 'or'."],
  [/$/, /^!/, "Write 'not'."],
  [/\b(el)?if\s[^%]*$/, /^=/, "To compare, write '=='."],
  [/\{[%{](?:(?![%}]\}).)*\{\{[^{}]*$/, /^\}\}/, 'Within a tag, write the expression without {{ }}.'],
  [/\$$/, /^\{#/, RAW],
  [/\{\{-?\s*$/, /^\./, RAW],
  [/\bset\s+[\w.]+$/, /^\[/, 'To set an item, write {% do mapping.update({key: value}) %}.'],
  [/\bset\s+[\w.]+\s*$/, /^[-+*~]=/, 'Write it in full, as in {% set n = n + 1 %}.'],
  [/\[[^\]]*$/, /^for\b/, "Jinja has no comprehensions; use the filters 'map' and 'select'."],
  [/$/, /^[\u2018\u2019\u201c\u201d]/, 'Use straight quotes.'],
];

const FILTERS: Readonly<Record<string, string>> = {
  bool: 'to_bool',
  float: 'float',
  int: 'int',
  len: 'length',
  list: 'list',
  max: 'max',
  min: 'min',
  sorted: 'sort',
  str: 'string',
  sum: 'sum',
  zip: 'zip',
};

const OLD_DICT_METHODS: Readonly<Record<string, string>> = {
  has_key: "'key in mapping'",
  iteritems: 'items()',
  iterkeys: 'keys()',
  itervalues: 'values()',
};

/** Each `adviceOn` function gives a sentence with a space before it, as `didYouMean` does, or nothing. */
export function adviceOnSyntax(text: string, offset: number): string {
  const before = text.slice(Math.max(0, offset - CONTEXT), offset).replace(/^.*\n/s, '');
  const from = text.slice(offset, offset + CONTEXT);
  const mistake = COMMON_MISTAKES.find(([lead, rest]) => rest.test(from) && lead.test(before));
  return mistake ? ` ${mistake[2]}` : '';
}

export function adviceOnVariable(name: string): string {
  if (name === 'null' || name === 'nil') return " Write 'none'.";
  const filter = entryOf(FILTERS, name);
  return filter ? ` In place of Python's function, use a filter: 'value | ${filter}'.` : '';
}

export function adviceOnKey(name: string): string {
  const method = entryOf(OLD_DICT_METHODS, name);
  if (method) return ` That is Python 2; write ${method}.`;
  return /^[\w.-]+(:[\w.-]+)+$/.test(name) ? " Only functions such as salt['pillar.get'] follow a path with ':'." : '';
}

/** Adds advice to a message that does not end in a full stop. */
export function advised(message: string, advice: string): string {
  return advice === '' ? message : `${message}.${advice}`;
}
