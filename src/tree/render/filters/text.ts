import { posix } from 'node:path';
import { quoteWord } from '../../../core/shell-words.js';
import { encode } from '../../../languages/jinja/python/codecs.js';
import { expectText, wholeOf } from '../../../languages/jinja/python/expect.js';
import { parseInteger, parseReal, truncate } from '../../../languages/jinja/python/numbers.js';
import { BINARY_OPERATORS } from '../../../languages/jinja/python/operators.js';
import { type NativeTable, pure } from '../../../languages/jinja/runtime/native.js';
import { textOf } from '../../../languages/jinja/runtime/objects.js';
import { str } from '../../../value/repr.js';
import { ValueSet } from '../../../value/set.js';
import { capitalize, hasSpace, stripEnd } from '../../../value/strings.js';
import { Dict, Float, truthy, type Value } from '../../../value/value.js';

const toNumberFilter = pure('text', toNumber);

/** Salt's filters for text. */
export const TEXT_FILTERS: NativeTable<unknown> = {
  contains_whitespace: pure('text', (text) => hasSpace(expectText(text))),
  human_to_bytes: pure('size default_unit? handle_metric?', (size, unit = 'B', metric = false) =>
    humanToBytes(str(size), expectText(unit), truthy(metric)),
  ),
  is_hex: pure('value', (value) => parseInteger(textOf(value) ?? '', 16) !== undefined),
  path_join: (_, parts) => {
    const joined = posix.normalize(parts.map((part) => posix.normalize(expectText(part))).join('/'));
    return stripEnd(joined, '/') || '/';
  },
  quote: pure('txt', (value) => quoteWord(truthy(value) ? expectText(value) : '')),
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

/** Reads a size such as `2G`. Anything that is not a size gives zero. */
function humanToBytes(size: string, defaultUnit: string, metric: boolean): Value {
  const [, digits = '', given = ''] = /^([\d.]*)\s*(.*)$/s.exec(size.trim()) ?? [];
  const unit = (given || defaultUnit).toLowerCase();
  const amount = toNumber(digits);
  if (typeof amount === 'string' || !/^(b|[kmgtpezy](i?b)?)$/.test(unit)) return 0;
  const factor = BINARY_OPERATORS['**'](metric && unit.length === 2 ? 1000 : 1024, 'bkmgtpezy'.indexOf(unit.charAt(0)));
  return toNumber(BINARY_OPERATORS['*'](amount, factor));
}
