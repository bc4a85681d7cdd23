import { posix } from 'node:path';
import { ValueError } from '../../core/errors.js';
import { type Native, pure, type Table } from '../../jinja/native.js';
import { textOf } from '../../jinja/objects.js';
import { encode } from '../../jinja/python/codecs.js';
import { expectText, wholeOf } from '../../jinja/python/expect.js';
import { parseInteger, parseReal, truncate } from '../../jinja/python/numbers.js';
import { BINARY_OPERATORS } from '../../jinja/python/operators.js';
import { listOf } from '../../jinja/python/sequences.js';
import { capitalize, hasSpace, stripEnd } from '../../jinja/python/text.js';
import { fnmatch } from '../../value/glob.js';
import { compileRegex, escapeRegex, type Regex, RegexFlag } from '../../value/regex.js';
import { str } from '../../value/repr.js';
import { ValueSet } from '../../value/set.js';
import { Dict, Float, Tuple, truthy, type Value } from '../../value/value.js';

function regex(pattern: Value, ignoreCase: Value = false, multiline: Value = false): Regex {
  return compileRegex(
    expectText(pattern),
    (truthy(ignoreCase) ? RegexFlag.IGNORECASE : 0) | (truthy(multiline) ? RegexFlag.MULTILINE : 0),
  );
}

/** Gives the groups, or the whole match if there are none. */
function finding(method: 'search' | 'match'): Native<unknown> {
  return pure('txt rgx ignorecase? multiline?', (text, pattern, ...flags) => {
    const compiled = regex(pattern, ...flags);
    const match = compiled[method](expectText(text));
    if (!match) return null;
    const { groupCount } = compiled;
    return new Tuple(
      groupCount === 0 ? [match.group(0)] : Array.from({ length: groupCount }, (_, at) => match.group(at + 1)),
    );
  });
}

export const matchesPattern: Native<unknown> = pure(
  'txt rgx ignorecase? multiline?',
  (text, pattern, ...flags) => regex(pattern, ...flags).match(expectText(text)) !== undefined,
);

const toNumberFilter = pure('text', toNumber);

/** Salt's filters for text. */
export const TEXT_FILTERS: Table<unknown> = {
  check_whitelist_blacklist: pure('value whitelist? blacklist?', (value, allowed = null, denied = null) => {
    const isListed = (list: Value): boolean =>
      (textOf(list) === undefined ? listOf(list) : [list]).some((pattern) =>
        matchesExpression(expectText(value), expectText(pattern)),
      );
    return !(truthy(denied) && isListed(denied)) && (!truthy(allowed) || isListed(allowed));
  }),
  contains_whitespace: pure('text', (text) => hasSpace(expectText(text))),
  human_to_bytes: pure('size default_unit? handle_metric?', (size, unit = 'B', metric = false) =>
    humanToBytes(str(size), expectText(unit), truthy(metric)),
  ),
  is_hex: pure('value', (value) => parseInteger(textOf(value) ?? '', 16) !== undefined),
  path_join: (_, parts) => {
    const joined = posix.join(...parts.map((part) => posix.normalize(expectText(part))));
    return stripEnd(joined, '/') || '/';
  },
  quote: pure('txt', (value) => {
    const text = truthy(value) ? expectText(value) : '';
    return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;
  }),
  regex_escape: pure('value', (text) => escapeRegex(expectText(text))),
  regex_match: finding('match'),
  regex_replace: pure('txt rgx val ignorecase? multiline?', (text, pattern, replacement, ...flags) =>
    regex(pattern, ...flags).sub(expectText(replacement), expectText(text)),
  ),
  regex_search: finding('search'),
  skip: pure('data', () => ''),
  str_to_num: toNumberFilter,
  to_bool: pure('val', (value) => {
    const text = textOf(value);
    if (text !== undefined) return ['yes', '1', 'true'].includes(text.toLowerCase());
    const isCollection = Array.isArray(value) || value instanceof Dict || value instanceof ValueSet;
    return isCollection ? truthy(value) : (wholeOf(value) ?? 0) > 0;
  }),
  to_bytes: pure('s encoding? errors?', (value, encoding = null, errors = 'strict') =>
    value instanceof Uint8Array
      ? value
      : encode(expectText(value), expectText(encoding ?? 'utf-8'), expectText(errors)),
  ),
  to_camelcase: pure('snake_input uppercamel?', (text, upper = false) =>
    expectText(text)
      .split('_')
      .map((word, at) => (at > 0 || truthy(upper) ? capitalize(word) : word))
      .join(''),
  ),
  to_num: toNumberFilter,
  to_snake_case: pure('camel_input', (text) =>
    expectText(text)
      .replace(/(?<=\p{Ll})(?=\p{Lu})|(?<=.)(?=\p{Lu}\p{Ll})/gsu, '_')
      .toLowerCase(),
  ),
};

/** An int or a float if the text spells one, and otherwise the text. */
export function toNumber(value: Value): Value {
  if (value instanceof Float) return truncate(value.n);
  const whole = wholeOf(value) ?? parseInteger(expectText(value));
  if (whole !== undefined) return whole;
  const real = parseReal(expectText(value));
  return real === undefined ? value : new Float(real);
}

/** As a glob, or else as a regular expression. */
function matchesExpression(text: string, pattern: string): boolean {
  try {
    return fnmatch(text, pattern) || compileRegex(`\\A${pattern}\\Z`).match(text) !== undefined;
  } catch (error) {
    if (error instanceof ValueError) return false;
    throw error;
  }
}

/** Zero for anything that is not a size. */
function humanToBytes(size: string, defaultUnit: string, metric: boolean): Value {
  const [, digits = '', given = ''] = /^([\d.]*)\s*(.*)$/s.exec(size.trim()) ?? [];
  const unit = (given || defaultUnit).toLowerCase();
  const amount = toNumber(digits);
  if (typeof amount === 'string' || !/^(b|[kmgtpezy](i?b)?)$/.test(unit)) return 0;
  const factor = BINARY_OPERATORS['**'](metric && unit.length === 2 ? 1000 : 1024, 'bkmgtpezy'.indexOf(unit.charAt(0)));
  return toNumber(BINARY_OPERATORS['*'](amount, factor));
}
