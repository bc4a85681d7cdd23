import type { Socket } from 'node:net';
import { SaltError } from '../../../core/errors.js';
import { Dict, dict, type Value } from '../../../value/value.js';
import { CodecError, pack } from '../../codec.js';
import { type Decoded, StreamDecoder } from '../../stream-decoder.js';
import { ENVELOPE_LIMITS } from '../../transport.js';

export interface Frame {
  readonly head: Dict;
  readonly body: Value;
  readonly size: number;
}

/**
 * Our subscriber puts its heartbeat interval under this key in the head of its first frame, where Salt ignores it.
 * Our master answers that frame, and each heartbeat after it, with a heartbeat.
 */
export const HEARTBEAT_FIELD = 'saltpan_heartbeat';

export function frameOf(head: Dict, body: Value): Dict {
  return dict({ head, body });
}

export function heartbeatFrame(): Buffer {
  return pack(frameOf(dict({ [HEARTBEAT_FIELD]: true }), null));
}

/** Hands over the socket's frames in order. One that is malformed or too large destroys it with a CodecError. */
export function readFrames(socket: Socket, maxBytes: number, onFrame: (frame: Frame) => void): StreamDecoder {
  const decoder = new StreamDecoder({ ...ENVELOPE_LIMITS, maxBytes, keepBinary: true });
  socket.on('data', (chunk: Buffer) => {
    let frames: Frame[] = [];
    try {
      frames = decoder.push(chunk).map(toFrame);
    } catch (error) {
      if (!(error instanceof SaltError)) throw error;
      socket.destroy(error);
    }
    for (const frame of frames) if (!socket.destroyed) onFrame(frame);
  });
  return decoder;
}

function toFrame({ value, size }: Decoded): Frame {
  const [head, body] = value instanceof Dict ? [value.get('head'), value.get('body')] : [];
  if (!(head instanceof Dict) || body === undefined) throw new CodecError('The message is not a frame.');
  return { head, body, size };
}
