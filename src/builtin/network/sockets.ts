import { readFile } from 'node:fs/promises';
import ipaddr from 'ipaddr.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { openFilesByProcess } from '../../system/open-files.js';
import { Dict, dict } from '../../value/value.js';

/** The kernel numbers these states in this order, from 1. */
const TCP_STATES =
  'ESTABLISHED SYN_SENT SYN_RECV FIN_WAIT1 FIN_WAIT2 TIME_WAIT CLOSE CLOSE_WAIT LAST_ACK LISTEN CLOSING'.split(' ');

interface Endpoint {
  readonly address: string;
  readonly port: number;
}

interface OpenSocket {
  readonly proto: string;
  readonly local: Endpoint;
  readonly remote: Endpoint;
  /** A UDP socket has no state. */
  readonly state: string | undefined;
  readonly queues: readonly [sending: string, received: string];
  readonly user: string;
  readonly inode: string;
}

/** The kernel prints an address as 32-bit numbers in the machine's byte order. */
function parseEndpoint(field: string): Endpoint {
  const [hex = '', port] = field.split(':');
  const words = Uint32Array.from(hex.match(/.{8}/g) ?? [], (word) => Number(`0x${word}`));
  const address = ipaddr.fromByteArray([...new Uint8Array(words.buffer)]);
  const isMapped = address instanceof ipaddr.IPv6 && address.isIPv4MappedAddress();
  return { address: String(isMapped ? address.toIPv4Address() : address), port: Number(`0x${port}`) };
}

async function readSockets(...protocols: string[]): Promise<OpenSocket[]> {
  const tables = protocols.map(async (proto) => {
    // A machine without IPv6 has no table for it.
    const lines = (await readFile(`/proc/net/${proto}`, 'utf8').catch(() => '')).trim().split('\n');
    return lines.slice(1).map((line): OpenSocket => {
      const [, local = '', remote = '', code, sizes = '', , , user = '', , inode = ''] = line.trim().split(/\s+/);
      const [sending = '', received = ''] = sizes.split(':').map((size) => String(Number(`0x${size}`)));
      const state = proto.startsWith('tcp') ? TCP_STATES[Number(`0x${code}`) - 1] : undefined;
      const queues = [sending, received] as const;
      return { proto, local: parseEndpoint(local), remote: parseEndpoint(remote), state, queues, user, inode };
    });
  });
  return (await Promise.all(tables)).flat();
}

/** The first process that holds each socket, as `pid/name`, under the socket's name in /proc. */
async function socketPrograms(): Promise<Map<string, string>> {
  const found = new Map<string, string>();
  for (const [pid, targets] of await openFilesByProcess()) {
    const name = await readFile(`/proc/${pid}/comm`, 'utf8').catch(() => '');
    for (const target of targets) if (!found.has(target)) found.set(target, `${pid}/${name.trim()}`);
  }
  return found;
}

export const socketFunctions: FunctionTable = {
  active_tcp: defineFunction({
    summary: 'Give the established TCP connections, numbered from 0.',
    params: {},
    run: async () => {
      const connections = (await readSockets('tcp', 'tcp6')).filter(({ state }) => state === 'ESTABLISHED');
      return new Dict(
        connections.map(({ local, remote }, at) => [
          at,
          dict({
            local_addr: local.address,
            local_port: local.port,
            remote_addr: remote.address,
            remote_port: remote.port,
          }),
        ]),
      );
    },
  }),
  netstat: defineFunction({
    summary: 'List the TCP and UDP sockets, with the programs that hold them.',
    params: {},
    run: async () => {
      const [sockets, programs] = await Promise.all([readSockets('tcp', 'tcp6', 'udp', 'udp6'), socketPrograms()]);
      const shown = ({ address, port }: Endpoint): string => `${address}:${port || '*'}`;
      return sockets.map(({ proto, local, remote, state, queues, user, inode }) =>
        dict({
          proto,
          'recv-q': queues[1],
          'send-q': queues[0],
          'local-address': shown(local),
          'remote-address': shown(remote),
          state,
          user,
          inode,
          program: programs.get(`socket:[${inode}]`) ?? '-',
        }),
      );
    },
  }),
};
