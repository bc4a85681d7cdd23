import type { FastifyReply, FastifyRequest } from 'fastify';
import ipaddr from 'ipaddr.js';
import type { AuditLog } from '../client/audit.js';
import { type LoggedIn, resumeSession, whileLoggedIn } from '../client/login.js';
import type { Opts } from '../config/opts.js';
import { ArgumentError, DeniedError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import type { TimeLimit } from '../core/time-limit.js';
import type { Login } from '../protocol/operator/commands.js';
import { str } from '../value/repr.js';
import { Dict, type Value } from '../value/value.js';
import type { CommandScope } from './command.js';
import { type RequestBody, readBody } from './media.js';
import type { ApiSettings } from './settings.js';

const COOKIE = 'session_id';

export interface ApiParts {
  readonly opts: Opts;
  readonly log: Logger;
  readonly audit: AuditLog;
  readonly settings: ApiSettings;
  readonly parsing: TimeLimit;
  /** Aborts when salt-api stops. */
  readonly signal: AbortSignal;
}

/** Returns the peer's own address, which no header can change. */
export function addressOf(request: FastifyRequest): string {
  const address = request.socket.remoteAddress?.replace(/%.*/, '') ?? '';
  return ipaddr.isValid(address) ? ipaddr.process(address).toString() : address;
}

/** One host commonly has a whole /64, so failed logins are counted for all of it. */
function networkOf(address: string): string {
  return ipaddr.IPv6.isValid(address) ? `${ipaddr.IPv6.networkAddressFromCIDR(`${address}/64`)}/64` : address;
}

/** One HTTP request: what it holds, and who sent it. */
export class ApiRequest {
  constructor(
    readonly parts: ApiParts,
    readonly raw: FastifyRequest,
    readonly reply: FastifyReply,
  ) {}

  /** What follows the endpoint's own path, decoded. */
  get tail(): string {
    return (this.raw.params as { '*'?: string })['*']?.replace(/\/+$/, '') ?? '';
  }

  body(): RequestBody {
    const { body, headers } = this.raw;
    return readBody(body instanceof Uint8Array ? body : undefined, headers['content-type'], this.parts.parsing);
  }

  /** Returns the body as Salt's "lowstate": one mapping, or a list of them. */
  commands(): Dict[] {
    const { data } = this.body();
    const commands: Value[] = Array.isArray(data) ? data : [data];
    if (commands.every((command) => command instanceof Dict)) return commands;
    throw new ArgumentError('Lowstates must be a list of mappings.');
  }

  /** Returns the holder of the request's X-Auth-Token or session cookie, as the master confirms it. */
  async user(): Promise<LoggedIn> {
    const header = this.raw.headers['x-auth-token'];
    const token = (typeof header === 'string' && header) || this.#cookie();
    if (!token) throw new DeniedError('No authentication credentials given. Log in, and send X-Auth-Token.');
    return resumeSession(this.parts.opts, token);
  }

  /** Does the work as the user whose token or password is among a command's own fields. */
  async asUserIn<T>(fields: Dict, work: (user: LoggedIn) => Promise<T>): Promise<T> {
    const { opts } = this.parts;
    if (fields.has('token')) return work(await resumeSession(opts, str(fields.get('token') ?? '')));
    return whileLoggedIn(opts, this.loginIn(fields), work);
  }

  loginIn(fields: Dict | undefined): Login {
    const field = (name: string): string => {
      const value = fields?.get(name);
      // YAML reads a password of digits as a number.
      if (typeof value === 'number' || (typeof value === 'string' && value !== '')) return String(value);
      throw new DeniedError(`No authentication credentials given: '${name}' is missing, or is not text.`);
    };
    const [eauth, username, password] = [field('eauth'), field('username'), field('password')];
    const [address, acl] = [addressOf(this.raw), this.parts.settings.api_acl];
    if (acl && !(acl.get(username) ?? acl.get('*'))?.some((allowed) => allowed === '*' || allowed === address)) {
      throw new DeniedError('api_acl does not let this user log in from this address.');
    }
    const life = fields?.get('token_expire') ?? null;
    const expiresIn = life === null ? undefined : Number(str(life));
    return { eauth, username, password, expiresIn, source: networkOf(address) };
  }

  scope(user: LoggedIn): CommandScope {
    const { opts, log, signal } = this.parts;
    return { opts, log, signal, user };
  }

  setCookie(token: string, seconds: number): void {
    const { root_prefix, disable_ssl } = this.parts.settings;
    const reach = `Path=${root_prefix || '/'}; Max-Age=${Math.ceil(seconds)}; HttpOnly; SameSite=Strict`;
    this.reply.header('Set-Cookie', `${COOKIE}=${token}; ${reach}${disable_ssl ? '' : '; Secure'}`);
  }

  /** A browser also sends the cookie for pages on this site's other hosts and ports, which must not act with it. */
  #cookie(): string | undefined {
    const { cookie, origin, host, 'sec-fetch-site': site } = this.raw.headers;
    const ownPage = site
      ? site === 'same-origin' || site === 'none'
      : origin === undefined || origin.replace(/^https?:\/\//, '') === host;
    if (!ownPage && !this.parts.settings.cors_origin.some((allowed) => allowed === origin)) return undefined;
    const pair = cookie?.split(/;\s*/).find((item) => item.startsWith(`${COOKIE}=`));
    return pair?.slice(COOKIE.length + 1);
  }
}
