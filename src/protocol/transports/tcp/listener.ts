import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { CodecError } from '../../codec.js';
import {
  type DropCause,
  type Endpoint,
  listenFailure,
  type Server,
  type ServerHooks,
  type ServerSettings,
} from '../../transport.js';

/** A listening port and its connections. Until one is trusted, it counts towards a limit and has a deadline. */
export class TcpListener implements Server {
  readonly #sockets = new Set<Socket>();
  /** The oldest connection comes first, and each has its deadline. */
  readonly #unauthenticated = new Map<Socket, NodeJS.Timeout>();
  readonly #server: ReturnType<typeof createServer>;

  constructor(
    private readonly settings: ServerSettings,
    private readonly hooks: ServerHooks,
    onConnection: (socket: Socket) => void,
  ) {
    const { keepaliveMs } = settings;
    const options = { noDelay: true, keepAlive: keepaliveMs > 0, keepAliveInitialDelay: keepaliveMs };
    this.#server = createServer(options, (socket) => {
      this.#admit(socket);
      onConnection(socket);
    });
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  async listen(at: Endpoint): Promise<void> {
    try {
      await once(this.#server.listen({ ...at, backlog: this.settings.backlog }), 'listening');
    } catch (error) {
      throw listenFailure(at, error);
    }
    this.#server.on('error', (error) => this.hooks.log.error(`Cannot accept a connection on port ${at.port}`, error));
  }

  isUnauthenticated(socket: Socket): boolean {
    return this.#unauthenticated.has(socket);
  }

  /** Restarts the deadline of an unauthenticated connection. */
  extend(socket: Socket): void {
    this.#unauthenticated.get(socket)?.refresh();
  }

  trust(socket: Socket): void {
    clearTimeout(this.#unauthenticated.get(socket));
    this.#unauthenticated.delete(socket);
  }

  drop(socket: Socket, cause: DropCause): void {
    if (socket.destroyed) return;
    this.hooks.log.debug(`Closed the connection from ${socket.remoteAddress}: ${cause}`);
    this.trust(socket);
    socket.destroy();
    this.hooks.onDrop?.(cause);
  }

  async close(): Promise<void> {
    const closed = new Promise((resolve) => this.#server.close(resolve));
    for (const socket of this.#sockets) socket.destroy();
    await closed;
  }

  #admit(socket: Socket): void {
    // The oldest is closed, so that idle connections cannot lock real minions out.
    for (const oldest of this.#unauthenticated.keys()) {
      if (this.#unauthenticated.size < this.settings.maxUnauthenticated) break;
      this.drop(oldest, 'too-many-strangers');
      this.trust(oldest);
    }
    this.#sockets.add(socket);
    this.#unauthenticated.set(
      socket,
      setTimeout(() => this.drop(socket, 'not-signed-in'), this.settings.handshakeMs),
    );
    socket.on('error', (error) => {
      if (!(error instanceof CodecError)) return;
      this.hooks.log.debug(`Closed a connection: ${error.message}`);
      this.hooks.onDrop?.('malformed');
    });
    socket.on('close', () => {
      this.#sockets.delete(socket);
      this.trust(socket);
    });
  }
}
