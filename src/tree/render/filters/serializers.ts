import { ArgumentError } from '../../../core/errors.js';
import { ImportedTemplate } from '../../../languages/jinja/compile/composition.js';
import { expectDict, expectInteger, expectText, reject } from '../../../languages/jinja/python/expect.js';
import { listOf } from '../../../languages/jinja/python/sequences.js';
import { type Native, type NativeTable, native, pure } from '../../../languages/jinja/runtime/native.js';
import { Markup, textOf, Undefined } from '../../../languages/jinja/runtime/objects.js';
import type { TemplateRun } from '../../../languages/jinja/runtime/run.js';
import { dumpYaml } from '../../../languages/yaml/dump.js';
import { scalarNode } from '../../../languages/yaml/represent.js';
import { escapeText } from '../../../languages/yaml/scalar-style.js';
import type { Context } from '../../../plugin/context.js';
import { dumpJson, parseJson } from '../../../value/json.js';
import { str } from '../../../value/repr.js';
import { checkExpansion } from '../../../value/text-limit.js';
import { Dict, Opaque, sequenceOf, truthy, typeName, type Value } from '../../../value/value.js';
import { loadRepeatedYaml, parseGenerated } from '../rendered-data.js';

/** The widest indentation that JSON is written with. */
const MAX_INDENT = 1024;

/** Salt's filters that write and read YAML and JSON. */
export function serializerFilters(ctx: Context): NativeTable<TemplateRun> {
  return {
    ...WRITERS,
    load_yaml: reader((text, file) => loadRepeatedYaml(text, file, ctx)),
    load_json: reader(parseJson),
    load_text: pure('value', (value) => (value instanceof ImportedTemplate ? value.str() : value)),
  };
}

function reader(parse: (text: string, file: string) => Value): Native<TemplateRun> {
  return unlessUndefined(
    native('value', (run, value) => {
      if (value instanceof ImportedTemplate) return parseGenerated(value.output, () => parse(value.str(), value.file));
      const text = value instanceof Uint8Array ? Buffer.from(value).toString() : expectText(value);
      return parseGenerated(run.traceOf(text), () => parse(text, 'the text given to the filter'));
    }),
  );
}

/** Data that holds an undefined value gives that value, so a later `default` can still replace it. */
export function unlessUndefined(filter: Native<TemplateRun>): Native<TemplateRun> {
  return (run, args, kwargs) => {
    const [subject = null] = args;
    checkExpansion(subject);
    return firstUndefined(subject, new Set()) ?? filter(run, args, kwargs);
  };
}

function firstUndefined(value: Value, seen: Set<Value>): Undefined | undefined {
  if (value instanceof Undefined) return value.strict ? value : undefined;
  const items = value instanceof Dict ? value.values() : sequenceOf(value);
  if (!items || seen.has(value)) return undefined;
  seen.add(value);
  for (const item of items) {
    const found = typeof item === 'object' && firstUndefined(item, seen);
    if (found) return found;
  }
  return undefined;
}

const WRITERS: NativeTable<TemplateRun> = {
  json: unlessUndefined(
    pure(
      'value sort_keys? indent?',
      (value, sortKeys = true, indent = null) =>
        new Markup(dumpJson(value, { sortKeys: truthy(sortKeys), indent: indentOf(indent), ensureAscii: false })),
    ),
  ),
  tojson: unlessUndefined(
    pure(
      'val indent? sort_keys? ensure_ascii? separators?',
      (value, indent = null, sortKeys = false, ascii = true, separators = null) => {
        const options = {
          indent: indentOf(indent),
          sortKeys: truthy(sortKeys),
          ensureAscii: truthy(ascii),
          separators: separatorsOf(separators),
        };
        return dumpJson(value, options).replace(/[<>&']/g, (char) => `\\u00${char.charCodeAt(0).toString(16)}`);
      },
    ),
  ),
  yaml: unlessUndefined(pure('value flow_style?', (value, flowStyle = true) => toYaml(value, flowStyle))),
  dict_to_sls_yaml_params: unlessUndefined(
    pure('value flow_style?', (value, flowStyle = false) =>
      toYaml(
        Array.from(expectDict(value), (entry) => new Dict([entry])),
        flowStyle,
      ),
    ),
  ),
  yaml_dquote: pure('text', (value) => doubleQuoted(str(value))),
  yaml_squote: pure('text', (value) => `'${str(value).replaceAll("'", "''").replace(/\n+/g, '\n$&')}'`),
  yaml_encode: pure('data', yamlScalar),
};

function indentOf(indent: Value): string | number | null {
  if (indent === null) return null;
  const width = textOf(indent)?.length ?? expectInteger(indent);
  if (width > MAX_INDENT) throw new ArgumentError(`takes an indent of at most ${MAX_INDENT}`);
  return textOf(indent) ?? width;
}

function separatorsOf(separators: Value): [string, string] | undefined {
  if (separators === null) return undefined;
  const [comma, colon, ...surplus] = listOf(separators).map(expectText);
  if (comma === undefined || colon === undefined || surplus.length > 0) throw new ArgumentError('takes two separators');
  return [comma, colon];
}

function toYaml(value: Value, flowStyle: Value): Markup {
  const text = dumpYaml(value, { flowStyle: flowStyle === null ? null : truthy(flowStyle) }).trim();
  return new Markup(text.endsWith('\n...') ? text.slice(0, -4) : text);
}

function doubleQuoted(text: string): string {
  return `"${escapeText(text, false)}"`;
}

function yamlScalar(value: Value): string {
  const text = textOf(value);
  if (text !== undefined) return doubleQuoted(text);
  const node = value instanceof Opaque ? undefined : scalarNode(value);
  return node?.text ?? reject(`yaml_encode() only works with YAML scalar data; failed for ${typeName(value)}`, value);
}
