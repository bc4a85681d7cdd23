/**
 * A ticket lets our minion sign in again with no RSA, also after the master restarts.
 *
 * Its secret comes from the master's private key and seed, the minion's ID and public key, and the time of a full sign-
 * in, so the master stores nothing for it. That sign-in's acceptance carries the ticket, sealed with the session key. A
 * later request is an ordinary one that also has `{issued, proof}`. A master that can open the proof, and that accepts
 * the minion's key as it would otherwise, replies with its acceptance sealed under the secret and the request's nonce.
 * Its session key is new, so no earlier request can be replayed. Any other master answers as usual.
 */
import { createHmac, type KeyObject } from 'node:crypto';
import { number, record, type TypeOf, text } from '../../value/shape.js';
import { KEY_STRING_BYTES } from './cipher.js';

export const TICKET_FIELD = 'saltpan_ticket';

export const TICKET = record({ issued: number, secret: text });
export type Ticket = TypeOf<typeof TICKET>;

/** Returns the key from which all of one master key's tickets come. */
export function ticketKeyOf(privateKey: KeyObject): Buffer {
  const bytes = privateKey.export({ type: 'pkcs1', format: 'der' });
  return createHmac('sha256', 'saltpan tickets 1').update(bytes).digest();
}

export function makeTicket(ticketKey: Buffer, seed: string, id: string, pem: string, issued: number): Ticket {
  const bytes = createHmac('sha512', ticketKey)
    .update(JSON.stringify([seed, id, pem, issued]))
    .digest();
  return { issued, secret: bytes.toString('base64', 0, KEY_STRING_BYTES) };
}
