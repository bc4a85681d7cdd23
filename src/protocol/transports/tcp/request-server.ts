import type { Socket } from 'node:net';
import type { Value } from '../../../value/value.js';
import type { Endpoint, RequestHooks, Server, ServerSettings } from '../../transport.js';
import { type FrameHead, packFrame, readFrames } from './frames.js';
import { TcpListener } from './listener.js';

/** A connection is not read while it has this many requests unanswered, or has not taken its replies. */
const MAX_UNANSWERED = 64;

export async function serveRequests(at: Endpoint, settings: ServerSettings, hooks: RequestHooks): Promise<Server> {
  // A stock minion's first message on a new connection may be a large return, so unauthenticated ones share a budget.
  const partial = new PartialMessages(settings.maxMessageBytes * 2);
  const limits = { ...settings.envelopeLimits, maxBytes: settings.maxMessageBytes };
  const listener: TcpListener = new TcpListener(settings, hooks, (socket) => {
    const stream = readFrames(socket, limits, ({ head, body, size }) => {
      unanswered++;
      regulate();
      const reply = (value: Value): void => answer(head.mid, value);
      hooks.onRequest({ envelope: body, size, address: socket.remoteAddress, socket, reply, trust });
    });
    let unanswered = 0;
    const trust = (): void => listener.trust(socket);
    const regulate = (): void => {
      if (unanswered >= MAX_UNANSWERED || socket.writableNeedDrain) socket.pause();
      else socket.resume();
    };
    const answer = (mid: FrameHead['mid'], value: Value): void => {
      unanswered--;
      if (!socket.writable) return;
      socket.write(packFrame({ mid }, value));
      listener.extend(socket);
      regulate();
    };
    socket.on('drain', regulate);
    socket.on('close', () => partial.note(socket, 0));
    socket.on('data', () => {
      listener.extend(socket);
      partial.note(socket, listener.isUnauthenticated(socket) ? stream.buffered : 0);
      const largest = partial.takeExcess();
      if (largest) listener.drop(largest, 'too-many-strangers');
    });
  });
  await listener.listen(at);
  return listener;
}

/** How many bytes of unfinished messages each unauthenticated connection has made us hold. */
class PartialMessages {
  readonly #held = new Map<Socket, number>();
  #total = 0;

  constructor(private readonly budget: number) {}

  note(socket: Socket, bytes: number): void {
    this.#total += bytes - (this.#held.get(socket) ?? 0);
    if (bytes > 0) this.#held.set(socket, bytes);
    else this.#held.delete(socket);
  }

  /** When the budget is exceeded, this forgets and returns the connection that holds most. */
  takeExcess(): Socket | undefined {
    if (this.#total <= this.budget) return undefined;
    const [socket] = [...this.#held].reduce((most, entry) => (entry[1] > most[1] ? entry : most));
    this.note(socket, 0);
    return socket;
  }
}
