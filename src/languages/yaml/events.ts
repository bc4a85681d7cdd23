import { hash } from 'node:crypto';
import { EVENT_ID, type Event, parseEvents, YAMLException } from 'js-yaml';
import { BoundedCache } from '../../core/bounded-cache.js';
import { YamlFault } from './fault.js';
import { relax } from './relax.js';

export const DEEPEST_NESTING = 200;
export const TOO_DEEP: string = `The data is nested more than ${DEEPEST_NESTING} levels deep.`;

const MISALIGNED = 'This does not line up with the entries before it. Check the indentation and the quotes.';
const NO_COLON = "Could not find the ':' after a key. Check the indentation of this line and the one above.";

/** The parser's reasons that an operator would find obscure, by how they start. */
const PLAIN_REASONS: readonly (readonly [string, string])[] = [
  ['bad indentation', MISALIGNED],
  ['end of the stream or a document separator', MISALIGNED],
  ["expected ':' after", NO_COLON],
  ['can not read a block mapping entry', NO_COLON],
  ['nesting exceeded', TOO_DEEP],
  ['unknown escape', 'Unknown escape in double quotes. Write \\\\ for a backslash, or use single quotes.'],
  ['expected hexadecimal', 'Invalid escape in double quotes. Write \\\\ for a backslash, or use single quotes.'],
  ['missed comma', "Expected a ',' or a closing bracket."],
];

/** Parses the text into a flat list of the starts and ends of its nodes, each with offsets. A fault is a YamlFault. */
export function readEvents(text: string): Event[] {
  const control = /[^\t\n\r -~\x85\xa0-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/u.exec(text);
  if (control) {
    const code = control[0].charCodeAt(0).toString(16).padStart(4, '0');
    throw new YamlFault(`A control character is not allowed. Write it in double quotes as \\u${code}.`, control.index);
  }
  try {
    // The parser counts a scalar, and the first key of a mapping, as further levels.
    return parseEvents(relax(text), { maxDepth: DEEPEST_NESTING + 2 });
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const { reason, mark } = error;
    const plain = PLAIN_REASONS.find(([start]) => reason.startsWith(start))?.[1];
    const offset = Math.min(mark?.position ?? 0, text.length);
    throw new YamlFault(plain ?? `${reason.charAt(0).toUpperCase()}${reason.slice(1)}.`, offset);
  }
}

/** The capacity is in bytes, of which an event takes about this many. */
const [CACHE_CAPACITY, EVENT_BYTES] = [8 * 1024 * 1024, 100];

/**
 * Keeps what the parser made of a text. Values are built anew from it each time, so no reader can change what the next
 * one gets. Much text comes only once, such as one minion's pillar, so events are kept from the second reading on.
 */
export class EventCache {
  readonly #known = new BoundedCache<string, readonly Event[] | 'read once'>(CACHE_CAPACITY);

  read(text: string): readonly Event[] {
    // As keys, long texts of one length would all have the same hash.
    const key = hash('sha256', text, 'base64');
    const known = this.#known.get(key);
    if (typeof known === 'object') return known;
    const events = readEvents(text);
    if (known) this.#known.set(key, events, (events.length + 2) * EVENT_BYTES);
    else this.#known.set(key, 'read once', 10 * EVENT_BYTES);
    return events;
  }
}

/** Where a node starts in the text. An empty value has no place. */
export function offsetOf(event: Event | undefined): number | undefined {
  switch (event?.type) {
    case EVENT_ID.SCALAR:
      return [event.tagStart, event.valueStart].find((offset) => offset >= 0);
    case EVENT_ID.ALIAS:
      return event.anchorStart - 1;
    case EVENT_ID.SEQUENCE:
    case EVENT_ID.MAPPING:
      return event.start;
    default:
      return undefined;
  }
}
