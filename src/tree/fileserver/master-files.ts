import { SaltError } from '../../core/errors.js';
import { gunzip } from '../../core/gzip.js';
import type { MasterLink } from '../../plugin/context.js';
import { bytesOf, unpack } from '../../protocol/codec.js';
import { FILE_STATS_COMMAND } from '../../protocol/extensions.js';
import {
  type FileQuestion,
  fieldsOf,
  MOST_QUESTIONS,
  readStat,
  STAT,
  writeQuestion,
  writeStat,
} from '../../protocol/file-questions.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import type { BatchAsker } from './look-ahead.js';
import type { SaltLocation } from './url.js';

/** Salt's master answers each question with a request of its own, so fewer are asked on a guess. */
const LARGEST_STOCK_BATCH = 32;
const MOST_CHUNKS_IN_FLIGHT = 8;
/** More chunks are asked for at once only while each comes this soon, so that none waits out its timeout on a slow line. */
const PROMPT_CHUNK_MS = 1000;
/** On a line where a chunk takes this long, compressing it takes less time than it saves. */
const COMPRESS_AFTER_MS = 200;
const LEAST_SAVING = 0.1;
const LARGEST_REPLY_BYTES = 256 * 1024 * 1024;
/** Positions in the list of numbers that the master gives for a file. */
const STAT_MODE = 0;
const STAT_SIZE = 6;

interface Chunk {
  readonly data: Buffer;
  readonly sentBytes: number;
  readonly ms: number;
}

/** The requests of the master's file server. Ours takes many questions in one, and any takes several at a time. */
export class MasterFiles implements BatchAsker {
  #refusesBatches = false;

  constructor(
    private readonly master: MasterLink,
    private readonly signal: AbortSignal,
  ) {}

  get largestBatch(): number {
    return this.#takesBatches ? MOST_QUESTIONS : LARGEST_STOCK_BATCH;
  }

  get #takesBatches(): boolean {
    return this.master.extended && !this.#refusesBatches;
  }

  async ask(question: FileQuestion): Promise<Value> {
    const reply = await this.master.request(question.command, fieldsOf(question), this.signal);
    if (question.command !== STAT) return reply;
    if (!sequenceOf(reply)) throw failed(`the hash of salt://${question.path}`);
    const [digest, numbers] = sequenceOf(reply) ?? [];
    const [hash = null, hashType = null] = digest instanceof Dict ? [digest.get('hsum'), digest.get('hash_type')] : [];
    const [mode, size = null] = [STAT_MODE, STAT_SIZE].map((at) => sequenceOf(numbers)?.[at]);
    return writeStat(readStat([hash, hashType, typeof mode === 'number' ? mode & 0o7777 : 0o644, size]));
  }

  async askMany(questions: readonly FileQuestion[]): Promise<readonly Value[]> {
    if (this.#takesBatches) {
      const fields = dict({ files: [], questions: questions.map(writeQuestion) });
      const reply = await this.master.request(FILE_STATS_COMMAND, fields, this.signal);
      if (reply instanceof Dict) {
        const packed = bytesOf(reply.get('gzip'));
        return sequenceOf(packed ? unpack(await gunzip(packed, LARGEST_REPLY_BYTES)) : reply.get('answers')) ?? [];
      }
      this.#refusesBatches = true;
    }
    // Only the first answer is needed now, so a failure of another is left to be met when it is.
    const asking = questions.slice(0, LARGEST_STOCK_BATCH).map((question) => this.ask(question));
    return Promise.all(asking.map((answer, at) => (at === 0 ? answer : answer.catch(() => null))));
  }

  /** Returns what came of each small file, which may be only its start. Its hash tells. */
  async contents(files: readonly SaltLocation[]): Promise<(Buffer | undefined)[]> {
    if (!this.#takesBatches) {
      const chunks = files.map(async (file) => (await this.#chunk(file, 0, false)).data);
      return Promise.all(chunks.map((data, at) => (at === 0 ? data : data.catch(() => undefined))));
    }
    const answers = await this.askMany(files.map((file) => ({ ...file, command: STAT, content: true })));
    return answers.map((answer) => readStat(answer)?.content);
  }

  /** Yields a file's chunks in order. The first one's length says where the later ones start. */
  async *chunks(file: SaltLocation, size: number = Number.POSITIVE_INFINITY): AsyncGenerator<Buffer> {
    const inFlight: Promise<Chunk>[] = [];
    let [next, step, window, compress, compressible] = [0, 0, 1, false, true];
    const askForMore = (): void => {
      for (; inFlight.length < window && next < size && (step > 0 || inFlight.length === 0); next += step) {
        const asked = this.#chunk(file, next, compress && compressible);
        // It is not awaited if an earlier chunk fails, or is the last.
        asked.catch(() => {});
        inFlight.push(asked);
      }
    };
    askForMore();
    for (let loc = 0; inFlight.length > 0; ) {
      const { data, sentBytes, ms } = await (inFlight.shift() as Promise<Chunk>);
      if (data.length === 0) return;
      loc += data.length;
      // A chunk of another length makes the offsets of those in flight wrong.
      if (data.length !== step) [inFlight.length, next, step] = [0, loc, data.length];
      if (sentBytes !== data.length) compressible = sentBytes < data.length * (1 - LEAST_SAVING);
      compress ||= ms > COMPRESS_AFTER_MS;
      window = ms < PROMPT_CHUNK_MS && Number.isFinite(size) ? Math.min(window * 2, MOST_CHUNKS_IN_FLIGHT) : 1;
      askForMore();
      yield data;
    }
  }

  async #chunk({ saltenv, path }: SaltLocation, loc: number, compress: boolean): Promise<Chunk> {
    const started = performance.now();
    const fields = dict({ path, saltenv, loc, gzip: compress ? 1 : undefined });
    const reply = await this.master.request('_serve_file', fields, this.signal);
    if (!(reply instanceof Dict)) throw failed('an answer to _serve_file');
    const sent = bytesOf(reply.get('data')) ?? Buffer.alloc(0);
    const data = truthy(reply.get('gzip')) ? await gunzip(sent, LARGEST_REPLY_BYTES) : sent;
    return { data, sentBytes: sent.length, ms: performance.now() - started };
  }
}

export function failed(what: string): SaltError {
  return new SaltError(`The master's file server failed to give ${what}. See the master's log.`);
}
