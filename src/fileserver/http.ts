import { existsSync, readFileSync } from 'node:fs';
import { type IncomingMessage, request as plainRequest } from 'node:http';
import { request as secureRequest } from 'node:https';
import { CommandError, errorCode, messageOf, SaltError } from '../core/errors.js';
import { onAbort } from '../core/lifecycle.js';
import { SALTPAN_VERSION } from '../core/version.js';
import { redactUrl } from './redact.js';

export interface DownloadOptions {
  readonly connectTimeoutMs: number;
  readonly timeoutMs: number;
  readonly maxBytes: number;
  readonly verifyTls: boolean;
  readonly signal: AbortSignal;
  /** The tag of a copy that the caller has. If that is still current, nothing is downloaded. */
  readonly etag?: string;
}

const MOST_REDIRECTS = 10;
const REDIRECTS = [301, 302, 303, 307, 308];

/**
 * Fetches an HTTP or HTTPS URL, following redirects, and hands the final response's body to `consume` as it arrives.
 * A status other than success, or a body cut short, throws.
 */
export async function download(
  url: string,
  options: DownloadOptions,
  consume: (body: AsyncIterable<Buffer>, etag: string | undefined) => Promise<void>,
): Promise<void> {
  const stop = new AbortController();
  const giveUp = (reason: string): void => stop.abort(new SaltError(reason));
  const limit = Math.min(options.timeoutMs, 2 ** 31 - 1);
  const deadline = setTimeout(giveUp, limit, `it took more than ${limit / 1000} seconds (http_request_timeout)`);
  const release = onAbort(options.signal, () => stop.abort(options.signal.reason));
  try {
    const response = await follow(parse(url), { ...options, signal: stop.signal }, giveUp);
    const { statusCode = 0, statusMessage = '' } = response;
    if (statusCode === 304 && options.etag) return;
    if (statusCode < 200 || statusCode > 299) throw new SaltError(`HTTP ${statusCode} ${statusMessage}`.trim());
    await consume(limited(response, options.maxBytes), response.headers.etag);
  } catch (error) {
    options.signal.throwIfAborted();
    throw new CommandError(`Unable to fetch ${redactUrl(url)}: ${explain(stop.signal.reason ?? error)}`);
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

/** Credentials are part of the URL, so a redirect keeps them only while it stays with the same server. */
async function follow(first: URL, options: DownloadOptions, giveUp: (why: string) => void): Promise<IncomingMessage> {
  let url = first;
  for (let hops = 0; hops <= MOST_REDIRECTS; hops++) {
    const response = await send(url, options, giveUp);
    const { location } = response.headers;
    if (location === undefined || !REDIRECTS.includes(response.statusCode ?? 0)) return response;
    response.destroy();
    const next = parse(location, url);
    if (url.protocol === 'https:' && next.protocol === 'http:' && options.verifyTls) {
      throw new SaltError('it redirects from HTTPS to plain HTTP');
    }
    if (next.origin === first.origin && !next.username)
      [next.username, next.password] = [first.username, first.password];
    url = next;
  }
  throw new SaltError(`it redirects more than ${MOST_REDIRECTS} times`);
}

function send(url: URL, options: DownloadOptions, giveUp: (why: string) => void): Promise<IncomingMessage> {
  const { connectTimeoutMs: timeout, signal } = options;
  const headers = {
    'user-agent': `Saltpan/${SALTPAN_VERSION}`,
    ...(options.etag && { 'if-none-match': options.etag }),
  };
  const trust = url.protocol === 'https:' ? { rejectUnauthorized: options.verifyTls, ca: trustedAuthorities() } : {};
  return new Promise((resolve, reject) => {
    (url.protocol === 'https:' ? secureRequest : plainRequest)(url, {
      headers,
      timeout,
      signal,
      agent: false,
      ...trust,
    })
      .on('response', resolve)
      .on('socket', (socket) => socket.once('connect', () => socket.setTimeout(0)))
      .on('timeout', () => giveUp(`no connection within ${timeout / 1000} seconds (http_connect_timeout)`))
      .on('error', reject)
      .end();
  });
}

const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

/** The machine's own bundle, which is where a site installs its private authority. Without one, Node's. */
function trustedAuthorities(): Buffer | undefined {
  const path = process.env.SSL_CERT_FILE || SYSTEM_BUNDLES.find((bundle) => existsSync(bundle));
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
