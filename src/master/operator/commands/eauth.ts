import { ArgumentError } from '../../../core/errors.js';
import type { EventBus } from '../../../protocol/events/bus.js';
import * as commands from '../../../protocol/operator/commands.js';
import { Dict } from '../../../value/value.js';
import type { Grants } from '../acl/grants.js';
import { eventView } from '../eauth/event-view.js';
import type { LoginSessions, VerifiedLogin } from '../eauth/sessions.js';
import { followEvents } from './events.js';
import { type Handler, replyTo, streamTo } from './handler.js';

const HOOK_TAG = 'salt/netapi/hook';

/** The commands of a guest, who has proved nothing. */
export function guestHandlers(sessions: LoginSessions, bus: EventBus, hookIsOpen: boolean): Handler<unknown>[] {
  return [
    replyTo(commands.OPEN_SESSION, (login, _: unknown) => sessions.open(login)),
    ...(hookIsOpen ? [hookHandler(bus)] : []),
  ];
}

/** The commands that the holder of a token has beside, or in place of, those of every caller. */
export function tokenHandlers(
  sessions: LoginSessions,
  grants: Grants,
  bus: EventBus,
  insecureEvents: boolean,
): Handler<VerifiedLogin>[] {
  return [
    replyTo(commands.GET_SESSION, (_, session: VerifiedLogin) => session),
    replyTo(commands.CLOSE_SESSION, (_, session: VerifiedLogin) => sessions.close(session)),
    hookHandler(bus),
    streamTo(commands.FOLLOW_EVENTS, async function* ({ tag }, session: VerifiedLogin, signal) {
      const maySee = eventView(session, grants.of(session), insecureEvents);
      const ended = new AbortController();
      const either = AbortSignal.any([signal, ended.signal]);
      sessions.watch(session, either, (reason) => ended.abort(reason));
      try {
        for await (const item of followEvents(bus, tag, either, maySee)) {
          if (either.aborted) break;
          yield item;
        }
        either.throwIfAborted();
      } finally {
        ended.abort();
      }
    }),
  ];
}

/** The master adds the start of the tag, so no caller can forge another kind of event. */
function hookHandler(bus: EventBus): Handler<unknown> {
  return replyTo(commands.FIRE_HOOK, ({ path = '', data = new Dict() }) => {
    const parts = path.split('/').filter(Boolean);
    if (parts.some((part) => part === '..' || /\p{Cc}/u.test(part))) {
      throw new ArgumentError("A webhook's path cannot hold '..' or control characters.");
    }
    bus.fire([HOOK_TAG, ...parts].join('/'), data);
  });
}
