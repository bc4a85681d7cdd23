import type { SourcePlace } from '../../../core/source-error.js';
import { checkTextLength } from '../../../value/text-limit.js';
import { type Callers, chainOf, placeOf, type Site } from './site.js';

/** Pieces past this many are not traced, which bounds the memory that a huge output takes. */
const MAX_PIECES = 1_000_000;

interface Piece {
  readonly start: number;
  readonly site: Site;
  readonly callers: Callers | undefined;
  /** The template's own text, a computed value, or the output of a macro or block. */
  readonly origin: 'literal' | 'computed' | Output;
}

export interface OutputOrigin {
  readonly place: SourcePlace;
  readonly chain: readonly SourcePlace[];
  readonly computed: boolean;
}

/** Rendered text that remembers which part of which template wrote each piece. */
export class Output {
  text = '';
  readonly #pieces: Piece[] = [];

  write(text: string, site: Site, callers: Callers | undefined, origin: Piece['origin']): void {
    if (text === '') return;
    const start = this.text.length;
    checkTextLength(start + text.length);
    if (this.#pieces.length < MAX_PIECES) this.#pieces.push({ start, site, callers, origin });
    this.text += text;
  }

  /** Where a value of several lines was printed, if the offset is on one of its further lines or on the line after them. */
  multilineValueAt(offset: number): SourcePlace | undefined {
    const lineStart = this.text.lastIndexOf('\n', offset - 1) + 1;
    const above = this.text.slice(0, lineStart).trimEnd().length - 1;
    for (const at of [lineStart, above]) {
      const piece = this.#pieces.findLast(({ start }) => start <= at);
      const printed = piece?.origin === 'computed' ? this.text.slice(piece.start, at + 1) : '';
      if (piece && /\n\S[^\n]*$/.test(printed)) return placeOf(piece.site);
    }
    return undefined;
  }

  /** Where the character at this offset came from. */
  originOf(offset: number): OutputOrigin | undefined {
    const piece = this.#pieces.findLast(({ start }) => start <= offset);
    if (!piece || (this.#pieces.length === MAX_PIECES && piece === this.#pieces.at(-1))) return undefined;
    const { start, site, callers, origin } = piece;
    if (origin instanceof Output) return origin.originOf(offset - start);
    // A template's text differs from its output only in the carriage returns of `newline_sequence`.
    const within = origin === 'literal' ? this.text.slice(start, offset).replaceAll('\r\n', '\n').length : 0;
    const place = placeOf({ source: site.source, offset: Math.min(site.offset + within, site.source.text.length) });
    return { place, chain: chainOf(callers), computed: origin === 'computed' };
  }
}
