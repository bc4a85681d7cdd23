import { setMaxListeners } from 'node:events';
import { unescape as percentDecode } from 'node:querystring';
import { Readable } from 'node:stream';
import { Client, type Dispatcher, Pool, ProxyAgent } from 'undici';
import type { Opts } from '../../config/opts.js';
import { proxyUrl } from '../../config/proxy.js';
import { trustedAuthorities } from '../../core/authorities.js';
import { CommandError, errorCode, messageOf, SaltError } from '../../core/errors.js';
import { LONGEST_TIMER_MS, onAbort } from '../../core/lifecycle.js';
import { since } from '../../core/logger.js';
import { originOfUrl, redactUrl } from '../../core/redact.js';
import { SALTPAN_VERSION } from '../../core/version.js';
import type { Context } from '../../plugin/context.js';

export interface HttpRequest {
  readonly url: string;
  readonly method?: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: Uint8Array;
  readonly verifyTls: boolean;
  /** A file of trusted authorities, in place of the machine's. */
  readonly caBundle?: string;
  /** Their certificates, in place of a file. */
  readonly authorities?: string;
}

export interface HttpResponse {
  readonly status: number;
  readonly reason: string;
  readonly headers: Readonly<Record<string, string>>;
  /** Reading it throws if it is cut short or passes `http_max_body`. */
  readonly body: AsyncIterable<Buffer>;
}

const MOST_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];
/** These answers have no body, even with a Content-Length, which undici would wait to see fulfilled. */
const BODILESS = [204, 304];
const MOST_HEADER_BYTES = 1024 * 1024;
const SINGLE_HEADERS = ['content-type', 'etag', 'location'];
/** undici frames each request itself, and refuses these headers from a caller. */
const FRAMING_HEADERS = ['connection', 'content-length', 'expect', 'keep-alive', 'transfer-encoding'];

/**
 * Makes an HTTP or HTTPS request within the configured limits, follows redirects, and hands the final response to
 * `consume` as it arrives. Every failure, also one in `consume`, becomes a CommandError that shows no secret.
 */
export async function exchange<T>(
  { opts, signal, log }: Pick<Context, 'opts' | 'signal' | 'log'>,
  request: HttpRequest,
  consume: (response: HttpResponse) => Promise<T>,
): Promise<T> {
  const stop = new AbortController();
  // Each redirect adds listeners.
  setMaxListeners(0, stop.signal);
  const limit = Math.min(opts.get('http_request_timeout') * 1000, LONGEST_TIMER_MS);
  const tooSlow = `it took more than ${limit / 1000} seconds (http_request_timeout)`;
  const deadline = setTimeout(() => stop.abort(new SaltError(tooSlow)), limit);
  const release = onAbort(signal, () => stop.abort(signal.reason));
  const started = performance.now();
  let status: number | undefined;
  try {
    const response = await follow(opts, request, stop.signal);
    status = response.status;
    return await consume(response);
  } catch (error) {
    signal.throwIfAborted();
    throw new CommandError(`Unable to fetch ${redactUrl(request.url)}: ${explain(opts, stop.signal.reason ?? error)}`);
  } finally {
    clearTimeout(deadline);
    release();
    stop.abort();
    log.at('profile')?.(
      `An HTTP request to ${originOfUrl(request.url)} got ${status ?? 'no answer'} in ${since(started)}`,
    );
  }
}

function parse(url: string, base?: URL): URL {
  const parsed = URL.canParse(url, base?.href) ? new URL(url, base) : undefined;
  if (parsed?.protocol === 'http:' || parsed?.protocol === 'https:') return parsed;
  throw new SaltError(`${base ? 'it redirects to something that' : 'it'} is not a valid HTTP or HTTPS URL`);
}

/** Credentials and the caller's headers go no further than the first server. */
async function follow(opts: Opts, first: HttpRequest, signal: AbortSignal): Promise<HttpResponse> {
  let [url, request] = [parse(first.url), first];
  for (let hops = 0; hops <= MOST_REDIRECTS; hops++) {
    const response = await send(opts, url, request, signal);
    const { status, headers } = response;
    if (headers.location === undefined || !REDIRECTS.includes(status)) return response;
    const next = parse(headers.location, url);
    if (url.protocol === 'https:' && next.protocol === 'http:' && request.verifyTls) {
      throw new SaltError('it redirects from HTTPS to plain HTTP');
    }
    if (next.origin !== url.origin) request = { ...request, headers: {} };
    else if (!next.username) [next.username, next.password] = [url.username, url.password];
    const becomesGet = status === 303 ? request.method !== 'HEAD' : status < 303 && request.method === 'POST';
    if (becomesGet) request = { ...request, method: 'GET', body: undefined };
    url = next;
  }
  throw new SaltError(`it redirects more than ${MOST_REDIRECTS} times`);
}

/** Makes one request on a connection of its own, which `signal` closes. */
function send(opts: Opts, url: URL, request: HttpRequest, signal: AbortSignal): Promise<HttpResponse> {
  const proxy = opts.get('no_proxy').includes(url.hostname.replace(/^\[|\]$/g, '')) ? undefined : proxyUrl(opts);
  // Proxies tunnel only to HTTPS ports, so a plain request is handed to the proxy with its whole URL.
  const relay = url.protocol === 'http:' ? proxy : undefined;
  const given = Object.entries(request.headers ?? {}).filter(([name]) => !FRAMING_HEADERS.includes(name));
  const headers = {
    host: url.host,
    'user-agent': `Saltpan/${SALTPAN_VERSION}`,
    authorization: basicAuthorization(url),
    ...(relay && { 'proxy-authorization': basicAuthorization(relay) }),
    ...Object.fromEntries(given),
  };
  const dispatcher = dispatcherFor(opts, url, proxy, request, signal);
  onAbort(signal, () => void dispatcher.destroy());
  const target = {
    origin: (relay ?? url).origin,
    path: (relay ? url.origin : '') + url.pathname + url.search,
    method: (request.method ?? 'GET') as Dispatcher.HttpMethod,
  };
  return receive(dispatcher, { ...target, headers, body: request.body, reset: true }, opts.get('http_max_body'));
}

/** undici's own `request` would leave out the text of the status line, which Salt's results quote. */
function receive(dispatcher: Dispatcher, request: Dispatcher.DispatchOptions, maxBytes: number): Promise<HttpResponse> {
  let body: Readable | undefined;
  return new Promise((resolve, reject) => {
    dispatcher.dispatch(request, {
      onConnect: () => {},
      onHeaders(status, lines, resume, reason): boolean {
        if (status < 200) return true;
        const headers = headersOf(lines);
        // The body of a redirect is never read, and closing the connection fails it.
        body = new Readable({ highWaterMark: 64 * 1024, read: resume }).on('error', () => {});
        const chunks = BODILESS.includes(status) ? Readable.from([]) : limited(body, headers, maxBytes);
        resolve({ status, reason, headers, body: chunks });
        return true;
      },
      onData: (chunk) => body?.push(chunk) ?? true,
      onComplete: () => body?.push(null),
      onError: (error) => (body ? body.destroy(error) : reject(error)),
    });
  });
}

function dispatcherFor(
  opts: Opts,
  url: URL,
  proxy: URL | undefined,
  request: HttpRequest,
  signal: AbortSignal,
): Dispatcher {
  const timeout = Math.ceil(opts.get('http_connect_timeout') * 1000);
  // Node gives up on each of a host's addresses but the last after this long. Its own 250 ms fails a distant host.
  const autoSelectFamilyAttemptTimeout = Math.max(250, Math.ceil(timeout / 10));
  const tcp = { timeout, autoSelectFamilyAttemptTimeout, signal };
  // `http_request_timeout` is the only limit on an answer that is slow.
  const limits = { maxHeaderSize: MOST_HEADER_BYTES, headersTimeout: 0, bodyTimeout: 0 };
  if (url.protocol === 'http:') return new Client((proxy ?? url).origin, { ...limits, connect: tcp });
  const tls = {
    ...tcp,
    rejectUnauthorized: request.verifyTls,
    ca: request.authorities ?? trustedAuthorities(request.caBundle),
  };
  if (!proxy) return new Client(url.origin, { ...limits, connect: tls });
  return new ProxyAgent({
    ...limits,
    uri: proxy.origin,
    token: basicAuthorization(proxy),
    proxyTls: tcp,
    requestTls: tls,
    clientFactory: (origin, options) => new Pool(origin, { ...options, headersTimeout: timeout }),
    factory(origin, options): Client {
      const client = new Client(origin, options);
      // Left alone, undici would ask without pause or end when a proxy hangs up instead of opening a tunnel.
      return client.on('connectionError', (_origin, _targets, error) => void client.destroy(error));
    },
  });
}

function basicAuthorization({ username, password }: URL): string | undefined {
  if (!username && !password) return undefined;
  return `Basic ${Buffer.from(percentDecode(`${username}:${password}`)).toString('base64')}`;
}

/** Names and values alternate in `lines`. A repeated header is joined, unless it can have only one value. */
function headersOf(lines: readonly Buffer[]): HttpResponse['headers'] {
  const headers = new Map<string, string>();
  for (let at = 0; at < lines.length; at += 2) {
    const name = String(lines[at]).toLowerCase();
    const value = lines[at + 1]?.toString(name === 'location' ? 'utf8' : 'latin1') ?? '';
    const earlier = headers.get(name);
    if (earlier === undefined) headers.set(name, value);
    else if (!SINGLE_HEADERS.includes(name)) headers.set(name, earlier + (name === 'set-cookie' ? ',' : ', ') + value);
  }
  return Object.fromEntries(headers);
}

async function* limited(body: Readable, headers: HttpResponse['headers'], maxBytes: number): AsyncGenerator<Buffer> {
  const tooLarge = new SaltError(`it is larger than ${maxBytes} bytes (http_max_body)`);
  if (Number(headers['content-length']) > maxBytes) throw tooLarge;
  let size = 0;
  for await (const chunk of body as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > maxBytes) throw tooLarge;
    yield chunk;
  }
}

function explain(opts: Opts, error: unknown): string {
  const code = errorCode(error) ?? '';
  if (['UND_ERR_CONNECT_TIMEOUT', 'UND_ERR_HEADERS_TIMEOUT'].includes(code)) {
    return `no connection within ${opts.get('http_connect_timeout')} seconds (http_connect_timeout)`;
  }
  if (messageOf(error) === 'bad response') return 'the server sent a response that was not asked for, such as HTTP 100';
  if (['ECONNRESET', 'UND_ERR_SOCKET', 'UND_ERR_RES_CONTENT_LENGTH_MISMATCH', 'HPE_INVALID_EOF_STATE'].includes(code)) {
    return 'the connection closed before the answer was complete';
  }
  if (messageOf(error).includes('Cannot allocate Wasm memory')) {
    return 'the limit on address space is too low. Lift it, or set NODE_OPTIONS=--disable-wasm-trap-handler';
  }
  // Scripts and searches know this failure by Python's words for it.
  if (/CERT|^UNABLE_TO_VERIFY_/.test(code) && !code.startsWith('ERR_SSL_'))
    return `[SSL: CERTIFICATE_VERIFY_FAILED] ${messageOf(error)}`;
  const refusal = /^Proxy response \((\d+)\)/.exec(messageOf(error))?.[1];
  if (refusal) return `the proxy refused the connection with HTTP ${refusal}`;
  return messageOf(error) || code || 'the connection failed';
}
