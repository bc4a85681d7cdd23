import { connect } from 'node:net';
import type { Opts } from '../../config/opts.js';
import { CommandError, errorCode } from '../../core/errors.js';
import { onAbort } from '../../core/lifecycle.js';
import type { DaemonQuestion } from '../../plugin/context.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { MessageStream } from '../messages.js';
import { encodeEvent, eventSocketPaths, QUESTION_TAG } from './framing.js';

const ANSWER_TIMEOUT_MS = 240_000;
/** Our daemon acknowledges a question at once. Salt's own minion listens on the same socket, and never does. */
const ACKNOWLEDGEMENT_MS = 3000;
const NO_DAEMON = ['ENOENT', 'ECONNREFUSED', 'EACCES', 'ENOTDIR', 'EINVAL'];
const DAEMON_STOPPED = ['ECONNRESET', 'EPIPE'];
/** A job must not fail because the daemon stopped during one of these, as the next daemon starts afresh anyway. */
const MOOT_AFTER_STOP: readonly DaemonQuestion[] = ['refreshPillar', 'refreshGrains', 'setEnvironment'];

/** Returns the answer of the daemon with this config, or undefined if none of ours is running. */
export async function askDaemon(
  opts: Opts,
  question: DaemonQuestion,
  body: Dict = new Dict(),
  signal?: AbortSignal,
): Promise<Value | undefined> {
  signal?.throwIfAborted();
  const socket = connect(eventSocketPaths(opts.get('sock_dir'), opts.get('id')).pull);
  const stream = new MessageStream();
  socket.setTimeout(ACKNOWLEDGEMENT_MS);
  socket.on('timeout', () => socket.destroy(new CommandError('salt-minion does not answer.')));
  socket.write(encodeEvent({ tag: QUESTION_TAG, data: dict({ question, body }) }));
  const release = onAbort(signal, () => socket.destroy());
  try {
    for await (const chunk of socket) {
      socket.setTimeout(ANSWER_TIMEOUT_MS);
      for (const value of stream.pushValues(chunk)) {
        if (!(value instanceof Dict)) continue;
        if (value.has('error')) throw new CommandError(str(value.get('error') ?? null));
        return value.get('value') ?? null;
      }
    }
  } catch (error) {
    signal?.throwIfAborted();
    const unacknowledged = error instanceof CommandError && socket.bytesRead === 0;
    if (unacknowledged || NO_DAEMON.includes(errorCode(error) ?? '')) return undefined;
    if (!DAEMON_STOPPED.includes(errorCode(error) ?? '')) throw error;
  } finally {
    release();
  }
  if (MOOT_AFTER_STOP.includes(question)) return undefined;
  throw new CommandError('salt-minion stopped before it answered.');
}
