import { readFile } from 'node:fs/promises';
import type { Socket } from 'node:net';
import type { Progress } from './pending-replies.js';

/** Fewer bytes than this may be the peer's heartbeats. */
const LEAST_READ = 128;
/** Requests that ask within this time share one look, as the kernel's table is long on a busy machine. */
const SHARED_LOOK_MS = 50;

/** Node has no public count of what the kernel has taken of one long write. Its own `setTimeout` reads this too. */
interface SocketInternals {
  readonly _handle?: { readonly bytesWritten: number; readonly writeQueueSize: number } | null;
}

/** Sees a long message move over a socket, in either direction. Short ones that come and go do not count. */
export class SocketProgress implements Progress {
  #read = 0;
  #acknowledged = 0;
  #backlog = false;
  #movedAt = 0;
  #lookedAt = Number.NEGATIVE_INFINITY;
  #look: Promise<void> | undefined;

  constructor(private readonly socket: Socket) {}

  messageEnded(): void {
    this.#read = this.socket.bytesRead;
  }

  async movedAt(): Promise<number> {
    if (performance.now() - this.#lookedAt > SHARED_LOOK_MS) {
      this.#lookedAt = Number.POSITIVE_INFINITY;
      this.#look = this.#measure();
    }
    await this.#look;
    return this.#movedAt;
  }

  async #measure(): Promise<void> {
    const { socket } = this;
    const { bytesWritten = 0, writeQueueSize = 0 } = (socket as SocketInternals)._handle ?? {};
    const queued = writeQueueSize + (await unacknowledgedBytes(socket));
    const acknowledged = bytesWritten - queued;
    const sending = (this.#backlog || queued > 0) && acknowledged > this.#acknowledged;
    this.#lookedAt = performance.now();
    if (sending || socket.bytesRead - this.#read >= LEAST_READ) this.#movedAt = this.#lookedAt;
    [this.#read, this.#acknowledged, this.#backlog] = [socket.bytesRead, acknowledged, queued > 0];
  }
}

/** The kernel takes megabytes at once, and only its table of connections shows them leave. Without one this is zero. */
async function unacknowledgedBytes({ localPort = 0, remotePort = 0, remoteFamily }: Socket): Promise<number> {
  const table = await readFile(`/proc/net/${remoteFamily === 'IPv6' ? 'tcp6' : 'tcp'}`, 'latin1').catch(() => '');
  const [local, remote] = [localPort, remotePort].map((port) => port.toString(16).toUpperCase().padStart(4, '0'));
  const queue = new RegExp(`:${local} \\w+:${remote} 01 (\\w+):`).exec(table)?.[1];
  return Number.parseInt(queue ?? '0', 16);
}
