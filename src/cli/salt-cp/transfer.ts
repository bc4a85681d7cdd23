import { createReadStream } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { describeSilence } from '../../client/silence.js';
import type { Fleet, Target } from '../../plugin/fleet.js';
import { toWireArgs } from '../../plugin/wire-args.js';
import { Dict, dict, type Value } from '../../value/value.js';
import type { CopyEntry } from './sources.js';

interface Pieces {
  readonly bytes: number;
  readonly compressed: boolean;
}

const UNFINISHED = 'The copy was not finished.';

/** Copies files with jobs that Salt's own minions understand too. */
export class Transfer {
  /** Each minion has, under each destination, True or the reason for the failure. */
  readonly results: Dict = new Dict();
  /** The machines that answer for each minion that is cloned. */
  readonly clones: Map<string, readonly string[]> = new Map();
  failed = false;
  /** The minions that answered the latest job that they were sent. It is undefined before the first job. */
  #answering: Set<string> | undefined;

  constructor(
    private readonly fleet: Fleet,
    private readonly target: Target,
    private readonly timeout: number,
    private readonly signal: AbortSignal,
  ) {}

  async sendTexts(files: Dict, dest: string): Promise<void> {
    for await (const [id, value] of this.#send('cp.recv', dict({ files, dest }), undefined)) {
      this.results.set(id, value);
      this.failed ||= !(value instanceof Dict && [...value.values()].every((written) => written === true));
    }
  }

  async sendInPieces(entries: readonly CopyEntry[], pieces: Pieces): Promise<void> {
    for (const entry of entries) await this.#sendEntry(entry, pieces);
  }

  /** A minion that has missed a piece gets no later one, so that its file never has a gap. */
  async #sendEntry({ destination: dest, file }: CopyEntry, pieces: Pieces): Promise<void> {
    let receivers = this.#answering && [...this.#answering];
    let append = false;
    for await (const chunk of file ? piecesOf(file.path, pieces) : [null]) {
      if (receivers?.length === 0) return;
      const kwargs = dict({ dest, chunk, append, compressed: pieces.compressed, mode: file?.mode });
      const written: string[] = [];
      for await (const [id, value] of this.#send('cp.recv_chunked', kwargs, receivers)) {
        this.#record(id, dest, value === true ? UNFINISHED : value);
        if (value === true) written.push(id);
        else this.failed = true;
      }
      [receivers, append] = [written, true];
    }
    for (const id of receivers ?? []) this.#record(id, dest, true);
  }

  /** Arguments go by keyword, as a minion would read a positional `QUI=` as one. */
  async *#send(fun: string, kwargs: Dict, ids: string[] | undefined): AsyncGenerator<[string, Value]> {
    const target = ids ? { type: 'list', expression: ids } : this.target;
    const request = { target, fun, arg: toWireArgs({ args: [], kwargs }), timeout: this.timeout };
    const unheard = new Set(ids);
    let jid = '';
    this.#answering ??= new Set();
    for await (const event of this.fleet.run(request, this.signal)) {
      if (event.type === 'published') jid = event.jid ?? '';
      if (event.type !== 'return' && event.type !== 'silent') continue;
      unheard.delete(event.id);
      if (event.type === 'return' && event.clones) this.clones.set(event.id, event.clones);
      if (event.type === 'return') this.#answering.add(event.id);
      else this.#answering.delete(event.id);
      yield [event.id, event.type === 'return' ? event.value : describeSilence(event, jid)];
    }
    for (const id of unheard) {
      this.#answering.delete(id);
      yield [id, describeSilence({ id, cause: 'key-not-accepted' }, jid)];
    }
  }

  #record(id: string, dest: string, value: Value): void {
    const known = this.results.get(id);
    this.results.set(id, (known instanceof Dict ? known : new Dict()).set(dest, value));
  }
}

/** Each piece is base64 text. An empty file has one piece. */
async function* piecesOf(path: string, { bytes, compressed }: Pieces): AsyncGenerator<string> {
  const encode = (piece: Buffer): string => (compressed ? gzipSync(piece) : piece).toString('base64');
  const stream = createReadStream(path, { highWaterMark: bytes });
  for await (const piece of stream) yield encode(piece);
  if (stream.bytesRead === 0) yield encode(Buffer.alloc(0));
}
