import { ValueError } from '../../../core/errors.js';
import { expectText } from '../../../languages/jinja/python/expect.js';
import { type NativeTable, pure } from '../../../languages/jinja/runtime/native.js';
import { Markup } from '../../../languages/jinja/runtime/objects.js';
import type { TemplateRun } from '../../../languages/jinja/runtime/run.js';
import { prettyPrint } from '../../../value/pprint.js';
import { str } from '../../../value/repr.js';
import { Dict, type Value } from '../../../value/value.js';
import { unlessUndefined } from './serializers.js';

/** Salt's filters that write data as Python or XML. */
export const PYTHON_XML_FILTERS: NativeTable<TemplateRun> = {
  python: unlessUndefined(pure('value', (value) => new Markup(prettyPrint(value)))),
  xml: unlessUndefined(
    pure('value', (value) => {
      const [name, content] = (value instanceof Dict && [...value].at(-1)) || [];
      if (content === undefined || Array.isArray(content))
        throw new ValueError('XML is made from a mapping whose key names the root element');
      return new Markup(`<?xml version="1.0" ?>\n${element(name ?? null, content, '')}`);
    }),
  ),
};

/** A mapping's scalars are attributes and its collections are children. A list repeats its element. */
function element(key: Value, content: Value, margin: string): string {
  if (Array.isArray(content)) return content.map((item) => element(key, item, margin)).join('');
  const name = xmlName(key);
  if (!(content instanceof Dict)) {
    return str(content) === '' ? `${margin}<${name}/>\n` : `${margin}<${name}>${escapeXml(content)}</${name}>\n`;
  }
  let [attributes, children] = ['', ''];
  for (const [inner, value] of content) {
    if (value instanceof Dict || Array.isArray(value)) children += element(inner, value, `${margin} `);
    else attributes += ` ${xmlName(inner)}="${escapeXml(value)}"`;
  }
  return `${margin}<${name}${attributes}${children ? `>\n${children}${margin}</${name}>` : '/>'}\n`;
}

function xmlName(key: Value): string {
  const name = expectText(key);
  if (!/^[\p{L}_][\p{L}\p{N}_.:-]*$/u.test(name)) throw new ValueError(`'${name}' cannot be a name in XML`);
  return name;
}

function escapeXml(value: Value): string {
  return str(value).replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;').replaceAll('"', '&quot;');
}
