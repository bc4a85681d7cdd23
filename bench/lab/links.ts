import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { bytesOf, pack, unpack } from '../../src/protocol/codec.js';
import { packFrame, readFrames } from '../../src/protocol/transports/tcp/frames.js';
import type { Value } from '../../src/value/value.js';

/** One connection of a simulated minion. They are plain sockets, because libzmq needs several descriptors for each. */
export interface Link {
  readonly socket: Socket;
  send(value: Value): void;
}

type Role = 'REQ' | 'SUB';

const LARGEST_MESSAGE = 1 << 26;
const [MORE, LONG, COMMAND] = [1, 2, 4];
const GREETING_SIZE = 64;

/** Connects to the master that has this config. */
export async function openLink(
  { transport, interface: host, ret_port, publish_port }: Readonly<Record<string, unknown>>,
  role: Role,
  receive: (value: Value) => void,
  topic?: string,
): Promise<Link> {
  const socket = connect({ host: String(host), port: Number(role === 'REQ' ? ret_port : publish_port), noDelay: true });
  await once(socket, 'connect');
  // A link's user learns of its end from `close`.
  socket.on('error', () => {});
  return transport === 'tcp' ? overTcp(socket, role, receive) : overZeromq(socket, role, receive, topic);
}

function overTcp(socket: Socket, role: Role, receive: (value: Value) => void): Link {
  readFrames(socket, { maxBytes: LARGEST_MESSAGE }, ({ body }) => {
    const packed = role === 'SUB' ? bytesOf(body) : undefined;
    receive(packed ? unpack(packed) : body);
  });
  let sent = 0;
  return {
    socket,
    send: (value) => socket.write(packFrame(role === 'REQ' ? { mid: String(++sent) } : {}, value)),
  };
}

/** ZMTP 3.0 with the NULL mechanism (https://rfc.zeromq.org/spec/23/). */
async function overZeromq(socket: Socket, role: Role, receive: (value: Value) => void, topic?: string): Promise<Link> {
  const write = (flags: number, body: Buffer) => {
    const head = Buffer.alloc(9, flags | LONG);
    head.writeBigUInt64BE(BigInt(body.length), 1);
    socket.write(Buffer.concat([head, body]));
  };
  const greeting = Buffer.alloc(GREETING_SIZE);
  greeting.set([0xff], 0);
  greeting.set([0x7f, 3, 0, ...Buffer.from('NULL')], 9);
  socket.write(greeting);
  await new Promise<void>((ready, failed) => {
    socket.once('close', () => failed(new Error('the master closed the connection')));
    const greeted = () => write(COMMAND, Buffer.from(`\x05READY\x0bSocket-Type\0\0\0\x03${role}`));
    readZeromq(socket, greeted, (flags, body) => {
      if (flags & COMMAND) {
        if (body.includes('READY')) ready();
        else if (body.includes('PING')) write(COMMAND, Buffer.from('\x04PONG'));
      } else if (!(flags & MORE)) receive(unpack(body));
    });
  });
  if (role === 'SUB') write(0, Buffer.of(1));
  if (topic) write(0, Buffer.from(`\x01${topic}`));
  return {
    socket,
    send: (value) => {
      socket.cork();
      write(MORE, Buffer.alloc(0));
      write(0, pack(value));
      socket.uncork();
    },
  };
}

function readZeromq(socket: Socket, onGreeting: () => void, onFrame: (flags: number, body: Buffer) => void) {
  let pending = Buffer.alloc(0);
  let greeted = false;
  socket.on('data', (chunk) => {
    pending = pending.length === 0 ? chunk : Buffer.concat([pending, chunk]);
    if (!greeted && pending.length >= GREETING_SIZE) {
      [pending, greeted] = [pending.subarray(GREETING_SIZE), true];
      onGreeting();
    }
    while (greeted && pending.length >= (pending[0] & LONG ? 9 : 2)) {
      const [start, size] = pending[0] & LONG ? [9, Number(pending.readBigUInt64BE(1))] : [2, pending[1]];
      if (pending.length < start + size) return;
      onFrame(pending[0], pending.subarray(start, start + size));
      pending = pending.subarray(start + size);
    }
  });
}
