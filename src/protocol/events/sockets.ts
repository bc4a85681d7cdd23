import { once } from 'node:events';
import { chmod, mkdir, rm } from 'node:fs/promises';
import { createServer, type Server, type Socket } from 'node:net';
import { dirname } from 'node:path';
import { ConfigError, messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import { LossWatch } from '../../core/loss-watch.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { pack } from '../codec.js';
import { type EventBus, eventStamp } from './bus.js';
import { decodeEvent, eventSocketPaths, eventStream, LENGTH_PREFIX_BYTES, QUESTION_TAG } from './framing.js';
import { type ReaderSettings, Readers } from './readers.js';

export interface EventSocketSettings extends ReaderSettings {
  readonly sockDir: string;
  /** Only a minion's sockets have an ID. */
  readonly minionId?: string;
  readonly answer?: (question: string, body: Dict) => Promise<Value>;
}

const MOST_CONNECTIONS = 256;
const QUIET_MS = 10_000;
const LARGEST_INCOMING_BYTES = 16 * 1024 * 1024;
/** This is the kernel's limit. Node would silently bind a shorter path instead. */
const LONGEST_SOCKET_PATH = 107;

/** Opens the bus to programs of the daemon's own user, on the two sockets where Salt's listeners look for it. */
export async function serveEventSockets(bus: EventBus, settings: EventSocketSettings): Promise<() => Promise<void>> {
  const paths = eventSocketPaths(settings.sockDir, settings.minionId);
  const closePull = await listen(paths.pull, settings.log, (socket) => readEvents(socket, bus, settings));
  try {
    const closePub = await serveEventReaders(paths.pub, bus, settings);
    return async () => void (await Promise.all([closePull(), closePub()]));
  } catch (error) {
    await closePull();
    throw error;
  }
}

/** Opens one more socket for listeners. With `viewOf`, any user may connect to it. That is read at each use. */
export function serveEventReaders(path: string, bus: EventBus, settings: ReaderSettings): Promise<() => Promise<void>> {
  const readers = new Readers(bus, settings);
  return listen(
    path,
    settings.log,
    (socket) => readers.add(socket),
    () => (settings.viewOf ? 0o666 : 0o600),
  );
}

/** Salt 3008 writes each message's length before it, and earlier releases do not. A message starts with a map. */
function readEvents(socket: Socket, bus: EventBus, { log, answer }: EventSocketSettings): void {
  const stream = eventStream(LARGEST_INCOMING_BYTES);
  let unprefix: ((chunk: Buffer) => Buffer[]) | undefined;
  socket.on('data', (chunk: Buffer) => {
    unprefix ??= (chunk[0] ?? 0) < 0x80 ? lengthPrefixRemover() : (whole) => [whole];
    try {
      for (const message of unprefix(chunk).flatMap((part) => stream.push(part))) {
        const { tag, data } = decodeEvent(message);
        if (answer && tag === QUESTION_TAG) void reply(socket, data, answer);
        else bus.forward({ tag, data: data.has('_stamp') ? data : data.set('_stamp', eventStamp()) });
      }
    } catch (error) {
      log.warn(`A program wrote something other than an event to the bus, and was disconnected: ${messageOf(error)}`);
      socket.destroy();
    }
  });
}

async function reply(socket: Socket, asked: Dict, answer: NonNullable<EventSocketSettings['answer']>): Promise<void> {
  const body = asked.get('body');
  // The question is acknowledged at once, as its answer can take minutes.
  socket.write(pack(null));
  try {
    socket.write(
      pack(dict({ value: await answer(str(asked.get('question') ?? ''), body instanceof Dict ? body : dict()) })),
    );
  } catch (error) {
    socket.write(pack(dict({ error: messageOf(error) })));
  }
}

function lengthPrefixRemover(): (chunk: Buffer) => Buffer[] {
  let prefixLeft = LENGTH_PREFIX_BYTES;
  let bodyLeft = 0;
  return (chunk) => {
    const parts: Buffer[] = [];
    for (let at = 0; at < chunk.length; ) {
      if (prefixLeft > 0) {
        bodyLeft = bodyLeft * 256 + (chunk[at++] ?? 0);
        prefixLeft--;
        continue;
      }
      const part = chunk.subarray(at, at + bodyLeft);
      parts.push(part);
      at += part.length;
      bodyLeft -= part.length;
      if (bodyLeft === 0) prefixLeft = LENGTH_PREFIX_BYTES;
    }
    return parts;
  };
}

export function requireShortPath(path: string): void {
  if (Buffer.byteLength(path) <= LONGEST_SOCKET_PATH) return;
  throw new ConfigError(`The socket path ${path} is over ${LONGEST_SOCKET_PATH} bytes long. Set a shorter 'sock_dir'.`);
}

/** Returns the function that closes the socket and all its connections. */
async function listen(
  path: string,
  log: Logger,
  accept: (socket: Socket) => void,
  mode: () => number = () => 0o600,
): Promise<() => Promise<void>> {
  requireShortPath(path);
  const connections = new Set<Socket>();
  const server = createServer((socket) => {
    connections.add(socket);
    socket.on('error', () => socket.destroy()).once('close', () => connections.delete(socket));
    accept(socket);
  });
  server.maxConnections = MOST_CONNECTIONS;
  let warnedAt = Number.NEGATIVE_INFINITY;
  // A script that is turned away here only finds that no result comes.
  server.on('drop', () => {
    if (performance.now() - warnedAt < QUIET_MS) return;
    warnedAt = performance.now();
    log.warn(`A connection to ${path} was refused, as it already has ${MOST_CONNECTIONS}.`);
  });
  const bind = async (): Promise<void> => {
    // Those who are connected stay so.
    if (server.listening) server.close();
    await mkdir(dirname(path), { recursive: true, mode: 0o755 });
    await rm(path, { force: true });
    await bindUnshared(server, path);
    await chmod(path, mode());
  };
  await bind();
  server.on('error', (error) => log.error(`A connection to ${path} failed.`, error));
  const losses = new LossWatch(log);
  losses.watch(path, bind);
  return async () => {
    await losses.close();
    for (const socket of connections) socket.destroy();
    await new Promise((closed) => server.close(closed));
  };
}

/** The socket is made with no access for others, as a connection made before a `chmod` would outlive it. */
function bindUnshared(server: Server, path: string): Promise<unknown> {
  const umask = process.umask(0o077);
  try {
    server.listen(path);
    return once(server, 'listening');
  } finally {
    process.umask(umask);
  }
}
