import type { Socket } from 'node:net';
import {
  type Capabilities,
  type Endpoint,
  MISSED_HEARTBEATS,
  type PublishHooks,
  type PublishServer,
  type ServerSettings,
} from '../../transport.js';
import { heartbeatFrame, packFrame, readFrames, type TcpFrame } from './frames.js';
import { TcpListener } from './listener.js';

/** A subscriber sends only its proof of identity and heartbeats. */
const SUBSCRIBER_LIMITS = { maxBytes: 16 * 1024, maxItems: 128 };
const LONGEST_HEARTBEAT_MS = 3_600_000;

export function capabilities(): Capabilities {
  return { namesSubscribers: true, confirmsDelivery: true, filtersByMinion: true };
}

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
  readonly listener: TcpListener;
  readonly #subscribers = new Map<string, Set<Socket>>();

  constructor(
    private readonly settings: ServerSettings,
    private readonly hooks: PublishHooks,
  ) {
    this.listener = new TcpListener(settings, hooks, (socket) => this.#serve(socket));
  }

  get port(): number {
    return this.listener.port;
  }

  publish(envelope: Buffer, ids?: readonly string[]): string[] {
    const frame = packFrame({}, envelope);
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
    let greeted = false;
    let watchdog: NodeJS.Timeout | undefined;
    socket.on('close', () => clearTimeout(watchdog));
    readFrames(socket, SUBSCRIBER_LIMITS, async (frame) => {
      if (!greeted) {
        greeted = true;
        if (await this.#identify(socket, frame)) watchdog = this.#startHeartbeats(socket, frame);
      } else if (watchdog && 'saltpan_heartbeat' in frame.head) {
        watchdog.refresh();
        this.#send(socket, heartbeatFrame());
      }
    });
  }

  async #identify(socket: Socket, { body }: TcpFrame): Promise<boolean> {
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

  /** Heartbeats go only to a subscriber that asked, as a stock minion would not understand them. */
  #startHeartbeats(socket: Socket, { head }: TcpFrame): NodeJS.Timeout | undefined {
    const intervalMs = head.saltpan_heartbeat;
    if (typeof intervalMs !== 'number' || intervalMs <= 0 || socket.destroyed) return undefined;
    this.#send(socket, heartbeatFrame());
    const timeoutMs = Math.min(intervalMs, LONGEST_HEARTBEAT_MS) * MISSED_HEARTBEATS;
    return setTimeout(() => this.listener.drop(socket, 'heartbeat'), timeoutMs);
  }
}
