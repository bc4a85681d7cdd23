import type { LiveConfig } from '../../../config/live.js';
import { ArgumentError } from '../../../core/errors.js';
import type { EventBus } from '../../../protocol/events/bus.js';
import * as commands from '../../../protocol/operator/commands.js';
import { Dict } from '../../../value/value.js';
import type { Acl } from '../acl/authorise.js';
import { eventView, jobsOf } from '../eauth/event-view.js';
import { callerOf, type LoginSessions, type VerifiedLogin } from '../eauth/sessions.js';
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
  acl: Acl,
  bus: EventBus,
  config: LiveConfig,
): Handler<VerifiedLogin>[] {
  return [
    replyTo(commands.GET_SESSION, (_, session: VerifiedLogin) => session),
    replyTo(commands.CLOSE_SESSION, (_, session: VerifiedLogin) => sessions.close(session)),
    hookHandler(bus),
    streamTo(commands.FOLLOW_EVENTS, async function* ({ tag }, session: VerifiedLogin, signal) {
      const ownJobs = jobsOf(session.name);
      const view = (): ReturnType<typeof eventView> =>
        eventView(session, acl.rights.grants.of(session), config.opts.get('events_insecure_auth'), ownJobs);
      let maySee = view();
      const ended = new AbortController();
      const release = config.onChange(() => {
        maySee = view();
        try {
          acl.admit(callerOf(session));
        } catch (error) {
          ended.abort(error);
        }
      });
      const either = AbortSignal.any([signal, ended.signal]);
      sessions.watch(session, either, (reason) => ended.abort(reason));
      try {
        for await (const item of followEvents(bus, tag, either, (event) => maySee(event))) {
          if (either.aborted) break;
          yield item;
        }
        either.throwIfAborted();
      } finally {
        release();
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
