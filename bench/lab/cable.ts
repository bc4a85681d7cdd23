import { once } from 'node:events';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { freePort } from '../../test/support/fleet.js';

/** Stands between one minion and the masters' ports on loopback, so that its link can be slowed or broken. */
export class Cable {
  readonly #servers: Server[] = [];
  readonly #sockets = new Set<Socket>();
  /** Each direction is busy until this time. All connections share it, as they do on a real link. */
  readonly #busyUntil = { up: 0, down: 0 };
  #bytesPerSecond: number | undefined;
  #down = false;

  constructor(private readonly roundTripMs = 0) {}

  /** Gives a port of its own that leads to `port`, at each of these addresses. */
  async forward(port: number, hosts: readonly string[]): Promise<number> {
    const own = await freePort();
    for (const host of hosts) {
      const server = createServer((near) => (this.#down ? near.destroy() : this.#join(near, connect(port, host))));
      this.#servers.push(server);
      await once(server.listen(own, host), 'listening');
    }
    return own;
  }

  /** Both ends see their connections close, and what was in flight is lost. */
  cut(): void {
    this.#down = true;
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Connections stay open and carry nothing ever again, so only heartbeats can tell. */
  silence(): void {
    this.#down = true;
    for (const socket of this.#sockets) socket.removeAllListeners('data').removeAllListeners('close').resume();
  }

  slow(bytesPerSecond: number): void {
    this.#bytesPerSecond = bytesPerSecond;
  }

  mend(): void {
    this.#down = false;
    this.#bytesPerSecond = undefined;
  }

  close(): void {
    this.cut();
    for (const server of this.#servers) server.close();
  }

  #join(near: Socket, far: Socket): void {
    for (const [from, to, direction] of [
      [near, far, 'up'],
      [far, near, 'down'],
    ] as const) {
      this.#sockets.add(from);
      from.setNoDelay().on('error', () => {});
      from.on('data', (chunk) => {
        this.#later(() => to.write(chunk));
        if (!this.#bytesPerSecond) return;
        const start = Math.max(this.#busyUntil[direction], performance.now());
        this.#busyUntil[direction] = start + (chunk.length / this.#bytesPerSecond) * 1000;
        from.pause();
        setTimeout(() => from.resume(), this.#busyUntil[direction] - performance.now());
      });
      from.on('close', () => {
        this.#sockets.delete(from);
        this.#later(() => to.destroy());
      });
    }
  }

  #later(act: () => unknown): void {
    if (this.roundTripMs > 0) setTimeout(act, this.roundTripMs / 2);
    else act();
  }
}
