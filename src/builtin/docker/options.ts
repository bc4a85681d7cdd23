// Readers of the forms that Salt's Docker arguments take, and the table that maps each argument to the engine's field.
import { isIP } from 'node:net';
import { ArgumentError } from '../../core/errors.js';
import { mustBe, Param, type Params, p } from '../../plugin/params.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';

/** Turns an argument into the value of the engine's field. Its error completes "The argument 'x' …". */
export type Reader = (value: Value) => Value;

export const { coerce: text } = p.str('');
export const { coerce: integer } = p.int('');
export const { coerce: flag } = p.bool('');

/** A list, or text with commas. */
export function items(value: Value): readonly Value[] {
  if (value instanceof Dict) return [value];
  return sequenceOf(value) ?? (value === null ? [] : text(value).split(',').map(trimmed));
}

export function strings(value: Value): string[] {
  return items(value).map(text);
}

export function nameList(doc: string): Param<string[] | null> {
  return new Param(doc, 'list', strings).optional();
}

export function trimmed(word: string): string {
  return word.trim();
}

/** A mapping, or a list of mappings and of text such as `key=value`. `bare` is the value of a key that has none. */
export function pairs(value: Value, separator = '=', bare?: Value): Dict {
  const result = new Dict();
  for (const item of items(value)) {
    if (item instanceof Dict) {
      result.update(item);
      continue;
    }
    const [key = '', ...rest] = text(item).split(separator);
    const found = rest.length > 0 ? rest.join(separator).trim() : bare;
    // The item is not quoted, as it may be part of a password.
    if (found === undefined) throw new ArgumentError(`has an item that is not a key${separator}value pair`);
    result.set(key.trim(), found);
  }
  return result;
}

/** As `pairs`, with every key and value as text. */
export function textPairs(value: Value, separator = '=', bare?: Value): Dict {
  return new Dict(Array.from(pairs(value, separator, bare), ([key, item]) => [text(key), text(item ?? '')]));
}

export function labels(value: Value): Dict {
  return textPairs(value, '=', '');
}

/** Sorted text such as `host:address`. */
export function colonPairs(value: Value): string[] {
  const sorted = [...textPairs(value, ':', '')].sort(([a], [b]) => (str(a) < str(b) ? -1 : 1));
  return sorted.map(([key, item]) => (item ? `${key}:${item}` : str(key)));
}

/** A mapping, or a list of mappings that are merged. */
export function mapping(value: Value): Dict {
  if (!items(value).every((item) => item instanceof Dict)) throw mustBe('a mapping', value);
  return pairs(value);
}

export function checkAddresses(name: string, addresses: readonly string[]): void {
  const wrong = addresses.find((address) => address !== '' && !isIP(address));
  if (wrong !== undefined)
    throw new ArgumentError(`The argument '${name}' has '${wrong}', which is not an IP address.`);
}

/** Each argument's field, its reader and its other names. */
export type OptionTable = Readonly<Record<string, readonly [field: string, read: Reader, ...aliases: string[]]>>;

export function optionParams(table: OptionTable): Params {
  return Object.fromEntries(
    Object.entries(table).flatMap(([name, [field, read, ...aliases]]) => [
      [name, new Param(`The engine's \`${field}\``, 'any', read).optional()],
      ...aliases.map((alias) => [alias, new Param(`Another name for \`${name}\``, 'any', read).optional()]),
    ]),
  );
}

export const translationParams = {
  skip_translate: p.unsupported(
    "Write the argument in one of Salt's forms, or give the engine's own in `host_config`.",
  ),
  ignore_collisions: p.bool('Allow an argument beside its other name, which is then not used').default(false),
  validate_ip_addrs: p.bool('Check that addresses are IP addresses').default(true),
};

/** The engine's fields for those of a table's arguments that were given. A dot in a field's name nests it. */
export function fieldsOf(table: OptionTable, args: Readonly<Record<string, unknown>>): Dict {
  const fields = new Dict();
  for (const [name, [field, , ...aliases]] of Object.entries(table)) {
    const [first, second] = [name, ...aliases].filter((each) => (args[each] ?? null) !== null);
    if (first === undefined) continue;
    if (second !== undefined && !args.ignore_collisions) {
      throw new ArgumentError(`'${second}' is an alias for '${first}', they cannot both be used`);
    }
    const path = field.split('.');
    const key = path.pop() ?? field;
    path.reduce(section, fields).set(key, args[first] as Value);
  }
  return fields;
}

/** The mapping under a key, which is added if it is missing. */
export function section(parent: Dict, key: string): Dict {
  const found = parent.get(key);
  const child = found instanceof Dict ? found : new Dict();
  parent.set(key, child);
  return child;
}

/** Reads a mapping that holds a table's arguments, and refuses any other key. */
export function nestedFields(table: OptionTable, value: Value): Dict {
  const params = optionParams(table);
  const args = Array.from(mapping(value), ([key, item]) => {
    const param = Object.hasOwn(params, str(key)) ? params[str(key)] : undefined;
    if (!param) throw new ArgumentError(`has '${str(key)}', which is not one of ${Object.keys(table).join(', ')}`);
    return [str(key), param.coerce(item)];
  });
  return fieldsOf(table, Object.fromEntries(args));
}
