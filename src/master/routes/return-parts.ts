import { createHash } from 'node:crypto';
import { appendFile, mkdir, readdir, readFile, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Opts } from '../../config/opts.js';
import { BoundedCache } from '../../core/bounded-cache.js';
import { errorCode, messageOf, RefusedError, undefinedIfMissing } from '../../core/errors.js';
import { KeyedQueue } from '../../core/keyed-queue.js';
import type { Logger } from '../../core/logger.js';
import { bytesOf, unpack } from '../../protocol/codec.js';
import { RETURN_PART_COMMAND, readAcknowledgement } from '../../protocol/extensions.js';
import { Dict, dict, type Value } from '../../value/value.js';
import type { MinionPrincipal, MinionRoutes } from '../auth/route.js';
import { Semaphore } from '../pools/semaphore.js';

const MIB = 1024 * 1024;
/** One minion's unfinished results may take this many times `max_message_size`, and all minions' this many. */
const [MESSAGES_PER_MINION, MESSAGES_IN_ALL] = [2, 16];
const [FILES_PER_MINION, FILES_IN_ALL] = [8, 10_000];
const ABANDONED_MS = 6 * 3_600_000;
const SWEEP_MS = 600_000;
/** A last part is small for its pool, but brings the whole result into memory. */
const FINISHING_AT_ONCE = 4;
const ACKNOWLEDGEMENTS_KEPT = 4096;
const NO_ROOM = null;

interface Part {
  readonly size: number;
  readonly offset: number;
  readonly data: Buffer;
}

interface Unfinished {
  /** The whole result's size counts from its first part, so that one which has begun can always finish. */
  readonly size: number;
  usedAt: number;
}

/**
 * Puts together large results that arrive in parts. Each is a file that grows, so it resumes after a restart of either
 * daemon. Nothing is flushed, as the minion keeps the result until it is stored and the hash finds any damage.
 */
export class ReturnParts {
  readonly routes: MinionRoutes = { [RETURN_PART_COMMAND]: (who, load) => this.#receive(who, load) };
  readonly #folder: string;
  readonly #largestBytes: number;
  /** The keys are the files' names: `<hash of the minion's ID>-<hash of the job and its result>-<size>`. */
  readonly #unfinished = new Map<string, Unfinished>();
  /** A minion that missed its acknowledgement gets it again without sending the result again. */
  readonly #acknowledgements = new BoundedCache<string, Value>(ACKNOWLEDGEMENTS_KEPT);
  readonly #queue = new KeyedQueue();
  readonly #finishing = new Semaphore(FINISHING_AT_ONCE);
  #loaded: Promise<void> | undefined;

  constructor(
    opts: Opts,
    private readonly log: Logger,
    private readonly onReturn: (who: MinionPrincipal, load: Dict) => Promise<Value>,
  ) {
    this.#folder = join(opts.get('cachedir'), 'saltpan-returns/v1');
    this.#largestBytes = opts.get('max_message_size') * MIB;
  }

  /** Removes abandoned results, until the signal aborts. */
  async sweep(signal: AbortSignal): Promise<void> {
    for (await this.#load(); ; await sleep(SWEEP_MS, undefined, { signal })) {
      for (const [name, { usedAt }] of this.#unfinished) {
        if (Date.now() - usedAt > ABANDONED_MS) await this.#remove(name);
      }
    }
  }

  #load(): Promise<void> {
    const load = async (): Promise<void> => {
      for (const name of (await readdir(this.#folder).catch(undefinedIfMissing)) ?? []) {
        const { size, mtimeMs } = await stat(join(this.#folder, name));
        this.#unfinished.set(name, { size: Number(name.split('-')[2]) || size, usedAt: mtimeMs });
      }
    };
    this.#loaded ??= load().catch((error) => this.log.error(`Cannot read ${this.#folder}`, error));
    return this.#loaded;
  }

  async #receive(who: MinionPrincipal, load: Dict): Promise<Value> {
    const [jid, sha256, size, offset] = ['jid', 'sha256', 'size', 'offset'].map((field) => load.get(field));
    const data = bytesOf(load.get('data'));
    if (typeof jid !== 'string' || typeof sha256 !== 'string' || !data || !isCount(size) || !isCount(offset)) {
      throw new RefusedError('it lacks a jid, sha256, size, offset or data');
    }
    if (size > this.#largestBytes) throw new RefusedError("the result is larger than 'max_message_size' allows");
    if (offset + data.length > size) throw new RefusedError('the part ends after its result does');
    const name = `${shortHash(who.id)}-${shortHash(`${jid} ${sha256}`)}-${size}`;
    await this.#load();
    return this.#queue.run(name, async () => {
      const acknowledgement = this.#acknowledgements.get(name);
      if (acknowledgement) return acknowledgement;
      const held = await this.#append(name, { size, offset, data }).catch(async (error) => {
        if (!errorCode(error)) throw error;
        this.log
          .child({ jid, minion: who.id })
          .warn(`Cannot keep part of a result of '${who.id}': ${messageOf(error)}`);
        await this.#remove(name);
        return NO_ROOM;
      });
      return held === NO_ROOM || held < size
        ? dict({ held })
        : this.#finishing.run(() => this.#finish(who, name, sha256));
    });
  }

  /** Returns how many bytes of the result are held. The file says, as it may have been removed. */
  async #append(name: string, { size, offset, data }: Part): Promise<number | null> {
    const unfinished = this.#unfinished.get(name) ?? (await this.#admit(name, size));
    if (!unfinished) return NO_ROOM;
    unfinished.usedAt = Date.now();
    const path = join(this.#folder, name);
    const held = (await stat(path).catch(undefinedIfMissing))?.size ?? 0;
    if (offset !== held) return held;
    if (held === 0) await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    await appendFile(path, data, { mode: 0o600 });
    return held + data.length;
  }

  /** A minion at its own limit loses the results that it has stopped sending, and never takes another minion's room. */
  async #admit(name: string, size: number): Promise<Unfinished | undefined> {
    const minion = name.slice(0, name.indexOf('-'));
    const own = [...this.#unfinished].filter(([other]) => other.startsWith(minion));
    const idle = own.filter(([, { usedAt }]) => Date.now() - usedAt > SWEEP_MS).map(([other]) => other);
    const fits = (held: Unfinished[], files: number, messages: number): boolean =>
      held.length < files && held.reduce((sum, one) => sum + one.size, size) <= messages * this.#largestBytes;
    const ownHeld = own.map(([, one]) => one);
    if (!fits(ownHeld, FILES_PER_MINION, MESSAGES_PER_MINION)) {
      for (const other of idle) await this.#remove(other);
      return idle.length > 0 ? this.#admit(name, size) : undefined;
    }
    if (!fits([...this.#unfinished.values()], FILES_IN_ALL, MESSAGES_IN_ALL)) return undefined;
    const unfinished = { size, usedAt: Date.now() };
    this.#unfinished.set(name, unfinished);
    return unfinished;
  }

  async #finish(who: MinionPrincipal, name: string, sha256: string): Promise<Value> {
    const packed = await readFile(join(this.#folder, name));
    let failed = false;
    try {
      if (createHash('sha256').update(packed).digest('hex') !== sha256) return dict({ held: 0 });
      const fields = unpack(packed);
      if (!(fields instanceof Dict)) throw new RefusedError('the result is not a mapping');
      const reply = await this.onReturn(who, fields.set('cmd', '_return').set('id', who.id));
      failed = readAcknowledgement(reply).outcome === 'failed';
      if (!failed) this.#acknowledgements.set(name, reply);
      return reply;
    } finally {
      // A result that the store could not take now is kept, so the next try need not send it again.
      if (!failed) await this.#remove(name);
    }
  }

  async #remove(name: string): Promise<void> {
    this.#unfinished.delete(name);
    await rm(join(this.#folder, name), { force: true }).catch((error) =>
      this.log.error('Cannot remove an unfinished result', error),
    );
  }
}

function isCount(value: Value | undefined): value is number {
  return typeof value === 'number' && value >= 0;
}

function shortHash(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 32);
}
