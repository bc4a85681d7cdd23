import { once } from 'node:events';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { freePort } from '../../test/support/fleet.js';

/** Stands between one minion and the master's ports on loopback, so that its link can be broken. */
export class Cable {
  readonly #servers: Server[] = [];
  readonly #sockets = new Set<Socket>();
  #down = false;

  /** Gives a port of its own that leads to `port`. */
  async forward(port: number) {
    const own = await freePort();
    const server = createServer((near) => (this.#down ? near.destroy() : this.#join(near, connect(port, '127.0.0.1'))));
    this.#servers.push(server);
    await once(server.listen(own, '127.0.0.1'), 'listening');
    return own;
  }

  /** Both ends see their connections close, and what was in flight is lost. */
  cut() {
    this.#down = true;
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Connections stay open and carry nothing ever again, so only heartbeats can tell. */
  silence() {
    this.#down = true;
    for (const socket of this.#sockets) socket.removeAllListeners('data').removeAllListeners('close').resume();
  }

  mend() {
    this.#down = false;
  }

  close() {
    this.cut();
    for (const server of this.#servers) server.close();
  }

  #join(near: Socket, far: Socket) {
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      this.#sockets.add(from);
      from.setNoDelay().on('error', () => {});
      from.on('data', (chunk) => to.write(chunk));
      from.on('close', () => {
        this.#sockets.delete(from);
        to.destroy();
      });
    }
  }
}
