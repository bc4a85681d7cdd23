import { readLogin, writeSession } from '../../../client/login.js';
import { ArgumentError } from '../../../core/errors.js';
import { textField } from '../../../protocol/operator/messages.js';
import type { TokenStore } from '../../../store/store.js';
import { Dict, type Value } from '../../../value/value.js';
import type { MasterCore } from '../../auth/core.js';
import { type Caller, refusal } from '../../jobs/caller.js';
import type { Acl } from '../acl/authorise.js';
import { eventView } from '../eauth/event-view.js';
import { type OpenSession, Sessions } from '../eauth/sessions.js';
import type { Answer } from './jobs.js';
import { followEvents } from './runners.js';

const LOGIN_BYTES = 8192;
const OPEN_HOOK_BYTES = 16 * 1024 * 1024;
const HOOK_TAG = 'salt/netapi/hook';

export function callerOf({ eauth, name, groups }: OpenSession): Caller {
  return { user: name, via: 'external_auth', name, eauth, groups };
}

/** What the operator socket offers to guests, who have proved nothing, and to the holders of tokens. */
export class EauthDesk {
  readonly sessions: Sessions;
  readonly #hookIsOpen: boolean;

  constructor(
    private readonly core: Pick<MasterCore, 'opts' | 'log' | 'bus'>,
    private readonly authoriser: Acl,
    tokens: TokenStore,
  ) {
    this.sessions = new Sessions(core.opts, authoriser.grants, tokens, core.log);
    this.#hookIsOpen = core.opts.get('rest_cherrypy').get('webhook_disable_auth') === true;
  }

  /** How much a guest may send. */
  get guestBytes(): number {
    return this.#hookIsOpen ? OPEN_HOOK_BYTES : LOGIN_BYTES;
  }

  async askAsGuest(command: string, body: Dict): Promise<Value> {
    if (command === 'session.open') return writeSession(await this.sessions.open(readLogin(body)));
    if (command === 'hook.fire' && this.#hookIsOpen) return this.#fireHook(body);
    throw refusal('the master was given no credentials');
  }

  /** Undefined for the commands that every kind of caller shares. */
  ask(session: OpenSession, command: string, body: Dict, signal: AbortSignal): Answer | undefined {
    if (command === 'session.close') return this.sessions.close(session).then(() => null);
    this.authoriser.admit(callerOf(session));
    if (command === 'session.get') return Promise.resolve(writeSession(session));
    if (command === 'hook.fire') return this.#fireHook(body);
    return command === 'events.follow' ? this.#follow(session, body, signal) : undefined;
  }

  /** The master adds the start of the tag, so no caller can forge another kind of event. */
  async #fireHook(body: Dict): Promise<Value> {
    const [path, data] = [textField(body, 'path'), body.get('data')];
    const parts = path?.split('/').filter(Boolean) ?? [];
    if (parts.some((part) => part === '..' || /\p{Cc}/u.test(part))) {
      throw new ArgumentError("A webhook's path cannot hold '..' or control characters.");
    }
    this.core.bus.fire([HOOK_TAG, ...parts].join('/'), data instanceof Dict ? data : new Dict());
    return null;
  }

  async *#follow(session: OpenSession, body: Dict, signal: AbortSignal): AsyncGenerator<Value> {
    const ended = new AbortController();
    const either = AbortSignal.any([signal, ended.signal]);
    this.sessions.watch(session, either, (reason) => ended.abort(reason));
    const view = eventView(this.authoriser.grants, session);
    try {
      for await (const item of followEvents(this.core, callerOf(session), body, either, view)) {
        if (either.aborted) break;
        yield item;
      }
      either.throwIfAborted();
    } finally {
      ended.abort();
    }
  }
}
