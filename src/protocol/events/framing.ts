import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { Dict } from '../../value/value.js';
import { CodecError, pack, unpack } from '../codec.js';
import { encodePlain } from '../envelope.js';
import { isMap, type Message, MessageStream } from '../messages.js';
import type { BusEvent } from './bus.js';

const TAG_END = '\n\n';
const TRIMMED = 'VALUE_TRIMMED';
/** Values up to this size are never trimmed, so an event keeps its `id`, `jid` and the like. */
const SMALL_BYTES = 256;

export const LENGTH_PREFIX_BYTES = 4;
/** This tag is our own. A message that has it is no event, and is answered on the connection that it came by. */
export const QUESTION_TAG = 'saltpan/question';

/** Listeners read from `pub`, and other programs fire events by writing to `pull`. */
export function eventSocketPaths(sockDir: string, minionId?: string): { readonly pub: string; readonly pull: string } {
  const hash = minionId && createHash('sha256').update(minionId).digest('hex').slice(0, 10);
  const stem = join(sockDir, hash ? `minion_event_${hash}` : 'master_event');
  return { pub: `${stem}_pub.ipc`, pull: `${stem}_pull.ipc` };
}

/** Returns one message in the format of Salt's event sockets. Data past `maxBytes` loses its largest values. */
export function encodeEvent({ tag, data }: BusEvent, maxBytes = Number.POSITIVE_INFINITY): Buffer {
  let packed = pack(data);
  if (packed.length > maxBytes) packed = pack(trimmed(data, packed.length - maxBytes));
  return encodePlain({ head: {}, body: Buffer.concat([Buffer.from(tag + TAG_END), packed]) });
}

/** Returns the prefix that some releases of Salt read before a message. */
export function lengthOf(message: Buffer): Buffer {
  const length = Buffer.alloc(LENGTH_PREFIX_BYTES);
  length.writeUInt32BE(message.length);
  return length;
}

/** Returns a stream whose messages are for `decodeEvent`. */
export function eventStream(maxBytes: number): MessageStream {
  return new MessageStream({ maxBytes, fields: ['body'] });
}

export function decodeEvent({ decoded }: Message): BusEvent {
  const body = isMap(decoded) && Buffer.isBuffer(decoded.body) ? decoded.body : undefined;
  const end = body?.indexOf(TAG_END) ?? -1;
  const data = body && end > 0 ? unpack(body.subarray(end + TAG_END.length)) : undefined;
  if (!body || !(data instanceof Dict)) throw new CodecError('The message is not a tag followed by a mapping.');
  return { tag: body.toString('utf8', 0, end), data };
}

/** Returns a copy that is at least `excess` bytes smaller, if its large values allow that. */
function trimmed(data: Dict, excess: number): Dict {
  const sizes = Array.from(data, ([key, value]) => ({ key, size: pack(value).length }));
  const copy = new Dict(data);
  let left = excess;
  for (const { key, size } of sizes.sort((a, b) => b.size - a.size)) {
    if (left <= 0 || size <= SMALL_BYTES) break;
    copy.set(key, TRIMMED);
    left -= size - TRIMMED.length - 1;
  }
  return copy;
}
