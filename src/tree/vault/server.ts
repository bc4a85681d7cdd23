import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { CommandError } from '../../core/errors.js';
import { SourceError } from '../../core/source-error.js';
import { escapeControls } from '../../core/text.js';
import type { LookupContext } from '../../plugin/context.js';
import { dumpJson, parseJson } from '../../value/json.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { exchange } from '../fileserver/http.js';
import type { VaultConfig } from './config.js';

const LARGEST_ANSWER = 64 * 1024 * 1024;
const MOST_RETRIES = 10;
const LONGEST_PAUSE_SECONDS = 60;
const TOO_MANY_REQUESTS = 429;
const PASSING_FAULTS = [412, 500, 502, 503, 504];
const ERROR_NAMES: Readonly<Record<number, string>> = {
  400: 'VaultInvocationError',
  403: 'VaultPermissionDeniedError',
  404: 'VaultNotFoundError',
  405: 'VaultUnsupportedOperationError',
  412: 'VaultPreconditionFailedError',
  429: 'VaultRateLimitExceededError',
  500: 'VaultServerError',
  502: 'VaultServerError',
  503: 'VaultUnavailableError',
};

/** A refusal by Vault, worded as saltext.vault words it. */
export class VaultError extends CommandError {
  constructor(
    readonly status: number,
    readonly reason: string,
  ) {
    super(`${ERROR_NAMES[status] ?? `HTTP ${status}`}: ${reason}`);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof VaultError && statuses.includes(error.status);
}

/** A handler for a promise's `catch`. A 404 that gives a reason, such as a missing mount, is a failure. */
export function undefinedIfAbsent(error: unknown): undefined {
  if (error instanceof VaultError && error.status === 404 && error.reason === '') return undefined;
  throw error;
}

export interface VaultRequest {
  readonly method: string;
  /** The path after `/v1/`, not yet encoded. */
  readonly path: string;
  /** The body or, for a method that has none, the query. */
  readonly payload?: Dict;
  /** Has the answer wrapped for this long. */
  readonly wrap?: string;
}

/** Vault's HTTP API, at the address that a config gives. */
export class VaultServer {
  constructor(
    private readonly ctx: LookupContext,
    private readonly config: VaultConfig,
  ) {}

  /** An answer without a body is an empty mapping. Only a read, or a request that Vault put off, is repeated. */
  async send(request: VaultRequest, token?: string): Promise<Dict> {
    const { config, ctx } = this;
    const retries = Math.min(config.number('client:max_retries', 5), MOST_RETRIES);
    const longest = Math.min(config.number('client:backoff_max', 10), LONGEST_PAUSE_SECONDS);
    const url = this.#url(request);
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.#sendOnce(url, request, token);
      } catch (error) {
        const mayPass =
          error instanceof VaultError ? PASSING_FAULTS.includes(error.status) : error instanceof CommandError;
        const isRead = request.method === 'GET' || request.method === 'LIST';
        if (attempt >= retries || !(hasStatus(error, TOO_MANY_REQUESTS) || (mayPass && isRead))) throw error;
      }
      const seconds = Math.min(config.number('client:backoff_factor', 0.1) * 1.6 ** attempt, longest);
      await sleep(seconds * 1000 * (0.5 + Math.random()), undefined, { signal: ctx.signal });
    }
  }

  #url({ method, path, payload }: VaultRequest): string {
    const parts = path.split('/').filter((part) => part !== '');
    if (parts.some((part) => part === '.' || part === '..'))
      throw new CommandError("A path in Vault may not hold '.' or '..'");
    const query = new URLSearchParams(
      hasBody(method) ? [] : Array.from(payload ?? [], ([name, value]): [string, string] => [str(name), str(value)]),
    );
    const base = this.config.required('server:url').replace(/\/$/, '');
    const encoded = parts.map((part) => encodeURIComponent(Buffer.from(part).toString()));
    return `${base}/v1/${encoded.join('/')}${query.size > 0 ? `?${query}` : ''}`;
  }

  async #sendOnce(url: string, { method, payload, wrap }: VaultRequest, token: string | undefined): Promise<Dict> {
    const { config, ctx } = this;
    const [namespace, verify] = [config.text('server:namespace'), config.get('server:verify')];
    const connect = config.number('client:connect_timeout', 9.2);
    const limits = dict({
      // As in saltext.vault, the proxy for downloads is not for Vault.
      proxy_host: '',
      http_connect_timeout: Math.ceil(connect),
      http_request_timeout: Math.ceil(connect + config.number('client:read_timeout', 30)),
      http_max_body: LARGEST_ANSWER,
    });
    const headers = {
      'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json',
      'x-vault-request': 'true',
      ...(token && { 'x-vault-token': token }),
      ...(namespace && { 'x-vault-namespace': namespace }),
      ...(wrap && { 'x-vault-wrap-ttl': wrap }),
    };
    const trusted = typeof verify === 'string' ? verify : undefined;
    const tls = {
      verifyTls: verify !== false,
      [trusted?.includes('-----BEGIN') ? 'authorities' : 'caBundle']: trusted,
    };
    const body = hasBody(method) && payload ? Buffer.from(dumpJson(payload)) : undefined;
    const { status, text } = await exchange(
      { opts: ctx.opts.with(limits), log: ctx.log, signal: ctx.signal },
      { url, method, headers, body, ...tls },
      async (response) => ({ status: response.status, text: (await buffer(response.body)).toString() }),
    );
    const answer = text === '' && (status === 204 || status === 404) ? new Dict() : mappingIn(text);
    if (answer && status < 300) return answer;
    const errors = answer ? (sequenceOf(answer.get('errors')) ?? []).map(str) : ["the answer is not Vault's JSON"];
    throw new VaultError(status, escapeControls(errors.join(', ').replace(/\s+/g, ' ').trim()));
  }
}

function hasBody(method: string): boolean {
  return !['GET', 'LIST', 'DELETE'].includes(method);
}

/** The parser's error is dropped, as it would quote the answer. */
function mappingIn(text: string): Dict | undefined {
  try {
    const value = parseJson(text);
    return value instanceof Dict ? value : undefined;
  } catch (error) {
    if (error instanceof SourceError) return undefined;
    throw error;
  }
}

/** The mapping under a key of an answer. */
export function part(answer: Value | undefined, key: string): Dict {
  const found = answer instanceof Dict ? answer.get(key) : undefined;
  if (!(found instanceof Dict)) throw new CommandError(`Vault's answer has no '${key}'`);
  return found;
}
