import { closeSync, constants, openSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { ConfigError } from './errors.js';

/** The shortest limit among the systems that Node runs on. Node cuts a longer path short without a word. */
const LONGEST_SOCKET_PATH = 103;
/** Linux's way to hold a folder that one may enter but not list. */
const O_PATH = 0o10000000;

export interface SocketAddress {
  readonly path: string;
  /** Call it once: when the connection is made, or when the server has closed. */
  release(): void;
}

/** A name for the Unix socket at `path` that is short enough to listen on or connect to. */
export function socketAddress(path: string): SocketAddress {
  if (Buffer.byteLength(path) <= LONGEST_SOCKET_PATH) return { path, release: () => {} };
  if (process.platform !== 'linux') {
    throw new ConfigError(`The socket path ${path} is longer than ${LONGEST_SOCKET_PATH} bytes. Shorten sock_dir.`);
  }
  const folder = openSync(dirname(path), O_PATH | constants.O_DIRECTORY);
  return { path: `/proc/self/fd/${folder}/${basename(path)}`, release: () => closeSync(folder) };
}
