import { createHmac, randomBytes } from 'node:crypto';
import { EventEmitter } from 'node:events';
import type { LiveConfig } from '../../../config/live.js';
import { ArgumentError, DeniedError } from '../../../core/errors.js';
import { onAbort } from '../../../core/lifecycle.js';
import type { Logger } from '../../../core/logger.js';
import type { Login, LoginSession } from '../../../protocol/operator/commands.js';
import type { TokenStore } from '../../../store/tables/tokens.js';
import { repr } from '../../../value/repr.js';
import { list, number, record, type TypeOf, text } from '../../../value/shape.js';
import { Dict, dict, type Value } from '../../../value/value.js';
import type { Caller } from '../../jobs/caller.js';
import { listOf } from '../../jobs/calls.js';
import type { EauthUser, Grants } from '../acl/grants.js';
import { Logins } from './logins.js';

const FORMAT_VERSION = 1;
const LONGEST_LIFE_SECONDS = 100 * 366 * 86_400;
/** How soon a stream notices that another master sharing the store has revoked its token. */
const RECHECK_MS = 5000;

const STORED_TOKEN = record({ eauth: text, name: text, groups: list(text), start: number, expires: number });

export interface VerifiedLogin extends LoginSession, EauthUser {}

export function callerOf({ eauth, name, groups }: EauthUser): Caller {
  return { user: name, via: 'external_auth', name, eauth, groups };
}

/** Turns a password into a token, and a token into its holder. A token carries no rights: the config gives those. */
export class LoginSessions {
  readonly #logins: Logins;
  readonly #revocations = new EventEmitter().setMaxListeners(0);

  constructor(
    private readonly config: LiveConfig,
    private readonly grants: () => Grants,
    private readonly tokens: TokenStore,
    log: Logger,
  ) {
    this.#logins = new Logins(config, grants, log);
  }

  /** Checks a password for one request, and makes no token. */
  check(login: Login): Promise<EauthUser> {
    return this.#logins.check(login);
  }

  async open(login: Login): Promise<VerifiedLogin> {
    const seconds = this.#lifeOf(login);
    const token = randomBytes(32).toString('hex');
    // A reload may change the secret while the password is being checked.
    const marks = dict({ version: FORMAT_VERSION, secret: this.#secretMark(login.eauth, token) });
    const { eauth, name, groups } = await this.#logins.check(login);
    const start = Date.now();
    const expires = start + Math.round(Math.min(seconds, LONGEST_LIFE_SECONDS) * 1000);
    const stored = { eauth, name, groups, start, expires };
    await this.tokens.add(token, STORED_TOKEN.write(stored).update(marks), expires);
    return this.#sessionOf(token, stored);
  }

  /** Throws a DeniedError for a token that is unknown, expired or revoked. */
  async resume(token: string): Promise<VerifiedLogin> {
    const stored = await this.tokens.get(token, Date.now());
    if (stored?.get('version') !== FORMAT_VERSION) throw invalidToken();
    const holder = STORED_TOKEN.read(stored, 'A stored token');
    // An earlier release's token has no mark.
    if (stored.has('secret') && stored.get('secret') !== this.#secretMark(holder.eauth, token)) throw invalidToken();
    return this.#sessionOf(token, holder);
  }

  async close({ token }: LoginSession): Promise<void> {
    await this.tokens.remove(token);
    this.#revocations.emit(token);
  }

  /** Calls `end` when the token expires or is revoked, unless the signal has aborted by then. */
  watch({ token, expires }: LoginSession, signal: AbortSignal, end: (reason: DeniedError) => void): void {
    let timer: NodeJS.Timeout | undefined;
    const ended = (): void => end(invalidToken());
    const recheck = (): void =>
      void this.resume(token).then(() => {
        if (!signal.aborted) timer = setTimeout(recheck, Math.min(RECHECK_MS, expires - Date.now()));
      }, ended);
    this.#revocations.once(token, ended);
    recheck();
    onAbort(signal, () => {
      clearTimeout(timer);
      this.#revocations.off(token, ended);
    });
  }

  /** Ties a token to the `sharedsecret` that gave it. The store lacks the token, so the mark is no help in guessing. */
  #secretMark(eauth: string, token: string): string | undefined {
    const secret = eauth === 'sharedsecret' ? this.config.opts.get('sharedsecret') : undefined;
    return secret === undefined ? undefined : createHmac('sha256', token).update(secret).digest('hex');
  }

  #lifeOf({ eauth, username, expiresIn }: Login): number {
    const override = this.config.opts.value('token_expire_user_override');
    const allowed = override instanceof Dict ? listOf(override.get(eauth) ?? null).includes(username) : override;
    if (expiresIn === undefined || !allowed) return this.config.opts.get('token_expire');
    if (!(expiresIn > 0)) throw new ArgumentError('token_expire must be a number of seconds above 0.');
    return expiresIn;
  }

  #sessionOf(token: string, stored: TypeOf<typeof STORED_TOKEN>): VerifiedLogin {
    const held = this.grants().of(stored);
    return { ...stored, token, perms: inSaltOrder(held.flatMap(({ entries }) => entries)) };
  }
}

/** Salt drops repeats, and puts plain patterns before mappings. */
function inSaltOrder(entries: readonly Value[]): Value[] {
  const keyed = new Map(entries.map((entry) => [typeof entry === 'string' ? `0${entry}` : `1${repr(entry)}`, entry]));
  return [...keyed].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, entry]) => entry);
}

function invalidToken(): DeniedError {
  return new DeniedError('Authentication failure of type "token" occurred: it is unknown, expired or revoked.');
}
