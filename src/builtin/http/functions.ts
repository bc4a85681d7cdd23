import { buffer } from 'node:stream/consumers';
import { CommandError } from '../../core/errors.js';
import { decodeSource, textOrBytes } from '../../core/text.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import type { HttpRequest, HttpResponse } from '../../tree/fileserver/http.js';
import { bytesParam } from '../../tree/render/digests.js';
import { deserialize } from '../../tree/render/serializers.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf } from '../../value/value.js';
import { retry } from './retry.js';

const params = {
  url: p.str('An HTTP or HTTPS URL'),
  method: p.str('The method').default('GET'),
  params: p.dict('Fields to add to the query').optional(),
  data: p.any('The body: text, or a mapping to send as a form').default(null),
  header_dict: p.dict('Headers, by name').optional(),
  header_list: p.strings('Headers, each as `Name: value`').default(null),
  username: p.str('The user, for basic authentication').optional(),
  password: p.str("The user's password").optional(),
  decode: p.bool('Parse the body and give it under `dict`').default(false),
  decode_type: p.oneOf("The body's format", ['auto', 'json', 'yaml', 'plain']).default('auto'),
  status: p.bool('Give the status too').default(false),
  headers: p.bool('Give the headers too').default(false),
  text: p.bool('Give the body under `text` too').default(false),
  verify_ssl: p.bool("Check the server's certificate").optional(),
  ca_bundle: p.str("A file of trusted authorities, in place of the machine's").optional(),
  raise_error: p.bool('Treat a status other than success as an error').default(true),
  backend: p.ignored('There is one HTTP client.'),
};

type Query = Args<typeof params>;

function formEncoded(fields: Dict): string {
  const pairs = [...fields].flatMap(([name, value]) =>
    (sequenceOf(value) ?? [value]).map((item): [string, string] => [str(name), str(item)]),
  );
  return new URLSearchParams(pairs).toString();
}

function requestOf(a: Query): HttpRequest {
  const method = a.method.toUpperCase();
  const given = [
    ...(a.data !== null && method === 'POST' ? [['content-type', 'application/x-www-form-urlencoded']] : []),
    ...(a.username
      ? [['authorization', `Basic ${Buffer.from(`${a.username}:${a.password ?? ''}`).toString('base64')}`]]
      : []),
    ...a.header_list.map((line) => line.split(/:(.*)/s)),
    ...Array.from(a.header_dict ?? [], (pair) => pair.map(str)),
  ];
  const body = a.data instanceof Dict ? formEncoded(a.data) : a.data;
  return {
    url: a.params?.size ? `${a.url}${a.url.includes('?') ? '&' : '?'}${formEncoded(a.params)}` : a.url,
    method,
    headers: Object.fromEntries(given.map(([name = '', value = '']) => [name.trim().toLowerCase(), value.trim()])),
    body: body === null ? undefined : bytesParam('').coerce(body),
    verifyTls: a.verify_ssl ?? true,
    caBundle: a.ca_bundle ?? undefined,
  };
}

function capitalised(header: string): string {
  return header.replace(/(^|-)./g, (start) => start.toUpperCase());
}

function present(a: Query, { status, reason, headers }: HttpResponse, bytes: Buffer): Outcome {
  const body = textOrBytes(bytes);
  if (a.raise_error && (status < 200 || status > 299)) {
    return new Outcome(dict({ status, error: `HTTP ${status}: ${reason}`, body }), 1);
  }
  const detected = /json|yaml/.exec(headers['content-type'] ?? 'json')?.[0] ?? 'plain';
  const format = a.decode ? (a.decode_type === 'auto' ? detected : a.decode_type) : undefined;
  const named = Object.entries(headers).map(([name, value]): [string, string] => [capitalised(name), value]);
  const answer = dict({
    body,
    status: a.status ? status : undefined,
    headers: a.headers ? new Dict(named) : undefined,
    dict:
      format && format !== 'plain' ? deserialize(format, decodeSource(bytes, 'The response'), '<response>') : undefined,
    text: a.text || format === 'plain' ? body : undefined,
  });
  return new Outcome(answer);
}

async function query(a: Query, ctx: Context): Promise<Outcome> {
  const { exchange } = await import('../../tree/fileserver/http.js');
  try {
    const [response, bytes] = await exchange(
      ctx,
      requestOf(a),
      async (answer) => [answer, await buffer(answer.body)] as const,
    );
    return present(a, response, bytes);
  } catch (error) {
    if (!(error instanceof CommandError)) throw error;
    return new Outcome(dict({ status: a.status ? 0 : undefined, error: error.message }), 1);
  }
}

const { url, ...requestParams } = params;

export const functions: FunctionTable = {
  query: defineFunction({
    summary: 'Make an HTTP request and give the answer, or why there is none under `error`.',
    params,
    examples: ["salt '*' http.query http://localhost:8080/health decode=True"],
    run: query,
  }),
  wait_for_successful_query: defineFunction({
    summary: 'Repeat an HTTP request until it succeeds or the time is up, and give the last answer.',
    params: {
      url,
      wait_for: p.number('Seconds to keep trying').default(300),
      request_interval: p.number('Seconds between tries').default(0.2),
      ...requestParams,
    },
    run: (a, ctx) =>
      retry(
        a,
        ctx.signal,
        () => query(a, ctx),
        ({ retcode }) => retcode === 0,
      ),
  }),
};

export const runners: FunctionTable = {
  query: defineFunction({
    summary: 'Make an HTTP request from the master, as the function `http.query` does from a minion.',
    params: { url, output: p.ignored('Use `--quiet`.', true), ...requestParams },
    examples: ['salt-run http.query http://localhost:8080/health status=True'],
    run: query,
  }),
};
