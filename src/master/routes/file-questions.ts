import { readFileSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Awaitable } from '../../core/awaitable.js';
import { gzip } from '../../core/gzip.js';
import { pack } from '../../protocol/codec.js';
import {
  type FileQuestion,
  MOST_CONTENT_BYTES,
  MOST_QUESTIONS,
  readQuestion,
  STAT,
  writeStat,
} from '../../protocol/file-questions.js';
import type { FoundFile } from '../../tree/fileserver/backends/roots.js';
import type { FileServer } from '../../tree/fileserver/server.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';

/** Other requests get a turn this often, and one request gets this many turns. */
const TURN_MS = 5;
const MOST_TURNS = 100;
/** A reply ends with the listing that takes it past this, or a small request could ask for gigabytes. */
const MOST_NAMES = 20_000;
const LEAST_COMPRESSED_BYTES = 4096;

interface Answerers {
  readonly server: FileServer;
  /** These two are what the single commands use, so a batch reaches nothing that they do not. */
  readonly find: (question: FileQuestion) => Awaitable<FoundFile | undefined>;
  readonly route: (question: FileQuestion) => Promise<Value>;
}

/** The answers so far to batches that had all arrived before the first was worked out, so that none is stale. */
type SharedAnswers = Map<string, Promise<Value>>;

/** Answers batches of `protocol/file-questions.ts`. Minions that start a run together mostly ask the same. */
export class FileQuestions {
  #gathering: Promise<SharedAnswers> | undefined;

  async answer(items: readonly Value[], answerers: Answerers): Promise<Dict> {
    this.#gathering ??= nextTurn().then(() => {
      this.#gathering = undefined;
      return new Map();
    });
    return answerBatch(items, answerers, await this.#gathering);
  }
}

async function answerBatch(
  items: readonly Value[],
  { server, find, route }: Answerers,
  shared: SharedAnswers,
): Promise<Dict> {
  const answers: Value[] = [];
  let [room, names, turns, turnStarted] = [MOST_CONTENT_BYTES, 0, 0, performance.now()];
  const stat = async (question: FileQuestion): Promise<Value> => {
    const found = await find(question);
    if (!found) return writeStat(undefined);
    const { size, mode } = found.stats;
    const hash = server.knownHash(found) ?? (size <= MOST_CONTENT_BYTES ? await server.hash(found) : undefined);
    if (hash === undefined) return null;
    const content = question.content && size <= room ? readFileSync(found.path) : undefined;
    room -= content?.length ?? 0;
    return writeStat({ hash, hashType: server.hashType, mode: mode & 0o7777, size, content });
  };
  const answer = (question: FileQuestion): Promise<Value> => {
    const { command, saltenv, path, content } = question;
    if (content && command === STAT) return stat(question);
    const key = `${command} ${saltenv.length} ${saltenv}${path}`;
    const known = shared.get(key) ?? (command === STAT ? stat(question) : route(question));
    shared.set(key, known);
    return known;
  };
  for (const item of items.slice(0, MOST_QUESTIONS)) {
    const question = readQuestion(item);
    try {
      answers.push(question ? await answer(question) : null);
    } catch {
      // The minion asks again by the question's own command, which reports the fault.
      answers.push(null);
    }
    names += question?.command === STAT ? 0 : namesIn(answers.at(-1) ?? null);
    if (names > MOST_NAMES) break;
    if (performance.now() - turnStarted < TURN_MS) continue;
    if (++turns === MOST_TURNS) break;
    await nextTurn();
    turnStarted = performance.now();
  }
  if (MOST_CONTENT_BYTES - room < LEAST_COMPRESSED_BYTES) return dict({ answers });
  return dict({ gzip: await gzip(pack(answers), 1) });
}

function namesIn(answer: Value): number {
  return answer instanceof Dict ? answer.size : (sequenceOf(answer)?.length ?? 0);
}
