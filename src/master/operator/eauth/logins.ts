import { AuditLog } from '../../../client/audit.js';
import type { LiveConfig } from '../../../config/live.js';
import type { Opts } from '../../../config/opts.js';
import { ConfigError, DeniedError, OutageError, ThrottledError } from '../../../core/errors.js';
import type { Logger } from '../../../core/logger.js';
import type { Login } from '../../../protocol/operator/commands.js';
import { repr } from '../../../value/repr.js';
import { type Dict, dict } from '../../../value/value.js';
import { type EauthUser, eauthSections, type Grants } from '../acl/grants.js';
import { type Backend, sameText } from './backend.js';
import { foldedName, ldap } from './ldap.js';
import { pam } from './pam.js';
import { passwordFile } from './password-file.js';
import { Throttle } from './throttle.js';

const MAX_IN_PROGRESS = 256;
/** A name ends up in logs and job records, and may be given to `getent`. */
const USERNAME = /^[^\p{C}-][^\p{C}]{0,255}$/u;
const PASSWORD = /^[^\0]{1,1024}$/;
const ADDRESS = /^[\da-f.:/]{1,64}$/;

/** Checks passwords against the backends of `external_auth`. */
export class Logins {
  readonly #backends: () => ReadonlyMap<string, Backend>;
  // An account allows more than a source does, so that no one source can lock a user out.
  readonly #sources = new Throttle(10, 6000);
  readonly #accounts = new Throttle(30, 2000);
  readonly #audit: AuditLog;
  #inProgress = 0;

  constructor(
    config: LiveConfig,
    private readonly grants: () => Grants,
    private readonly log: Logger,
  ) {
    this.#backends = config.derived((opts) => openBackends(opts, log));
    this.#audit = new AuditLog(config.opts, log);
  }

  /** A wrong password, an unknown user and a user without rights get the same refusal. */
  async check(login: Login): Promise<EauthUser> {
    const { eauth, username, password } = login;
    const source = ADDRESS.exec(login.source ?? '')?.[0] ?? 'this machine';
    const backend = this.#backends().get(eauth);
    if (!backend) throw failure(`: external_auth does not offer ${repr(eauth.slice(0, 64))}`);
    if (!USERNAME.test(username) || !PASSWORD.test(password)) {
      throw failure(': the username or password is missing or malformed');
    }
    if (this.#inProgress >= MAX_IN_PROGRESS) throw new ThrottledError('Too many logins are in progress. Try again.');
    this.#inProgress++;
    try {
      // Every name is a guess at the same shared secret.
      const name = eauth === 'ldap' ? foldedName(username) : username;
      const account = eauth === 'sharedsecret' ? eauth : `${eauth}:${name}`;
      const member = await this.#sources.attempt(source, () =>
        this.#accounts.attempt(account, () => this.#ask(backend, login)),
      );
      if (!member) throw failure(` for user ${username} from ${source}`);
      this.log.info(`User ${username} logged in with ${eauth} from ${source}`);
      this.#audit.record('login', { user: username, via: 'external_auth', eauth }, dict({ source }));
      return member;
    } finally {
      this.#inProgress--;
    }
  }

  async #ask(backend: Backend, { eauth, username, password }: Login): Promise<EauthUser | undefined> {
    const groups = await backend(username, password).catch((error) => {
      this.log.error(`Cannot check the ${eauth} password of '${username}'`, error);
      throw new OutageError(`The master cannot check ${eauth} passwords. Its log says why.`);
    });
    if (!groups) return undefined;
    const member = { eauth, name: username, groups };
    const held = this.grants().of(member);
    if (held.some(({ rules }) => rules.length > 0)) return member;
    this.log.warn(`external_auth:${eauth} gives '${username}' no rights.`);
    return undefined;
  }
}

export function openBackends(opts: Opts, log: Logger): ReadonlyMap<string, Backend> {
  const backends = new Map<string, Backend>();
  for (const { eauth, settings } of eauthSections(opts)) {
    const backend = openBackend(eauth, settings, opts, log);
    if (backend) backends.set(eauth, backend);
    else log.warn(`Nobody can log in with '${eauth}': external_auth supports file, ldap, pam and sharedsecret.`);
  }
  return backends;
}

function openBackend(eauth: string, settings: Dict, opts: Opts, log: Logger): Backend | undefined {
  if (eauth === 'file') return passwordFile(settings);
  if (eauth === 'ldap') return ldap(opts, log);
  if (eauth === 'pam') return pam(opts);
  if (eauth !== 'sharedsecret') return undefined;
  const secret = opts.get('sharedsecret');
  if (secret === undefined) throw new ConfigError("external_auth:sharedsecret needs the option 'sharedsecret'.");
  return async (_, password) => (sameText(secret, password) ? [] : undefined);
}

/** The message starts with Salt's own words, which scripts look for. */
function failure(detail: string): DeniedError {
  return new DeniedError(`Authentication failure of type "eauth" occurred${detail}.`);
}
