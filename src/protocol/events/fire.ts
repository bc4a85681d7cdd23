import { connect } from 'node:net';
import { type BusEvent, eventStamp } from './bus.js';
import { encodeEvent, eventSocketPaths, lengthOf } from './framing.js';

const TIMEOUT_MS = 2000;

/** Fires events on the bus of the master on this host. Returns false if it is down or does not take them. */
export function fireOnMaster(sockDir: string, events: readonly BusEvent[]): Promise<boolean> {
  const messages = events.flatMap(({ tag, data }) => {
    const message = encodeEvent({ tag, data: data.set('_stamp', eventStamp()) });
    return [lengthOf(message), message];
  });
  return new Promise((resolve) => {
    const socket = connect(eventSocketPaths(sockDir).pull).setTimeout(TIMEOUT_MS);
    const finish = (delivered: boolean): void => {
      socket.destroy();
      resolve(delivered);
    };
    socket.on('error', () => finish(false)).on('timeout', () => finish(false));
    socket.once('finish', () => finish(true)).end(Buffer.concat(messages));
  });
}
