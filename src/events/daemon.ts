import { connect } from 'node:net';
import type { Opts } from '../config/opts.js';
import { CommandError, errorCode } from '../core/errors.js';
import { StreamDecoder } from '../protocol/stream-decoder.js';
import { str } from '../value/repr.js';
import { Dict, dict, type Value } from '../value/value.js';
import { encodeEvent, eventSocketPaths, QUESTION_TAG } from './framing.js';

const PATIENCE_MS = 240_000;
/** For a question that only informs. Salt's own minion listens on the same socket, and never answers. */
const NOTICE_PATIENCE_MS = 1000;
const NO_DAEMON = ['ENOENT', 'ECONNREFUSED', 'EACCES', 'ENOTDIR', 'EINVAL'];

/** What the running minion can be asked, over its event socket. */
export type DaemonQuestion =
  | 'fire'
  | 'refreshPillar'
  | 'refreshGrains'
  | 'signalJob'
  | 'statesRan'
  | `beacons.${'list' | 'set'}`
  | `schedule.${'list' | 'set' | 'save' | 'reload' | 'run' | 'next'}`;

/** The answer of the daemon with this config, or undefined if it is not running. */
export async function askDaemon(
  opts: Opts,
  question: DaemonQuestion,
  body: Dict = new Dict(),
): Promise<Value | undefined> {
  const socket = connect(eventSocketPaths(opts.str('sock_dir'), opts.str('id')).pull);
  const decoder = new StreamDecoder({ maxBytes: Number.POSITIVE_INFINITY });
  const patienceMs = question === 'statesRan' ? NOTICE_PATIENCE_MS : PATIENCE_MS;
  socket.setTimeout(patienceMs, () => socket.destroy(new CommandError('salt-minion does not answer.')));
  socket.write(encodeEvent({ tag: QUESTION_TAG, data: dict({ question, body }) }));
  try {
    for await (const chunk of socket) {
      for (const { value } of decoder.push(chunk)) {
        if (!(value instanceof Dict)) continue;
        if (value.has('error')) throw new CommandError(str(value.get('error') ?? null));
        return value.get('value') ?? null;
      }
    }
  } catch (error) {
    if (NO_DAEMON.includes(errorCode(error) ?? '')) return undefined;
    throw error;
  }
  throw new CommandError('salt-minion stopped before it answered.');
}

/** Puts an event on the minion's own bus. False if the daemon is not running. */
export async function fireOnMinion(opts: Opts, tag: string, data: Dict): Promise<boolean> {
  return (await askDaemon(opts, 'fire', dict({ tag, data }))) !== undefined;
}
