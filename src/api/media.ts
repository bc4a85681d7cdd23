import { messageOf, SaltError } from '../core/errors.js';
import { asBuffer, decodeSource } from '../core/text.js';
import type { TimeLimit } from '../core/time-limit.js';
import { parseArgument } from '../languages/yaml/argument.js';
import { dumpYaml } from '../languages/yaml/dump.js';
import { loadYaml } from '../languages/yaml/load.js';
import { dumpJson, type JsonOptions, parseJson } from '../value/json.js';
import { Dict, type Value } from '../value/value.js';
import { HttpError } from './http-error.js';

const BODY = 'The request body';

export interface RequestBody {
  readonly text: string;
  /** The data is null for an empty body. */
  readonly data: Value;
}

export interface Format {
  readonly type: string;
  readonly write: (value: Value) => string;
}

const READERS: ReadonlyMap<string, (text: string) => Value> = new Map([
  ['application/json', readJson],
  ['application/x-yaml', readYaml],
  ['application/yaml', readYaml],
  ['text/yaml', readYaml],
  ['application/x-www-form-urlencoded', readForm],
  ['text/plain', readPlainText],
]);

export const JSON_STYLE: JsonOptions = { bytesAs: (bytes) => asBuffer(bytes).toString() };

export const JSON_FORMAT: Format = {
  type: 'application/json',
  write: (value) => dumpJson(value, JSON_STYLE),
};

const FORMATS: readonly Format[] = [
  JSON_FORMAT,
  {
    type: 'application/x-yaml',
    write: (value) => dumpYaml(value, { flowStyle: false, sortKeys: true, allowUnicode: true }),
  },
];

function readJson(text: string): Value {
  return parseJson(text, BODY);
}

function readYaml(text: string): Value {
  return loadYaml(text, BODY);
}

function readPlainText(text: string): Value {
  try {
    return readJson(text);
  } catch {
    return text;
  }
}

/** A repeated field is a list. `arg` and `kwarg` are YAML, as on a command line. */
function readForm(text: string): Value {
  const fields = new Map<string, Value[]>();
  for (const [name, value] of new URLSearchParams(text)) {
    if (value === '') continue;
    const item = name === 'arg' || name === 'kwarg' ? parseArgument(value) : value;
    fields.get(name)?.push(item) ?? fields.set(name, [item]);
  }
  return new Dict(
    Array.from(fields, ([name, items]) => [name, name === 'arg' || items.length > 1 ? items : (items[0] ?? null)]),
  );
}

function mediaType(header: string): string {
  return header.replace(/;.*/s, '').trim().toLowerCase();
}

/** `limit` bounds the time, since some bodies are read for people who have proved nothing. */
export function readBody(
  bytes: Uint8Array | undefined,
  contentType: string | undefined,
  limit: TimeLimit,
): RequestBody {
  if (!bytes?.length) return { text: '', data: null };
  const read = READERS.get(mediaType(contentType ?? ''));
  if (!read) throw new HttpError(406, `Content type not supported. Send one of ${[...READERS.keys()].join(', ')}.`);
  try {
    const text = decodeSource(bytes, BODY);
    let data: Value = null;
    limit.run(() => {
      data = read(text);
    });
    return { text, data };
  } catch (error) {
    throw error instanceof SaltError ? new HttpError(400, messageOf(error)) : error;
  }
}

/** Returns the format that an Accept header likes best, or undefined if it takes none of ours. */
export function negotiate(accept: string | undefined): Format | undefined {
  const ranges = (accept || '*/*').split(',').map((range) => ({
    type: mediaType(range),
    weight: Number(/;\s*q=([\d.]+)/i.exec(range)?.[1] ?? 1),
  }));
  const offers = FORMATS.flatMap((format) => {
    const fitting = [format.type, 'application/*', '*/*'].map((name) => ranges.find(({ type }) => type === name));
    const vagueness = fitting.findIndex(Boolean);
    const weight = fitting[vagueness]?.weight ?? 0;
    return weight > 0 ? [{ format, weight, vagueness }] : [];
  });
  return offers.sort((a, b) => b.weight - a.weight || a.vagueness - b.vagueness)[0]?.format;
}
