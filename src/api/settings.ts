import { isAbsolute } from 'node:path';
import type { Opts } from '../config/opts.js';
import { ArgumentError, ConfigError, messageOf } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import { bind } from '../plugin/bind.js';
import { type Args, mustBe, Param, p } from '../plugin/params.js';
import { Dict, type Value } from '../value/value.js';

const NO_THREADS = 'salt-api has no pool of threads.';
const ONE_LOG = 'Requests and errors go to api_logfile.';

/** Text such as 'False' is true to Python, which would turn a protection off. */
function strictFlag(doc: string): Param<boolean> {
  return new Param(doc, 'boolean', (value) => {
    if (typeof value !== 'boolean') throw mustBe('True or False', value);
    return value;
  });
}

function urlPath(doc: string): Param<string> {
  return new Param(doc, 'text', (value) => {
    if (typeof value !== 'string' || !/^[\w./~-]*$/.test(value)) throw new ArgumentError('must be a plain URL path');
    return value.replace(/\/*([^/]+)\/*|\/+/g, (_, part) => (part ? `/${part}` : ''));
  });
}

function absolutePath(doc: string): Param<string> {
  return new Param(doc, 'text', (value) => {
    if (typeof value !== 'string' || !isAbsolute(value)) throw mustBe('an absolute path', value);
    return value;
  });
}

function addressesByUser(value: Value): ReadonlyMap<Value, readonly string[]> {
  const users = value instanceof Dict && value.size === 1 ? value.get('users') : undefined;
  if (!(users instanceof Dict)) throw new ArgumentError("must have one key, 'users', with each user's addresses");
  return new Map(Array.from(users, ([user, addresses]) => [user, p.strings('').coerce(addresses)]));
}

const SETTINGS = {
  port: p.int('The port to listen on'),
  host: p.str('The address to listen on').default('0.0.0.0'),
  ssl_crt: p.str('The certificate').optional(),
  ssl_key: p.str('Its private key').optional(),
  ssl_chain: p.str('Intermediate certificates').optional(),
  disable_ssl: strictFlag('Serve plain HTTP').default(false),
  root_prefix: urlPath('What every path starts with').default('/'),
  webhook_url: urlPath('The path of the webhook').default('/hook'),
  webhook_disable_auth: strictFlag('Let anyone call the webhook').default(false),
  enable_sessions: strictFlag('Offer /login, /logout, /minions and /jobs').default(true),
  cors_origin: p.strings('The origins whose pages may call the API').default([]),
  authorized_ips: p.strings('The only addresses that are served').default([]),
  api_acl: new Param('The addresses from which each user may log in', 'mapping', addressesByUser).optional(),
  max_request_body_size: p.int('In bytes').default(1_048_576),
  queue_size: p.int('Connections that may wait to be accepted').default(511),
  socket_queue_size: p.ignored('Set queue_size.'),
  thread_pool: p.ignored(NO_THREADS),
  expire_responses: p.ignored('Only rest_timeout ends a slow response.'),
  debug: p.ignored('Stacks go to the log, and never into a response.'),
  log_access_file: p.ignored(ONE_LOG),
  log_error_file: p.ignored(ONE_LOG),
  collect_stats: p.ignored('/stats is always empty.'),
  stats_disable_auth: strictFlag('Let anyone call /stats').default(false),
  app: absolutePath('The page of a web application').optional(),
  app_path: urlPath('The path of that page').default('/app'),
  static: absolutePath('A folder of files that anyone may read').optional(),
  static_path: urlPath('The path of those files').default('/static'),
  favicon: absolutePath('The file for /favicon.ico').optional(),
};

export type ApiSettings = Args<typeof SETTINGS>;

/** Reads the `rest_cherrypy` section. An unknown key is a fault, as it may be a misspelt protection. */
export function apiSettings(opts: Opts, log: Logger): ApiSettings {
  const given = opts.get('rest_cherrypy');
  if (!given.has('port')) throw new ConfigError("salt-api needs 'rest_cherrypy', with a 'port', in the master config.");
  const worded = (message: string): string =>
    `rest_cherrypy: ${message.replace('The argument', 'the key').replace('got an unexpected keyword argument', 'there is no key')}`;
  try {
    const settings = bind(SETTINGS, { args: [], kwargs: given }, { warn: (message) => log.warn(worded(message)) });
    if (settings.port < 1 || settings.port > 65535) throw new ArgumentError("'port' must be from 1 to 65535.");
    if (settings.max_request_body_size < 1) throw new ArgumentError("'max_request_body_size' must be 1 or more.");
    if (settings.webhook_url === '') throw new ArgumentError("'webhook_url' must not be empty.");
    return settings;
  } catch (error) {
    throw new ConfigError(worded(messageOf(error)), { cause: error });
  }
}
