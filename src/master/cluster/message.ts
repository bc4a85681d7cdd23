import { asBuffer } from '../../core/text.js';
import { pack, unpack } from '../../protocol/codec.js';
import { str } from '../../value/repr.js';
import { numberOf, sequenceOf, type Value } from '../../value/value.js';
import type { Offer } from '../jobs/relay.js';
import type { ConnectionKind } from '../presence/presence.js';

const FORMAT_VERSION = 1;

/** The kind is null for a minion that has left. */
export type PresenceEntry = readonly [id: string, kind: ConnectionKind | null];

/** What one master says to all the others. Users' data goes beside it as `payload`, as JSON would change that. */
export type ClusterMessage =
  | ({ readonly kind: 'offer' } & Omit<Offer, 'load'>)
  | { readonly kind: 'withdraw'; readonly jid: string }
  | { readonly kind: 'reached'; readonly jid: string; readonly ids: readonly string[] }
  | { readonly kind: 'returned' | 'answered' | 'progressed'; readonly jid: string; readonly id: string }
  | { readonly kind: 'event'; readonly tag: string; readonly cause?: string | undefined }
  | { readonly kind: 'clones'; readonly id: string; readonly machines: readonly string[] }
  /** `roll-call` asks each master for all of its minions, and `roster` lists them or their changes. */
  | { readonly kind: 'roll-call' }
  | { readonly kind: 'roster'; readonly whole: boolean; readonly entries: readonly PresenceEntry[] };

export interface ReceivedMessage {
  readonly message: ClusterMessage;
  readonly payload: Value;
  /** How long ago the message was sent. */
  readonly ageMs: number;
}

export function writeMessage(message: ClusterMessage, payload: Value): Buffer {
  return pack([JSON.stringify(message), payload]);
}

/** Packs the messages that share a row, each with how long it has already waited. */
export function writeBundle(messages: readonly (readonly [bytes: Buffer, waitedMs: number])[]): Buffer {
  return pack([FORMAT_VERSION, ...messages.map(([bytes, waitedMs]) => [bytes, Math.round(waitedMs)])]);
}

/** Throws for a bundle in another format. */
export function* readBundle(body: Buffer, ageMs: number): Generator<ReceivedMessage> {
  const [version, ...entries] = listIn(body);
  if (version !== FORMAT_VERSION) throw new Error('It is from another release. Upgrade all the masters.');
  for (const entry of entries) {
    const [bytes, waitedMs] = sequenceOf(entry) ?? [];
    const [header = null, payload = null] = bytes instanceof Uint8Array ? listIn(asBuffer(bytes)) : [];
    yield { message: JSON.parse(str(header)), payload, ageMs: ageMs + Number(numberOf(waitedMs)) };
  }
}

function listIn(bytes: Buffer): readonly Value[] {
  return sequenceOf(unpack(bytes, { keepBinary: true })) ?? [];
}
