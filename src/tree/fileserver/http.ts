import { existsSync, readFileSync } from 'node:fs';
import { type IncomingHttpHeaders, type IncomingMessage, request as plainRequest } from 'node:http';
import { request as secureRequest } from 'node:https';
import { CommandError, errorCode, messageOf, SaltError } from '../../core/errors.js';
import { onAbort } from '../../core/lifecycle.js';
import { redactUrl } from '../../core/redact.js';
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
}

export interface HttpResponse {
  readonly status: number;
  readonly reason: string;
  readonly headers: IncomingHttpHeaders;
  /** Throws if it is cut short or passes `http_max_body`. */
  readonly body: AsyncIterable<Buffer>;
}

interface Connection {
  readonly timeoutMs: number;
  readonly signal: AbortSignal;
  readonly giveUp: (why: string) => void;
}

const MOST_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];

/**
 * Makes an HTTP or HTTPS request within the configured limits, follows redirects, and hands the final response to
 * `consume` as it arrives. Every failure, also one in `consume`, becomes a CommandError that shows no secret.
 */
export async function exchange<T>(
  { opts, signal }: Pick<Context, 'opts' | 'signal'>,
  request: HttpRequest,
  consume: (response: HttpResponse) => Promise<T>,
): Promise<T> {
  const stop = new AbortController();
  const giveUp = (reason: string): void => stop.abort(new SaltError(reason));
  const limit = Math.min(opts.get('http_request_timeout') * 1000, 2 ** 31 - 1);
  const deadline = setTimeout(giveUp, limit, `it took more than ${limit / 1000} seconds (http_request_timeout)`);
  const release = onAbort(signal, () => stop.abort(signal.reason));
  try {
    const timeoutMs = opts.get('http_connect_timeout') * 1000;
    const response = await follow(request, { timeoutMs, signal: stop.signal, giveUp });
    const { statusCode: status = 0, statusMessage: reason = '', headers } = response;
    return await consume({ status, reason, headers, body: limited(response, opts.get('http_max_body')) });
  } catch (error) {
    signal.throwIfAborted();
    throw new CommandError(`Unable to fetch ${redactUrl(request.url)}: ${explain(stop.signal.reason ?? error)}`);
  } finally {
    clearTimeout(deadline);
    release();
    stop.abort();
  }
}

function parse(url: string, base?: URL): URL {
  const parsed = URL.canParse(url, base?.href) ? new URL(url, base) : undefined;
  if (parsed?.protocol === 'http:' || parsed?.protocol === 'https:') return parsed;
  throw new SaltError(`${base ? 'it redirects to something that' : 'it'} is not a valid HTTP or HTTPS URL`);
}

/** Credentials and the caller's headers go no further than the first server. */
async function follow(first: HttpRequest, connection: Connection): Promise<IncomingMessage> {
  let [url, request] = [parse(first.url), first];
  for (let hops = 0; hops <= MOST_REDIRECTS; hops++) {
    const response = await send(url, request, connection);
    const { statusCode = 0, headers } = response;
    if (headers.location === undefined || !REDIRECTS.includes(statusCode)) return response;
    response.destroy();
    const next = parse(headers.location, url);
    if (url.protocol === 'https:' && next.protocol === 'http:' && request.verifyTls) {
      throw new SaltError('it redirects from HTTPS to plain HTTP');
    }
    if (next.origin !== url.origin) request = { ...request, headers: {} };
    else if (!next.username) [next.username, next.password] = [url.username, url.password];
    const becomesGet = statusCode === 303 ? request.method !== 'HEAD' : statusCode < 303 && request.method === 'POST';
    if (becomesGet) request = { ...request, method: 'GET', body: undefined };
    url = next;
  }
  throw new SaltError(`it redirects more than ${MOST_REDIRECTS} times`);
}

function send(
  url: URL,
  request: HttpRequest,
  { timeoutMs: timeout, signal, giveUp }: Connection,
): Promise<IncomingMessage> {
  const { method, body, verifyTls, caBundle } = request;
  const headers = {
    'user-agent': `Saltpan/${SALTPAN_VERSION}`,
    ...request.headers,
    ...(body && { 'content-length': body.length }),
  };
  const secure = url.protocol === 'https:';
  const trust = secure ? { rejectUnauthorized: verifyTls, ca: trustedAuthorities(caBundle) } : {};
  return new Promise((resolve, reject) => {
    (secure ? secureRequest : plainRequest)(url, { method, headers, timeout, signal, agent: false, ...trust })
      .on('response', resolve)
      .on('socket', (socket) => socket.once('connect', () => socket.setTimeout(0)))
      .on('timeout', () => giveUp(`no connection within ${timeout / 1000} seconds (http_connect_timeout)`))
      .on('error', reject)
      .end(body);
  });
}

const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

/** The machine's own bundle, which is where a site installs its private authority. Without one, Node's. */
function trustedAuthorities(chosen: string | undefined): Buffer | undefined {
  const path = chosen || process.env.SSL_CERT_FILE || SYSTEM_BUNDLES.find((bundle) => existsSync(bundle));
  return path === undefined ? undefined : readFileSync(path);
}

async function* limited(response: IncomingMessage, maxBytes: number): AsyncGenerator<Buffer> {
  const tooLarge = new SaltError(`it is larger than ${maxBytes} bytes (http_max_body)`);
  if (Number(response.headers['content-length']) > maxBytes) throw tooLarge;
  let size = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > maxBytes) throw tooLarge;
    yield chunk;
  }
}

function explain(error: unknown): string {
  if (errorCode(error) === 'ECONNRESET') return 'the connection closed before the answer was complete';
  return messageOf(error) || (errorCode(error) ?? 'the connection failed');
}
