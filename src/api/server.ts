import { setMaxListeners } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer as createPlainServer, type RequestListener, type Server } from 'node:http';
import { createServer as createTlsServer, Server as TlsServer } from 'node:https';
import { createSecureContext, type SecureContextOptions } from 'node:tls';
import fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import { AuditLog } from '../client/audit.js';
import { LiveConfig } from '../config/live.js';
import type { Opts } from '../config/opts.js';
import type { StartCheck } from '../config/start-check.js';
import { ConfigError, DeniedError, messageOf, OutageError, SaltError, ThrottledError } from '../core/errors.js';
import { isAbort, untilAborted } from '../core/lifecycle.js';
import type { Logger } from '../core/logger.js';
import { TimeLimit } from '../core/time-limit.js';
import { fireOnMaster } from '../protocol/events/fire.js';
import { dict, type Value } from '../value/value.js';
import { clientNames } from './clients.js';
import { type ApiEndpoint, endpoints } from './endpoints.js';
import { sendFile } from './files.js';
import { HttpError } from './http-error.js';
import { type Format, JSON_FORMAT, negotiate } from './media.js';
import { type ApiParts, ApiRequest, addressOf } from './request.js';
import { type ApiSettings, apiSettings } from './settings.js';

const PARSING_MS = 2000;
const MAX_CONNECTIONS = 4096;
/** These limits are for receiving a request. An answer takes as long as its job. */
const SERVER_LIMITS = { headersTimeout: 30_000, requestTimeout: 60_000, keepAliveTimeout: 72_000, keepAlive: true };

/** Serves HTTP until the signal aborts. It holds no rights of its own: the master checks every request's user. */
export async function runApi(config: LiveConfig, log: Logger, signal: AbortSignal, ready: () => void): Promise<void> {
  setMaxListeners(0, signal);
  const { app, settings, audit } = await prepare(config, log, signal);
  config.announce = (data) => fireOnMaster(config.opts.get('sock_dir'), [{ tag: 'saltpan/api/reload', data }]);
  config.onChange((opts) => warnOfClients(opts, log));
  config.follow(async () => {
    const tls = await tlsOptions(settings);
    return () => tls && app.server instanceof TlsServer && app.server.setSecureContext(tls);
  });
  const { host, port, queue_size: backlog } = settings;
  try {
    await app.listen({ host, port, backlog }).catch((error) => {
      throw new ConfigError(`Cannot listen on ${host} port ${port}: ${messageOf(error)}`, { cause: error });
    });
    log.info(`salt-api is listening on ${host} port ${port}`);
    ready();
    await untilAborted(signal);
  } finally {
    await app.close();
    audit.countSkipped();
  }
}

export const API_CHECKS: readonly StartCheck[] = [
  [['rest_cherrypy', 'netapi_enable_clients'], ({ opts, log, signal }) => prepare(new LiveConfig(opts), log, signal)],
];

async function prepare(
  config: LiveConfig,
  log: Logger,
  signal: AbortSignal,
): Promise<{ app: FastifyInstance; settings: ApiSettings; audit: AuditLog }> {
  const { opts } = config;
  const settings = apiSettings(opts, log);
  warnOfClients(opts, log);
  const parsing = new TimeLimit(PARSING_MS, 'The request body takes too long to read.');
  const audit = new AuditLog(opts, log);
  const parts: ApiParts = {
    get opts(): Opts {
      return config.opts;
    },
    log,
    audit,
    settings,
    parsing,
    signal,
  };
  return { app: buildApp(parts, await tlsOptions(settings)), settings, audit };
}

function warnOfClients(opts: Opts, log: Logger): void {
  const enabled = opts.get('netapi_enable_clients');
  if (enabled.length === 0) log.warn("No command can be run, as 'netapi_enable_clients' names no client.");
  for (const name of enabled.filter((each) => !clientNames().includes(each))) {
    log.warn(`There is no client '${name}'. netapi_enable_clients takes ${clientNames().join(', ')}.`);
  }
}

async function tlsOptions(settings: ApiSettings): Promise<SecureContextOptions | undefined> {
  const { disable_ssl, ssl_crt, ssl_key, ssl_chain } = settings;
  if (disable_ssl) return undefined;
  if (!ssl_crt || !ssl_key) {
    throw new ConfigError(
      "rest_cherrypy needs 'ssl_crt' and 'ssl_key', unless 'disable_ssl' is set. " +
        'To make a pair, run: salt-call --local tls.create_self_signed_cert',
    );
  }
  try {
    const chain = await Promise.all([ssl_crt, ...(ssl_chain ? [ssl_chain] : [])].map((path) => readFile(path, 'utf8')));
    const options = { cert: chain.join('\n'), key: await readFile(ssl_key) };
    createSecureContext(options);
    return options;
  } catch (error) {
    throw new ConfigError(`Cannot use the certificate ${ssl_crt} with the key ${ssl_key}: ${messageOf(error)}`);
  }
}

function buildApp(parts: ApiParts, tls: SecureContextOptions | undefined): FastifyInstance {
  const { settings, log } = parts;
  const serverFactory = (handler: RequestListener): Server => {
    const server = tls
      ? createTlsServer({ ...SERVER_LIMITS, ...tls }, handler)
      : createPlainServer(SERVER_LIMITS, handler);
    return Object.assign(server, { maxConnections: MAX_CONNECTIONS });
  };
  const app = fastify({
    serverFactory,
    bodyLimit: settings.max_request_body_size,
    forceCloseConnections: true,
    exposeHeadRoutes: false,
    routerOptions: { ignoreTrailingSlash: true, ignoreDuplicateSlashes: true },
  });
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, bytes, done) => done(null, bytes));
  app.addHook('onRequest', async (request, reply) => admit(settings, request, reply));
  app.addHook('onResponse', async (request, reply) => log.info(`${describe(request)} ${reply.statusCode}`));
  app.setErrorHandler((error, request, reply) => sendFailure(parts, error, request, reply));
  app.setNotFoundHandler((request, reply) => {
    const url = request.url.replace(/\?.*/s, '');
    const allowed = ['GET', 'POST'].filter((method) => app.findRoute({ method, url }) !== null).join(', ');
    if (!allowed) throw new HttpError(404, 'There is no endpoint at this path.');
    reply.header('Allow', allowed);
    throw new HttpError(405, `This endpoint takes ${allowed}, not ${request.method}.`);
  });
  app.options('*', (_request, reply) => reply.send());
  for (const endpoint of endpoints(settings)) {
    const path = settings.root_prefix + endpoint.path;
    // Files at the top leave the root itself to the API.
    const urls = endpoint.tail ? [...(endpoint.path ? [path] : []), `${path}/*`] : [path || '/'];
    for (const url of urls) {
      const { method, key } = endpoint;
      if (app.hasRoute({ method, url })) throw new ConfigError(`rest_cherrypy: '${key}' cannot be ${path || '/'}.`);
      app.route({ method, url, handler: (request, reply) => serve(endpoint, new ApiRequest(parts, request, reply)) });
    }
  }
  return app;
}

/** The query is left out, as a careless client may have put a secret in it. */
function describe(request: FastifyRequest): string {
  return `${addressOf(request)} ${request.method} ${request.url.replace(/\?.*/s, '')}`;
}

function admit({ authorized_ips, cors_origin }: ApiSettings, request: FastifyRequest, reply: FastifyReply): void {
  reply.headers({ 'Cache-Control': 'no-store', 'X-Content-Type-Options': 'nosniff' });
  if (authorized_ips.length > 0 && !authorized_ips.includes(addressOf(request))) throw new HttpError(403, 'Bad IP');
  const origin = cors_origin.find((allowed) => allowed === request.headers.origin);
  if (origin === undefined && !cors_origin.includes('*')) return;
  reply.headers({
    'Access-Control-Allow-Origin': origin ?? '*',
    'Access-Control-Allow-Methods': 'GET, POST',
    'Access-Control-Allow-Headers': 'Content-Type, X-Auth-Token, X-Requested-With',
    'Access-Control-Expose-Headers': 'X-Auth-Token',
    'Access-Control-Max-Age': '1400',
    ...(origin && { 'Access-Control-Allow-Credentials': 'true', Vary: 'Origin' }),
  });
}

/** As in Salt, a browser that opens any of the API's own paths gets the application. */
function wantsPage({ headers }: FastifyRequest): boolean {
  return /(^|,)\s*text\/html\s*(;|,|$)/i.test(headers.accept ?? '');
}

async function serve(endpoint: ApiEndpoint, request: ApiRequest): Promise<FastifyReply | undefined> {
  const { app } = request.parts.settings;
  if (app && endpoint.method !== 'POST' && !endpoint.key && wantsPage(request.raw)) return sendFile(request, app);
  if ('respond' in endpoint) return endpoint.respond(request);
  // The format is chosen first, so that no job runs whose result cannot be sent.
  const format = negotiate(request.raw.headers.accept);
  if (!format) throw new HttpError(406, 'Accept application/json or application/x-yaml.');
  return send(request.reply, format, await endpoint.answer(request));
}

/** The body goes as bytes, to which Fastify adds no charset: some clients compare the whole Content-Type. */
function send(reply: FastifyReply, format: Format, value: Value): FastifyReply {
  return reply.type(format.type).send(Buffer.from(format.write(value)));
}

function sendFailure(parts: ApiParts, error: unknown, request: FastifyRequest, reply: FastifyReply): FastifyReply {
  const [status, message] = explain(error, parts);
  if (status === 500) parts.log.error(`${describe(request)} failed`, error);
  else if (status === 401 || status === 429 || status === 503) parts.log.warn(`${describe(request)}: ${message}`);
  if (status === 401 || status === 403) parts.audit.refusal({}, 'http', `${describe(request)}: ${message}`);
  const format = negotiate(request.headers.accept) ?? JSON_FORMAT;
  return send(reply.status(status), format, dict({ status, return: message }));
}

function explain(error: unknown, { settings, signal }: ApiParts): [status: number, message: string] {
  if (isAbort(error, signal)) return [503, 'salt-api is stopping.'];
  if (error instanceof HttpError) return [error.status, error.message];
  if (error instanceof DeniedError) return [401, error.message];
  if (error instanceof ThrottledError) return [429, error.message];
  if (error instanceof OutageError) return [503, error.message];
  if (error instanceof SaltError) return [400, error.message];
  // Fastify's own errors carry a status.
  const status = Number(Object(error).statusCode);
  if (status === 413) return [status, `The body is over max_request_body_size (${settings.max_request_body_size}).`];
  return status < 500 ? [status, messageOf(error)] : [500, 'An unexpected error occurred'];
}
