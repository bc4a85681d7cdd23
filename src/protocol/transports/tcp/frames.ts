import type { Socket } from 'node:net';
import { SaltError } from '../../../core/errors.js';
import { textOrBytes } from '../../../core/text.js';
import type { Dict, Value } from '../../../value/value.js';
import { CodecError, packInParts, unpack } from '../../codec.js';
import { ENVELOPE_FIELDS, ENVELOPE_LIMITS, encodePlain, envelopeFrom, plainEnvelope } from '../../envelope.js';
import { isMap, type Message, type MessageOptions, MessageStream } from '../../messages.js';

export interface FrameHead {
  /** A reply repeats the `mid` of its request. */
  readonly mid?: string | Uint8Array | number | null;
  /**
   * Our subscriber puts its heartbeat interval here in its first frame, where Salt ignores it. Our master answers that
   * frame, and each heartbeat after it, with a heartbeat.
   */
  readonly saltpan_heartbeat?: unknown;
}

export interface TcpFrame {
  readonly head: FrameHead;
  readonly body: Value;
  readonly size: number;
}

const FRAME_FIELDS = ['head', 'body', 'mid', 'saltpan_heartbeat', ...ENVELOPE_FIELDS];

export function packFrame(head: FrameHead, body: Value): Buffer {
  const plain = plainEnvelope(body);
  if (plain !== undefined) return encodePlain({ head, body: plain });
  // The library cannot embed packed bytes, so they replace the one byte of a null body.
  return Buffer.concat([encodePlain({ head, body: null }).subarray(0, -1), ...packInParts(body)]);
}

export function heartbeatFrame(): Buffer {
  return packFrame({ saltpan_heartbeat: true }, null);
}

/** Hands over the socket's frames in order. One that is malformed or too large destroys it with a CodecError. */
export function readFrames(socket: Socket, limits: MessageOptions, onFrame: (frame: TcpFrame) => void): MessageStream {
  const options = { ...ENVELOPE_LIMITS, ...limits, fields: FRAME_FIELDS };
  const stream = new MessageStream(options);
  socket.on('data', (chunk: Buffer) => {
    let frames: TcpFrame[] = [];
    try {
      frames = stream.push(chunk).map((message) => toFrame(message, options));
    } catch (error) {
      if (!(error instanceof SaltError)) throw error;
      socket.destroy(error);
    }
    for (const frame of frames) if (!socket.destroyed) onFrame(frame);
  });
  return stream;
}

function midOf(mid: unknown): FrameHead['mid'] {
  if (mid instanceof Uint8Array) return textOrBytes(mid);
  return typeof mid === 'number' ? mid : null;
}

function toFrame({ decoded, bytes }: Message, { maxDepth, maxItems }: MessageOptions): TcpFrame {
  const { head, body } = isMap(decoded) ? decoded : { head: undefined, body: undefined };
  if (!isMap(head) || body === undefined) throw new CodecError('The message is not a frame.');
  const exactBody = (): Value => (unpack(bytes, { maxDepth, maxItems, keepBinary: true }) as Dict).get('body') ?? null;
  return {
    head: { ...head, mid: midOf(head.mid) },
    body: body === null ? null : (envelopeFrom(body) ?? exactBody()),
    size: bytes.length,
  };
}
