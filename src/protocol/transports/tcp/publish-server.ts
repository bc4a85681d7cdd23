import type { Socket } from 'node:net';
import { Dict } from '../../../value/value.js';
import { pack } from '../../codec.js';
import {
  type Endpoint,
  MISSED_HEARTBEATS,
  type PublishHooks,
  type PublishServer,
  type ServerSettings,
} from '../../transport.js';
import { type Frame, frameOf, HEARTBEAT_FIELD, heartbeatFrame, readFrames } from './frames.js';
import { Listener } from './listener.js';

/** A subscriber sends only its proof of identity and heartbeats. */
const MAX_SUBSCRIBER_FRAME = 16 * 1024;
const LONGEST_HEARTBEAT_MS = 3_600_000;

export async function servePublishes(
  at: Endpoint,
  settings: ServerSettings,
  hooks: PublishHooks,
): Promise<PublishServer> {
  const server = new TcpPublishServer(settings, hooks);
  await server.listener.listen(at);
  return server;
}

class TcpPublishServer implements PublishServer {
  readonly targeted = true;
  readonly listener: Listener;
  readonly #subscribers = new Map<string, Set<Socket>>();

  constructor(
    private readonly settings: ServerSettings,
    private readonly hooks: PublishHooks,
  ) {
    this.listener = new Listener(settings, hooks, (socket) => this.#serve(socket));
  }

  get port(): number {
    return this.listener.port;
  }

  publish(envelope: Buffer, ids?: readonly string[]): string[] {
    const frame = pack(frameOf(new Dict(), envelope));
    const reached: string[] = [];
    for (const id of ids ? new Set(ids) : this.#subscribers.keys()) {
      let taken = false;
      for (const socket of this.#subscribers.get(id) ?? []) taken = this.#send(socket, frame) || taken;
      if (taken) reached.push(id);
    }
    return reached;
  }

  disconnect(id: string): void {
    for (const socket of this.#subscribers.get(id) ?? []) socket.destroy();
  }

  close(): Promise<void> {
    return this.listener.close();
  }

  #send(socket: Socket, frame: Buffer): boolean {
    if (socket.writableLength > this.settings.subscriberBytes) this.listener.drop(socket, 'stalled-subscriber');
    if (!socket.writable) return false;
    socket.write(frame);
    return true;
  }

  #serve(socket: Socket): void {
    let introduced = false;
    let watchdog: NodeJS.Timeout | undefined;
    socket.on('close', () => clearTimeout(watchdog));
    readFrames(socket, MAX_SUBSCRIBER_FRAME, async (frame) => {
      if (!introduced) {
        introduced = true;
        if (await this.#enrol(socket, frame)) watchdog = this.#startHeartbeats(socket, frame);
      } else if (watchdog && frame.head.has(HEARTBEAT_FIELD)) {
        watchdog.refresh();
        this.#send(socket, heartbeatFrame());
      }
    });
  }

  async #enrol(socket: Socket, { body }: Frame): Promise<boolean> {
    let id: string | undefined;
    try {
      id = await this.hooks.identify(body);
    } catch (error) {
      this.hooks.log.error('Could not identify a subscriber', error);
    }
    if (id === undefined) this.listener.drop(socket, 'not-signed-in');
    else if (!socket.destroyed) this.#add(id, socket);
    return !socket.destroyed;
  }

  #add(id: string, socket: Socket): void {
    this.listener.trust(socket);
    const sockets = this.#subscribers.get(id) ?? new Set();
    this.#subscribers.set(id, sockets.add(socket));
    socket.on('close', () => {
      sockets.delete(socket);
      if (sockets.size > 0) return;
      this.#subscribers.delete(id);
      this.hooks.onSubscriber?.(id, false);
    });
    if (sockets.size === 1) this.hooks.onSubscriber?.(id, true);
  }

  /** Only for a subscriber that asked: a stock minion would not understand them. */
  #startHeartbeats(socket: Socket, { head }: Frame): NodeJS.Timeout | undefined {
    const intervalMs = head.get(HEARTBEAT_FIELD);
    if (typeof intervalMs !== 'number' || intervalMs <= 0 || socket.destroyed) return undefined;
    this.#send(socket, heartbeatFrame());
    const patienceMs = Math.min(intervalMs, LONGEST_HEARTBEAT_MS) * MISSED_HEARTBEATS;
    return setTimeout(() => this.listener.drop(socket, 'heartbeat'), patienceMs);
  }
}
