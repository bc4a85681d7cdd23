import { open } from 'node:fs/promises';
import type { Socket } from 'node:net';
import type { Progress } from './pending-replies.js';

/** Fewer bytes than this may be the peer's heartbeats. */
const LEAST_READ = 128;
/** Fewer bytes than this leave quickly on any line, so the kernel's table is not read for them. */
const LEAST_WRITTEN = 4096;
/** Requests that ask within this time share one look. */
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
    const long = bytesWritten - this.#acknowledged >= LEAST_WRITTEN;
    const queued = writeQueueSize + (long ? await unacknowledgedBytes(socket).catch(() => 0) : 0);
    const acknowledged = bytesWritten - queued;
    const sending = (this.#backlog || queued > 0) && acknowledged > this.#acknowledged;
    this.#lookedAt = performance.now();
    if (sending || socket.bytesRead - this.#read >= LEAST_READ) this.#movedAt = this.#lookedAt;
    [this.#read, this.#acknowledged, this.#backlog] = [socket.bytesRead, acknowledged, queued > 0];
  }
}

/**
 * The kernel takes megabytes at once, and only its table of connections shows them leave. That table can have a million
 * lines, so it is read in pieces. systemd's `ProcSubset=pid` hides `/proc/net`, but not `/proc/self/net`.
 */
async function unacknowledgedBytes({ localPort = 0, remotePort = 0, remoteFamily }: Socket): Promise<number> {
  const [local, remote] = [localPort, remotePort].map((port) => port.toString(16).toUpperCase().padStart(4, '0'));
  const ours = new RegExp(`:${local} \\w+:${remote} 01 (\\w+):`);
  const table = await open(`/proc/self/net/${remoteFamily === 'IPv6' ? 'tcp6' : 'tcp'}`);
  try {
    for await (const line of table.readLines()) {
      const queue = ours.exec(line)?.[1];
      if (queue) return Number.parseInt(queue, 16);
    }
    return 0;
  } finally {
    await table.close();
  }
}
