import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer, type Server, type Socket } from 'node:net';
import { join } from 'node:path';
import { type Dialled, dial } from '../../client-socket.js';
import type { Endpoint, LinkSettings } from '../../transport.js';

/** This is in memory, so a full or read-only disk does not matter. libzmq cannot reach Node 20's abstract sockets. */
const FOLDER_PREFIX = '/dev/shm/saltpan-';
/** This byte of a ZMTP greeting names the version, and this value of it is ZMTP 2.0. */
const [VERSION_AT, ZMTP_2] = [10, 1];

export interface Tunnel extends Dialled {
  /** libzmq connects to this address. */
  readonly url: string;
  /** ZMTP 2.0 has no handshake beyond its greeting. */
  readonly heartbeats: boolean;
}

/**
 * libzmq shows nothing of a message until all of it has arrived, so a slow line looks like a dead one. A tunnel carries
 * one of its connections over a socket of ours, whose bytes can be counted.
 *
 * Salt 3008 hangs up when a heartbeat has waited 30 s behind a long request or reply. Without `heartbeats`, each end is
 * told that the other speaks ZMTP 2.0, which has none.
 *
 * Returns undefined on a machine where the tunnel's local end cannot be made.
 */
export async function openTunnel(
  to: Endpoint,
  settings: LinkSettings,
  heartbeats: boolean,
  signal: AbortSignal,
): Promise<Tunnel | undefined> {
  const { socket, closed } = await dial(to, settings, signal);
  const server = createServer((near) => {
    server.close();
    near.on('error', () => {}).on('close', () => socket.destroy());
    void closed.then(() => near.destroySoon());
    if (!heartbeats) for (const from of [near, socket]) lowerVersion(from);
    near.pipe(socket).pipe(near);
  });
  const path = await listenPrivately(server).catch(() => void socket.destroy());
  void closed.then(() => server.close());
  return path === undefined ? undefined : { socket, closed, heartbeats, url: `ipc://${path}` };
}

/** Returns the path of the socket, whose folder is removed as soon as the server stops listening. */
async function listenPrivately(server: Server): Promise<string> {
  const folder = await mkdtemp(FOLDER_PREFIX);
  const remove = (): void => void rm(folder, { recursive: true, force: true }).catch(() => {});
  server.once('connection', remove).once('close', remove).on('error', remove);
  await once(server.listen(join(folder, 'link')), 'listening');
  return join(folder, 'link');
}

function lowerVersion(from: Socket): void {
  let at = VERSION_AT;
  from.on('data', function lower(chunk: Buffer): void {
    if (at < chunk.length) {
      chunk[at] = ZMTP_2;
      from.off('data', lower);
    }
    at -= chunk.length;
  });
}
