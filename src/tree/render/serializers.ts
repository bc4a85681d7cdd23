import { CommandError } from '../../core/errors.js';
import { decodeSource } from '../../core/text.js';
import { dumpYaml } from '../../languages/yaml/dump.js';
import { loadYaml } from '../../languages/yaml/load.js';
import { bind } from '../../plugin/bind.js';
import { type Args, type Params, p } from '../../plugin/params.js';
import { pack, unpack } from '../../protocol/codec.js';
import { dumpJson, parseJson } from '../../value/json.js';
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';
import { dumpSections, parseSections, sectionOptions } from './config-parser.js';

interface Serializer {
  write(value: Value, options: Dict): string | Uint8Array;
  read(data: string | Uint8Array, file: string, options: Dict): Value;
}

const yamlOptions = {
  default_flow_style: p.bool('Use brackets always or never, rather than around plain lists and mappings').optional(),
  default_style: p.oneOf('The style of every scalar', ['"', "'", '|', '>']).optional(),
  indent: p.int('Spaces for each level').optional(),
  width: p.number('The column after which lines fold').optional(),
  allow_unicode: p.bool('Write text outside ASCII as it is').default(false),
  explicit_start: p.bool('Begin with `---`').default(false),
  explicit_end: p.bool('End with `...`').default(false),
  sort_keys: p.bool("Sort each mapping's keys").default(true),
};

const jsonOptions = {
  indent: p.any('Spaces, or the text, for each level').default(null),
  sort_keys: p.bool("Sort each mapping's keys").default(false),
  ensure_ascii: p.bool('Escape text outside ASCII').default(false),
  separators: p.strings('What goes between items, and after a key').optional(),
};

function settings<P extends Params>(params: P, kwargs: Dict): Args<P> {
  return bind(params, { args: [], kwargs }, { warn: () => {} });
}

function writeYaml(value: Value, options: Dict): string {
  const a = settings(yamlOptions, options);
  const text = dumpYaml(value, {
    flowStyle: a.default_flow_style,
    scalarStyle: a.default_style,
    indent: a.indent,
    width: a.width,
    allowUnicode: a.allow_unicode,
    explicitStart: a.explicit_start,
    explicitEnd: a.explicit_end,
    sortKeys: a.sort_keys,
  });
  return text.replace(/\n(\.\.\.\n)?$/, '');
}

function writeJson(value: Value, options: Dict): string {
  const { indent, sort_keys, ensure_ascii, separators } = settings(jsonOptions, options);
  return dumpJson(value, {
    indent: indent === null || typeof indent === 'number' ? indent : str(indent),
    sortKeys: sort_keys,
    ensureAscii: ensure_ascii,
    separators: separators ? [separators[0] ?? ', ', separators[1] ?? ': '] : undefined,
  });
}

function writeSections(value: Value, options: Dict): string {
  return dumpSections(value, settings(sectionOptions, options));
}

/** The reader of a text format that takes these options. */
function textReader<P extends Params>(
  params: P,
  read: (text: string, file: string, options: Args<P>) => Value,
): Serializer['read'] {
  return (data, file, options) =>
    read(typeof data === 'string' ? data : decodeSource(data, file), file, settings(params, options));
}

const messagePack: Serializer = {
  write(value, options): Uint8Array {
    settings({}, options);
    return pack(value);
  },
  read(data, _file, options): Value {
    settings({}, options);
    return unpack(Buffer.from(data), { keepBinary: true });
  },
};

const SERIALIZERS: ReadonlyMap<string, Serializer> = new Map([
  ['yaml', { write: writeYaml, read: textReader({}, (text, file) => loadYaml(text, file)) }],
  ['json', { write: writeJson, read: textReader({}, (text, file) => parseJson(text, file)) }],
  ['configparser', { write: writeSections, read: textReader(sectionOptions, parseSections) }],
  ['msgpack', messagePack],
]);

function serializer(name: string): Serializer {
  const found = SERIALIZERS.get(name);
  if (found) return found;
  throw new CommandError(`Serializer '${name}' not found. There are ${[...SERIALIZERS.keys()].join(', ')}.`);
}

/** Data as text with no final newline, or as bytes in a binary format. The options are those of Salt's serializer of that name. */
export function serialize(name: string, value: Value, options: Dict = new Dict()): string | Uint8Array {
  return serializer(name).write(value, options);
}

export function deserialize(
  name: string,
  data: string | Uint8Array,
  file = `<${name}>`,
  options: Dict = new Dict(),
): Value {
  return serializer(name).read(data, file, options);
}
