import { BoundedQueue } from '../../../core/bounded-queue.js';
import { ArgumentError, SaltError } from '../../../core/errors.js';
import { onAbort } from '../../../core/lifecycle.js';
import { pack } from '../../../protocol/codec.js';
import type { BusEvent, EventBus } from '../../../protocol/events/bus.js';
import { FIRE_EVENT, FOLLOW_EVENTS } from '../../../protocol/operator/commands.js';
import { fnmatch } from '../../../value/glob.js';
import { Dict } from '../../../value/value.js';
import { mappingWithoutPrivateKeys } from '../../runners/secrets.js';
import { forAdministrator, type Handler, replyTo, streamTo } from './handler.js';

/** A follower is dropped once more events or bytes than this wait for it. */
const FOLLOWER_BACKLOG = 50_000;
const FOLLOWER_BYTES = 256 * 1024 * 1024;
/** Events are weighed only for a follower that is this far behind, as that takes time. */
const UNWEIGHED_EVENTS = 32;

export function eventHandlers(bus: EventBus): Handler[] {
  const follow = streamTo(FOLLOW_EVENTS, ({ tag }, _, signal) => followEvents(bus, tag, signal));
  const fire = replyTo(FIRE_EVENT, ({ tag, data = new Dict() }, { cause }) => {
    if (!tag || /\p{Cc}/u.test(tag)) throw new ArgumentError('An event needs a tag, without control characters.');
    // An orchestration announces its steps' results under Salt's own tags.
    bus.fire(tag, tag.startsWith('salt/') ? mappingWithoutPrivateKeys(data) : data, cause);
  });
  return [...forAdministrator('follow events', follow), ...forAdministrator('fire events', fire)];
}

export async function* followEvents(
  bus: EventBus,
  pattern: string,
  signal: AbortSignal,
  maySee: (event: BusEvent) => boolean = () => true,
): AsyncGenerator<[tag: string, data: Dict] | undefined> {
  const events = new BoundedQueue<[event: BusEvent, bytes: number]>(FOLLOWER_BACKLOG);
  let waitingBytes = 0;
  const unsubscribe = bus.subscribe((event) => {
    if (!maySee(event) || !fnmatch(event.tag, pattern)) return;
    const bytes = events.size < UNWEIGHED_EVENTS ? 0 : pack(event.data).length;
    waitingBytes += bytes;
    if (waitingBytes <= FOLLOWER_BYTES && events.offer([event, bytes])) return;
    unsubscribe();
    events.close(new SaltError('Too many events were waiting to be read, so some were lost.'));
  });
  const release = onAbort(signal, () => events.close());
  try {
    yield undefined;
    for await (const [{ tag, data }, bytes] of events) {
      waitingBytes -= bytes;
      yield [tag, data];
    }
  } finally {
    unsubscribe();
    release();
  }
}
