import { parse, TomlDate, TomlError, type TomlValue } from 'smol-toml';
import { placeAt, SourceError } from '../../../core/source-error.js';
import { Float, integer, OrderedDict, type Value } from '../../../value/value.js';

/** Reads TOML 1.0, or throws a SourceError. Dates and times become text, as they do in YAML. */
export function loadToml(text: string, file: string): Value {
  try {
    return toValue(parse(text, { integersAsBigInt: true }));
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const lineStart = text.split('\n', error.line - 1).reduce((length, line) => length + line.length + 1, 0);
    const reason = error.message.replace(/^Invalid TOML document: |\n.*/gs, '');
    throw new SourceError(`Invalid TOML: ${reason}.`, placeAt(file, text, lineStart + error.column - 1));
  }
}

function toValue(value: TomlValue): Value {
  if (typeof value === 'bigint') return integer(value);
  if (typeof value === 'number') return new Float(value);
  if (typeof value !== 'object') return value;
  if (value instanceof TomlDate) return value.toISOString().replace('.000', '');
  if (Array.isArray(value)) return value.map(toValue);
  return new OrderedDict(Object.entries(value).map(([key, item]) => [key, toValue(item)]));
}
